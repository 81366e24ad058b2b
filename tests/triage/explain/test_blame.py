"""Whose fault a red test is: its own, a pass's, or the lowering's."""

import json

import pytest

from explaining import RING, RING_FLAGS, explained, line_of, mistaken_ring
from samples import REGRESSIONS, REPOSITORY, SEEN_WITH_NO_GPU, break_stage, copy_test, write
from tools.evidence.editable import editable_triton

# From each file's own account of its bug: a bad release, the blame, the pass, and the operation.
# Where one step allows a fault and a later one commits it, as by sharing a register, it is the later.
KNOWN = {
    "amd_negative_block_start": ("3.9.0", "pass", "tritonamdgpu-convert-tensor-ops", "tt.descriptor_load"),
    "amd_pipeline_else_branch": ("3.9.0", "pass", "tritonamdgpu-pipeline", None),
    "amd_reshaped_pointers": ("3.8.0", "pass", "tritonamdgpu-canonicalize-pointers", "tt.reshape"),
    "amd_select_base_pointers": ("3.6.0", "pass", "tritonamdgpu-canonicalize-pointers", None),
    "amd_transposed_pointers": ("3.9.0", "pass", "tritonamdgpu-canonicalize-pointers", "tt.trans"),
    "atomic_into_accumulator": ("3.9.0", "pass", "tritongpu-remove-layout-conversions", None),
    "atomic_operand_zeroed": ("3.9.0", "llvm", None, "tt.atomic_rmw"),
    "axis_load_other": ("3.8.0", "lowering", None, "arith.muli"),
    "axis_signed_quotient": ("3.9.0", "lowering", None, "arith.divsi"),
    "axis_signed_remainder": ("3.9.0", "lowering", None, "tt.load"),
    "chunked_state_four_dots": ("3.9.0", "pass", "tritongpu-pipeline", "ttng.tc_gen5_mma"),
    "cluster_barrier_in_callee": ("3.9.0", "pass", "triton-nvidia-gpu-membar", None),
    "cluster_barrier_in_partition": ("3.8.0", "lowering", None, "ttg.convert_layout"),
    "cluster_load_no_barrier": ("3.9.0", "lowering", None, "ttg.local_load"),
    "cluster_tma_no_barrier": ("3.9.0", "lowering", None, None),
    "combine_wrong_axis": ("3.7.1", "pass", "triton-combine", "tt.reduce"),
    "cp_async_no_proxy_fence": ("3.6.0", "lowering", None, "ttng.tc_gen5_mma"),
    "dot_of_interleaved_operand": ("3.9.0", "pass", "tritongpu-optimize-dot-operands", "tt.dot"),
    "flatten_assume": ("3.6.0", "pass", "tritongpu-fuse-nested-loops", "scf.for"),
    "flatten_dup_yield": ("3.6.0", "pass", "tritongpu-fuse-nested-loops", "scf.for"),
    "flatten_operand_before_loop": ("3.9.0", "pass", "triton-nvidia-tma-lowering", None),
    "flatten_stale_outer_value": ("3.9.0", "pass", "tritongpu-fuse-nested-loops", "scf.for"),
    "gather_across_ctas": ("3.9.0", "lowering", None, "tt.gather"),
    "gather_rows_across_ctas": ("3.9.0", "pass", "tritongpu-optimize-thread-locality", "tt.gather"),
    "locality_mixed_op": ("3.9.0", "pass", "tritongpu-optimize-thread-locality", "tt.reduce"),
    "narrow_box_across_ctas": ("3.9.0", "lowering", None, "ttng.async_tma_copy_global_to_local"),
    "narrow_scales": ("3.7.1", "lowering", None, "ttng.tmem_store"),
    "pipeline_gather_across_ctas": ("3.9.0", "pass", "tritongpu-pipeline", "tt.descriptor_gather"),
    "pipeline_operand_as_accumulator": ("3.9.0", "pass", "tritongpu-pipeline", None),
    "rank_reducing_fallback": ("3.9.0", "pass", "convert-triton-to-tritongpu", "tt.descriptor_load"),
    "reduce_linear_lanes": ("3.6.0", "lowering", None, "tt.reduce"),
    "reduce_oversized_layout": ("3.9.0", "lowering", "convert-triton-gpu-to-llvm", "tt.reduce"),
    "refill_no_proxy_fence": ("3.4.0", "lowering", None, None),
    "scaled_dot_split_depth": ("3.9.0", "pass", "tritongpu-accelerate-matmul", "tt.dot_scaled"),
    "scan_across_ctas": ("3.8.0", "lowering", "convert-triton-gpu-to-llvm", "tt.scan"),
    "scan_narrow_tensor": ("3.6.0", "lowering", None, "tt.scan"),
    "scan_times_dot": ("3.6.0", "lowering", "convert-triton-gpu-to-llvm", "tt.scan"),
    "tmem_hoist_masked_reset": ("3.9.0", "pass", "tritongpu-hoist-tmem-alloc", None),
    "wgmma_operand_across_ctas": ("3.9.0", "lowering", "convert-triton-gpu-to-llvm", "ttng.warp_group_dot"),
    "wgmma_operand_rewritten": ("3.7.1", "lowering", None, None),
    "wgmma_rs_no_wait": ("3.6.0", "pass", "tritongpu-pipeline", None),
    "wgmma_swapped_accumulators": ("3.9.0", "lowering", None, None),
    "ws_dot_in_branch": ("3.9.0", "pass", "tritongpu-automatic-warp-specialization", None),
    "ws_gather_fewer_warps": ("3.9.0", "pass", "tritongpu-optimize-partition-warps", "tt.descriptor_gather"),
    "ws_persistent_sm100": ("3.6.0", "pass", "tritongpu-automatic-warp-specialization", None),
    "ws_pointer_dot": ("3.9.0", "pass", "nvgpu-warp-specialization", None),
    "ws_pointer_operand_reused": ("3.9.0", "pass", "allocate-shared-memory-nv", "ttg.local_alloc"),
}
# Crashes that `explain` traces to their pass, but not to a line.
UNPLACED = ("amd_select_base_pointers", "atomic_into_accumulator", "tmem_hoist_masked_reset")


@pytest.mark.releases
@pytest.mark.parametrize("path", SEEN_WITH_NO_GPU, ids=lambda path: path.stem)
def test_each_regression(ttlit, tmp_path, path):
    release, blame, name, operation = KNOWN[path.stem]
    device = "ttgir" if path.stem.startswith("amd_") else "emu"
    facts, _ = explained(ttlit, tmp_path, path, "--triton", release, "--device", device)
    assert (facts["blame"], facts["pass"]) == (blame, name)
    assert facts["operation"] == (operation or facts["operation"])
    assert not facts["confident"] if path.stem in UNPLACED else facts["line"]


@pytest.mark.releases
def test_a_pass_that_leaves_elements_open_is_blamed_before_the_one_that_fills_them(ttlit, tmp_path):
    path = REGRESSIONS / "amd_pipeline_else_branch.ttir"
    facts, text = explained(ttlit, tmp_path, path, "--triton", "3.9.0")
    assert facts["pass"] == "tritonamdgpu-pipeline"
    assert "undetermined, and after `tritonamdgpu-convert-buffer-ops#1`" in text


def test_ir_that_does_not_mean_what_is_expected(ttlit, tmp_path):
    path = mistaken_ring(tmp_path, "%b[%k, %c0]", "%b[%c0, %k]")
    facts, _ = explained(ttlit, tmp_path, path, *RING_FLAGS)
    assert (facts["blame"], facts["pass"], facts["operation"]) == ("test", None, None)


def test_a_stale_parity_is_named_at_its_own_line(ttlit, tmp_path):
    path = mistaken_ring(tmp_path, "wait_barrier %full, %phase", "wait_barrier %full, %zero")
    facts, text = explained(ttlit, tmp_path, path, *RING_FLAGS, "--device", "emu")
    assert (facts["blame"], facts["line"]) == ("test", line_of(path, "wait_barrier %full"))
    assert all(words in text for words in ("stale parity", "`%fulls[0]`", "%n = 2"))


def test_a_run_speaks_of_buffers_by_name_and_points_to_explain(ttlit, tmp_path):
    path = mistaken_ring(tmp_path, "${(M + 32) * 32 * 2}", "${M * 32 * 2}")
    report = ttlit("run", path, *RING_FLAGS, "--device", "emu").stderr
    assert "4,096 bytes were expected and 6,144 sent" in report
    assert "`%b_ring[0]` in shared memory" in report
    assert "(byte" not in report
    assert "ttlit explain" in report


def test_so_does_one_whose_ir_is_right(ttlit):
    report = ttlit("run", REGRESSIONS / "chunked_state_four_dots.ttir", "--device", "emu").stderr
    assert "[0]` in shared memory" in report
    assert "itself at fault" not in report


def test_a_slow_compile_gets_its_times(ttlit, tmp_path):
    break_stage(editable_triton(tmp_path / "build"), "make_cubin", "__import__('time').sleep(60)")
    flags = ("--triton", tmp_path / "build", "--timeout", 4)
    facts, _ = explained(ttlit, tmp_path, write(tmp_path, copy_test()), *flags)
    assert facts["blame"] == "ptxas"
    assert "tritongpu-coalesce#1" in [each["pass_id"] for each in facts["times"]]


def test_assembly_that_ptxas_refuses_is_its_authors(ttlit, tmp_path):
    facts, _ = explained(ttlit, tmp_path, REPOSITORY / "tests" / "interface" / "project" / "junk.ttir")
    assert (facts["blame"], facts["operation"]) == ("test", "tt.elementwise_inline_asm")


def test_a_test_that_passes_has_no_answer(ttlit, tmp_path):
    done = ttlit("explain", RING, *RING_FLAGS, "--json", tmp_path / "answer.json")
    assert done.returncode == 1
    assert json.loads((tmp_path / "answer.json").read_text())["blame"] is None
