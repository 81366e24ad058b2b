"""Every known drift in the syntax of Triton's IR, oldest first.

To add one, write a probe that holds from the change on, and a rewrite for each direction that keeps
the meaning: `rewrites/simple.py` builds the common kinds. Then add both spellings to
tests/ir/respell/spellings.py, and a row to docs/reference.md.
"""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.ir.respell.probes import Accepts, Declares, Probe, accepts_attribute
from ttlit.ir.respell.rewrites import (
    amd,
    barriers,
    cache_hints,
    clusters,
    store_waits,
    tensor_memory,
    types,
    views,
)
from ttlit.ir.respell.rewrites.simple import (
    Rewrite,
    drop_attribute,
    drop_default,
    refuse_attribute,
    rename_attribute,
    rename_operations,
    replace,
)
from ttlit.ir.respell.syntax import VALUE

__all__ = ["DRIFTS", "Drift", "Rewrite"]


@dataclass(frozen=True)
class Drift:
    # The first release with the new spelling. It is for readers: only `is_new` decides.
    since: str
    old: str
    new: str
    is_new: Probe
    # None where the other side takes the spelling as it is, with the same meaning.
    forward: Rewrite | None = None
    backward: Rewrite | None = None
    # The other side may parse the spelling and do something else, so files that parse are checked too.
    silent: bool = False

    def change(self, is_forward: bool) -> str:
        return f"{self.old} -> {self.new}" if is_forward else f"{self.new} -> {self.old}"


def _new_attribute(since: str, operation: str, key: str, default: str | None = None) -> Drift:
    refusal = refuse_attribute(operation, key, default)
    return Drift(
        since, "nothing", f"{key} on {operation}", Declares(operation, key), None, refusal, silent=True
    )


def _new_hint(since: str, operation: str, key: str) -> Drift:
    dropped = drop_attribute(operation, key)
    return Drift(
        since, "nothing", f"{key} on {operation}", Declares(operation, key), None, dropped, silent=True
    )


def _new_parameter(since: str, probe: Probe, kind: str, key: str, default: str) -> Drift:
    return Drift(since, "the default", f"{key} = {default}", probe, backward=drop_default(kind, key, default))


def _shared(shape: str, parameters: str = "", allocation: str = "") -> str:
    encoding = f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]{parameters}}}>"
    return f"!ttg.memdesc<{shape}, {encoding}, #ttg.shared_memory, mutable{allocation}>"


def _indexes(allocation: str) -> Accepts:
    ring, slot = _shared("2x1xi64"), _shared("1xi64", allocation=allocation)
    return Accepts(f"%slot = ttg.memdesc_index %ring[%i] : {ring} -> {slot}", f"%ring: {ring}, %i: i32")


def _tensor_memory(parameters: str) -> Accepts:
    return accepts_attribute(
        f"#ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1{parameters}>"
    )


def _nvmma(parameter: str) -> Accepts:
    fields = f"swizzlingByteWidth = 0, transposed = false, elementBitWidth = 8, {parameter}"
    return accepts_attribute(f"#ttg.nvmma_shared<{{{fields}}}>")


_DESCRIPTOR_OPERATIONS = {
    **{
        f"tt.experimental_descriptor_{verb}": f"tt.descriptor_{verb}"
        for verb in ("load", "store", "gather", "scatter")
    },
    "tt.experimental_tensormap_create": "ttng.tensormap_create",
    "tt.experimental_tensormap_fenceproxy_acquire": "ttng.tensormap_fenceproxy_acquire",
    "tt.reinterpret_tensor_descriptor": "ttng.reinterpret_tensor_descriptor",
}
_SPLIT_BARRIER = _shared("2xi64", ", CGALayout = [[1]]")
_SPLITS_BARRIERS = Accepts(f"ttng.init_barrier %b, 1 : {_SPLIT_BARRIER}", f"%b: {_SPLIT_BARRIER}", ctas=2)
_HAS_TOKENS_KEYWORD = Accepts("%a = ttg.async_commit_group tokens %t", "%t: !ttg.async.token")
_HAS_BARRIER = Accepts("ttg.barrier local")
_HAS_CACHE_POLICY = accepts_attribute("#tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>")
_HAS_TENSOR_MEMORY_CGA = accepts_attribute("#ttng.tensor_memory_scales_encoding<CGALayout = [[1, 0]]>")
# Earlier parsers take any key in that layout, so this asks for what came with it.
_HAS_WMMA_BASES = Declares("amdg.buffer_load", "contiguity")
_TYPES_BUFFER_BASES = Accepts(
    "%v = amdg.buffer_load %p[%at] : !tt.ptr<i32> -> tensor<4xi32>", "%p: !tt.ptr<i32>, %at: tensor<4xi32>"
)
_ADDRESS_SPACE = "(?:none|all|local|global_read|global_write|tensor_read|tensor_write)"

DRIFTS: tuple[Drift, ...] = (
    Drift(
        "3.4",
        "tt.experimental_descriptor_*",
        "tt.descriptor_*",
        Accepts("ttng.tensormap_fenceproxy_acquire %map : !tt.ptr<i8>", "%map: !tt.ptr<i8>"),
        rename_operations(_DESCRIPTOR_OPERATIONS),
        rename_operations({new: old for old, new in _DESCRIPTOR_OPERATIONS.items()}),
    ),
    _new_attribute("3.4", "tt.dot_scaled", "lhs_k_pack", default="true"),
    _new_attribute("3.4", "tt.dot_scaled", "rhs_k_pack", default="true"),
    Drift(
        "3.5",
        "memdesc_subview",
        "memdesc_index and memdesc_subslice",
        _indexes(""),
        views.split_subview,
        views.join_subview,
    ),
    Drift(
        "3.5",
        "async_commit_group %t",
        "async_commit_group tokens %t",
        _HAS_TOKENS_KEYWORD,
        replace(rf"ttg\.async_commit_group(?=[ \t]+{VALUE})", r"\g<0> tokens"),
        replace(r"(ttg\.async_commit_group)\s+tokens", r"\1"),
    ),
    Drift(
        "3.5",
        "async_commit_group {}",
        "async_commit_group",
        _HAS_TOKENS_KEYWORD,
        # Without the braces, the next line's result would be read as an operand.
        backward=replace(r"ttg\.async_commit_group(?=\s*%[^\s=,]+(?:\s*,\s*%[^\s=,]+)*\s*=)", r"\g<0> {}"),
    ),
    Drift(
        "3.5",
        "MMA with barriers",
        "is_async",
        Declares("ttng.tc_gen5_mma", "is_async"),
        tensor_memory.mark_asynchronous,
        tensor_memory.unmark_asynchronous,
    ),
    _new_attribute("3.5", "tt.make_tensor_descriptor", "padding", default="1"),
    _new_hint("3.5", "ttng.tc_gen5_commit", "two_ctas"),  # gone again in 3.7, where the module decides
    _new_hint("3.6", "ttg.async_copy_global_to_local", "contiguity"),
    Drift(
        "3.6",
        "slots with their ring's shape",
        "slots without it",
        _tensor_memory(""),
        views.forget_ring_shape,
    ),
    Drift(
        "3.6",
        "CTAsPerCGA",
        "CGALayout",
        _nvmma("CGALayout = [[1, 0]]"),
        clusters.cta_keys_to_cga_layout,
        clusters.cga_layout_to_cta_keys,
    ),
    Drift("3.6", "implied rank", "rank", _nvmma("rank = 3"), clusters.add_rank, clusters.rank_to_cta_keys),
    Drift(
        "3.6",
        "unpacked",
        "colStride",
        _tensor_memory(""),
        tensor_memory.unpacked_to_column_stride,
        tensor_memory.column_stride_to_unpacked,
    ),
    _new_parameter("3.6", _tensor_memory(", twoCTAs = false"), "tensor_memory_encoding", "twoCTAs", "false"),
    Drift(
        "3.6",
        "gpu.barrier",
        "ttg.local_barrier",
        Accepts("ttg.local_barrier"),
        backward=replace(r"ttg\.local_barrier", "gpu.barrier"),
    ),
    Drift(
        "3.7",
        "gpu.barrier",
        "ttg.barrier",
        _HAS_BARRIER,
        replace(r"ttg\.local_barrier", "ttg.barrier local"),
        replace(rf"ttg\.barrier\s+{_ADDRESS_SPACE}(?:\s*\|\s*{_ADDRESS_SPACE})*", "gpu.barrier"),
    ),
    Drift(
        "3.7",
        "nvvm.fence.mbarrier.init",
        "fence_mbarrier_init_release_cluster",
        Accepts("ttng.fence_mbarrier_init_release_cluster", ctas=2),
        backward=replace(r"ttng\.fence_mbarrier_init_release_cluster", "nvvm.fence.mbarrier.init"),
    ),
    Drift(
        "3.7",
        "mbarriers repeated over CTAs",
        "mbarriers split over CTAs",
        _SPLITS_BARRIERS,
        barriers.split_mbarriers,
        barriers.repeat_mbarriers,
        silent=True,
    ),
    Drift("3.7", "transposed vectors", "plain vectors", _HAS_BARRIER, clusters.untranspose_vectors),
    Drift(
        "3.7",
        "warpsPerCTA of WMMA",
        "ctaLayout",
        _HAS_WMMA_BASES,
        amd.warps_to_bases,
        amd.bases_to_warps,
        silent=True,
    ),
    Drift("3.7", "WMMA as it is printed", "WMMA as it is parsed", _HAS_WMMA_BASES, amd.complete_layouts),
    _new_attribute("3.7", "ttng.async_tma_copy_global_to_local", "multicast"),
    _new_attribute("3.7", "ttng.tc_gen5_mma", "multicast"),
    _new_attribute("3.7", "ttg.global_scratch_alloc", "backend", default='"default"'),  # only in 3.7
    Drift(
        "3.8",
        "tensordesc<tensor<...>>",
        "tensordesc<...>",
        Accepts(parameters="%descriptor: !tt.tensordesc<64xf32>"),
        types.unwrap_descriptor_block,
        types.wrap_descriptor_block,
    ),
    Drift(
        "3.8",
        "rank beside CGALayout",
        "CGALayout alone",
        _nvmma("CGALayout = [[1]]"),
        backward=clusters.repeat_rank,
    ),
    Drift(
        "3.8",
        "CTASplitM/N",
        "CGALayout",
        _HAS_TENSOR_MEMORY_CGA,
        clusters.splits_to_cga_layout,
        clusters.cga_layout_to_splits,
    ),
    Drift(
        "3.8",
        "TMEM slices with their own blockN",
        "TMEM slices with their source's",
        _HAS_TENSOR_MEMORY_CGA,
        tensor_memory.slices_keep_encoding,
        tensor_memory.slices_narrow_encoding,
    ),
    Drift(
        "3.8",
        "tmem_copy with a barrier",
        "tmem_copy and tc_gen5_commit",
        _HAS_TENSOR_MEMORY_CGA,
        tensor_memory.copy_barrier_to_commit,
    ),
    _new_parameter(
        "3.8", _tensor_memory(", fp4Padded = false"), "tensor_memory_encoding", "fp4Padded", "false"
    ),
    _new_parameter(
        "3.8",
        accepts_attribute("#ttng.tensor_memory_scales_encoding<blockRepOrder = mnThenK>"),
        "tensor_memory_scales_encoding",
        "blockRepOrder",
        "mnThenK",
    ),
    Drift(
        "3.8",
        "cluster_arrive and cluster_wait",
        "cluster_barrier",
        Accepts("ttng.cluster_barrier", ctas=2),
        barriers.join_cluster_barrier,
        barriers.split_cluster_barrier,
    ),
    Drift(
        "3.8",
        "async_tma_store_wait",
        "async_tma_store_wait read_only",
        Declares("ttng.async_tma_store_wait", "read_only"),
        store_waits.mark_read_only,
        store_waits.unmark_read_only,
    ),
    Drift(
        "3.8",
        "store waits for reads only",
        "store waits for writes",
        Declares("ttng.async_tma_store_wait", "read_only"),
        backward=store_waits.shorten_full_waits,
    ),
    _new_attribute("3.8", "ttng.arrive_barrier", "ctaMask", default="0"),
    _new_attribute("3.8", "ttng.async_tma_gather", "multicast"),
    _new_attribute("3.8", "ttng.tc_gen5_mma", "is_unsigned"),
    _new_attribute("3.8", "ttng.tc_gen5_mma_scaled", "multicast"),
    _new_attribute("3.8", "ttng.tc_gen5_mma_scaled", "two_ctas"),
    _new_attribute("3.8", "tt.store", "ignore_cta"),
    _new_attribute("3.8", "ttg.global_scratch_alloc", "shared_cluster_state"),
    _new_attribute("3.8", "ttg.global_scratch_alloc", "third_party_allocation"),
    Drift(
        "3.9",
        "cacheModifier and evictionPolicy",
        "cachePolicy",
        _HAS_CACHE_POLICY,
        cache_hints.keywords_to_policy,
        cache_hints.policy_to_keywords,
    ),
    Drift(
        "3.9", "cache and evict", "cachePolicy", _HAS_CACHE_POLICY, cache_hints.numbers_to_policy, silent=True
    ),
    _new_hint("3.9", "ttg.convert_layout", "force_warp_shuffle"),
    _new_hint("3.9", "ttng.warp_group_dot_wait", "warpGroupLocal"),
    Drift(
        "3.9",
        "numbered address spaces",
        "named address spaces",
        Accepts(parameters='%pointer: !tt.ptr<i8, "global">'),
        types.name_address_spaces,
        types.number_address_spaces,
    ),
    Drift(
        "3.9",
        "tmem_subslice N",
        "tmem_subslice offset",
        Declares("ttng.tmem_subslice", "offset"),
        rename_attribute("ttng.tmem_subslice", "N", "offset"),
        tensor_memory.subslice_offset_to_n,
    ),
    Drift(
        "3.9",
        "implied waits",
        "tmem_wait",
        Accepts("ttng.tmem_wait load"),
        backward=replace(r"ttng\.tmem_wait\s+(?:load|store)", ""),
    ),
    Drift(
        "3.9",
        "ctaMask",
        "multicastCTA",
        Declares("ttng.arrive_barrier", "multicastCTA"),
        rename_attribute("ttng.arrive_barrier", "ctaMask", "multicastCTA"),
        rename_attribute("ttng.arrive_barrier", "multicastCTA", "ctaMask"),
        silent=True,
    ),
    _new_attribute("3.9", "ttng.arrive_barrier", "fromCTA"),
    _new_attribute("3.9", "ttng.barrier_expect", "fromCTA"),
    Drift(
        "3.9",
        "two_ctas alone",
        "ttng.two-ctas",
        _HAS_CACHE_POLICY,
        tensor_memory.declare_two_ctas,
        silent=True,
    ),
    Drift(
        "3.9",
        "buffer operations without their base's type",
        "buffer operations with it",
        _TYPES_BUFFER_BASES,
        amd.add_base_types,
        amd.drop_base_types,
    ),
    Drift(
        "3.9",
        "local_load_packed_tranposed",
        "local_load_packed_transposed",
        _TYPES_BUFFER_BASES,
        rename_operations({"amdg.local_load_packed_tranposed": "amdg.local_load_packed_transposed"}),
        rename_operations({"amdg.local_load_packed_transposed": "amdg.local_load_packed_tranposed"}),
    ),
    Drift(
        "3.9",
        "numbered scheduling masks",
        "named scheduling masks",
        Accepts("rocdl.sched.barrier none"),
        amd.name_masks,
        amd.number_masks,
    ),
    # This one stays last.
    Drift(
        "3.7",
        "a barrier each",
        "a shared barrier",
        _SPLITS_BARRIERS,
        barriers.refuse_mbarriers_of_unknown_age,
    ),
)
