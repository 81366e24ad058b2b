"""What each operation does besides giving its results. One that is not listed may do anything."""

from __future__ import annotations

from enum import Flag, auto

from ttlit.ir.model import Operation


class Effect(Flag):
    NONE = 0
    READS_GLOBAL = auto()
    WRITES_GLOBAL = auto()
    READS_LOCAL = auto()  # shared or tensor memory
    WRITES_LOCAL = auto()
    ALLOCATES = auto()
    ANNOUNCES = auto()  # to the user, the compiler or the TMA unit
    READS = READS_GLOBAL | READS_LOCAL
    GLOBAL = READS_GLOBAL | WRITES_GLOBAL
    ANYTHING = GLOBAL | READS_LOCAL | WRITES_LOCAL | ALLOCATES | ANNOUNCES


_LISTS = {
    # With a region, an operation also does whatever is done inside it.
    Effect.NONE: """
        tt.addptr tt.advance tt.bitcast tt.broadcast tt.cat tt.clampf tt.dot tt.dot_scaled tt.expand_dims
        tt.fp_to_fp tt.gather tt.get_num_programs tt.get_program_id tt.histogram tt.int_to_ptr tt.join
        tt.make_range tt.make_tensor_descriptor tt.make_tensor_ptr tt.map_elementwise tt.mulhiui
        tt.map_elementwise.return tt.precise_divf tt.precise_sqrt tt.ptr_to_int tt.reduce tt.reduce.return
        tt.reshape tt.scan tt.scan.return tt.splat tt.split tt.trans tt.unsplat ub.poison scf.condition
        scf.for scf.if scf.while scf.yield gluon.set_auto_layout ttg.convert_layout ttg.fp4_to_fp
        ttg.memdesc_index ttg.memdesc_reinterpret ttg.memdesc_reshape ttg.memdesc_subslice
        ttg.memdesc_subview ttg.memdesc_trans ttng.reinterpret_tensor_descriptor ttng.tmem_subslice
        amdg.concat amdg.extract_slice amdg.in_thread_transpose amdg.scaled_downcast_fp4
        amdg.scaled_downcast_fp8 amdg.scaled_upcast_fp4 amdg.scaled_upcast_fp8 amdg.upcast_mxfp
        amdg.update_tensor_descriptor rocdl.workitem.id.x""",
    Effect.READS_GLOBAL: "tt.load tt.descriptor_load tt.descriptor_gather amdg.buffer_load amdg.masked_load",
    Effect.WRITES_GLOBAL: """
        tt.store tt.descriptor_store tt.descriptor_scatter amdg.buffer_store amdg.masked_store""",
    Effect.GLOBAL: """
        tt.atomic_rmw tt.atomic_cas tt.descriptor_reduce amdg.buffer_atomic_rmw amdg.buffer_atomic_cas""",
    Effect.READS_GLOBAL | Effect.WRITES_LOCAL: """
        ttg.async_copy_global_to_local ttng.async_tma_copy_global_to_local ttng.async_tma_gather
        amdg.buffer_load_to_local amdg.async_tdm_copy_global_to_local amdg.async_tdm_gather
        amdg.async_tdm_fused_copy_global_to_local""",
    Effect.READS_LOCAL | Effect.WRITES_GLOBAL: """
        ttng.async_tma_copy_local_to_global ttng.async_tma_scatter amdg.async_copy_local_to_global
        amdg.async_tdm_copy_local_to_global amdg.async_tdm_scatter""",
    Effect.READS_LOCAL | Effect.GLOBAL: "ttng.async_tma_reduce",
    Effect.READS_LOCAL: """
        ttg.local_load ttg.local_gather ttng.tmem_load ttng.warp_group_dot amdg.local_load_packed_tranposed
        amdg.local_load_packed_transposed""",
    Effect.WRITES_LOCAL: "ttg.local_store ttg.local_scatter ttng.tmem_store",
    Effect.READS_LOCAL | Effect.WRITES_LOCAL: "ttng.tc_gen5_mma ttng.tc_gen5_mma_scaled ttng.tmem_copy",
    Effect.ALLOCATES: "ttg.local_alloc ttg.global_scratch_alloc ttng.tmem_alloc",
    Effect.ANNOUNCES: """
        tt.assert tt.print llvm.intr.assume ttng.tensormap_create ttng.tensormap_fenceproxy_acquire
        amdg.instruction_sched_hint amdg.tdm_prefetch rocdl.iglp.opt rocdl.s.setprio rocdl.sched.barrier
        rocdl.sched.group.barrier""",
}
_EFFECTS = {name: effect for effect, names in _LISTS.items() for name in names.split()}


def declared(name: str) -> Effect:
    name = name.replace("amdgpu.", "amdg.")  # as it is called up to Triton 3.5
    return Effect.NONE if name.startswith(("arith.", "math.")) else _EFFECTS.get(name, Effect.ANYTHING)


def effects(operation: Operation) -> Effect:
    """With those of all that is inside it. Foreign code that is marked `pure` may still read."""
    found = Effect.NONE
    for each in operation.walk():
        found |= Effect.READS if each.attribute("pure") else declared(each.name)
    return found


def is_removable(operation: Operation) -> bool:
    """Whether nothing is lost with it, if its results are unused."""
    return effects(operation) in Effect.READS | Effect.ALLOCATES
