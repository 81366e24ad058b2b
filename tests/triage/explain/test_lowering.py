"""A bug that is planted in a copy of Triton is traced to the operation whose code it changed."""

import pytest

from explaining import RING, RING_FLAGS, SUITE, explained, line_of, planted
from planted import FLIP, WRONG_XOR, plant
from samples import write
from tools.evidence.planted_bugs import plantable_triton

HAND_OVER = SUITE / "tmem" / "hand_over.ttgir"
HAND_OVER_FLAGS = ("-D", "STAGES=2", "-D", "WRITER=4", "-D", "READER=4")
DEVICES = ["emu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def in_ring(ttlit, tmp_path, plantable):
    def explain(bug, device):
        flags = (*RING_FLAGS, "--triton", plantable, "--device", device)
        return explained(ttlit, tmp_path, RING, *flags, env=planted(bug, tmp_path))

    return explain


@pytest.mark.parametrize("device", DEVICES)
def test_the_answer_has_the_value_its_threads_and_its_code(ttlit, tmp_path, device):
    path = write(tmp_path, FLIP)
    flags = ("--device", device, "--triton", plant(tmp_path / "build", WRONG_XOR))
    facts, text = explained(ttlit, tmp_path, path, *flags)
    assert (facts["format"], facts["blame"], facts["pass"], facts["confident"]) == (1, "lowering", None, True)
    assert (facts["operation"], facts["line"], facts["name"]) == (
        "arith.xori",
        line_of(path, "xori"),
        "%flipped",
    )
    assert facts["wrong_elements"] == sum(x | 5 != x ^ 5 for x in range(512))
    assert facts["threads"] == list(range(128))
    assert "%flipped[1] is 5, expected 4 (thread 0)" in text
    assert all(line.startswith("or.b32") for line in facts["ptx"])
    assert "sizePerThread = [4]" in facts["layouts"][0]
    assert text.count("\n") < 60
    assert text.endswith("```\n")


@pytest.mark.parametrize("device", DEVICES)
def test_in_a_loop_of_a_partition(in_ring, device):
    facts, _ = in_ring("wgmma sign", device)
    assert (facts["operation"], facts["line"]) == (
        "ttng.warp_group_dot",
        line_of(RING, "ttng.warp_group_dot %"),
    )
    assert (facts["partition"], facts["iteration"], facts["confident"]) == ("partition0", 0, True)
    assert min(facts["threads"]) >= 128


@pytest.mark.parametrize("device", DEVICES)
def test_shared_memory_tells_its_writer_from_its_reader(in_ring, device):
    facts, text = in_ring("TMA load", device)
    assert (facts["operation"], facts["line"]) == (
        "ttng.async_tma_copy_global_to_local",
        line_of(RING, "%a[%c0"),
    )
    assert facts["iteration"] == 1  # the first copy is from (0, 0) either way
    assert "%a_ring[1] is wrong" in text


@pytest.mark.parametrize(
    ("kind", "operation"), [("tmem store", "ttng.tmem_store"), ("tmem load", "ttng.tmem_load")]
)
def test_so_does_tensor_memory(ttlit, tmp_path, plantable, kind, operation):
    flags = (*HAND_OVER_FLAGS, "--triton", plantable)
    facts, _ = explained(ttlit, tmp_path, HAND_OVER, *flags, env=planted(kind, tmp_path))
    assert (facts["operation"], facts["line"], facts["confident"]) == (
        operation,
        line_of(HAND_OVER, operation),
        True,
    )


def test_a_wait_that_leaves_too_much_pending(in_ring):
    facts, text = in_ring("late wgmma wait", "emu")
    assert (facts["blame"], facts["line"]) == ("lowering", line_of(RING, "warp_group_dot_wait"))
    assert "`pendings` is 0" in text


def test_a_failure_that_probes_hide_is_said_to(ttlit, tmp_path):
    path = write(tmp_path, FLIP)
    triton = plant(tmp_path / "build", f"ptx if '// ttlit' in ptx else {WRONG_XOR}")
    facts, text = explained(ttlit, tmp_path, path, "--triton", triton, "--device", "emu")
    assert not facts["confident"]
    assert "no longer fails in the same way" in text


def test_llvm_is_blamed_if_its_optimizer_is_needed(ttlit, tmp_path):
    bug = f"ptx if __import__('os').environ.get('DISABLE_LLVM_OPT') else {WRONG_XOR}"
    flags = ("--triton", plant(tmp_path / "build", bug), "--device", "emu")
    facts, _ = explained(ttlit, tmp_path, write(tmp_path, FLIP), *flags)
    assert (facts["blame"], facts["operation"]) == ("llvm", "arith.xori")


def test_the_run_that_same_compares_with_may_be_the_wrong_one(ttlit, tmp_path):
    text = FLIP.replace("y == x ^ 5", "same(y, W=2)\n// LET: W = 4\n// OPTIONS: num_warps=W")
    flags = (
        "--triton",
        plant(tmp_path / "build", f"{WRONG_XOR} if 'reqntid 64' in ptx else ptx"),
        "--device",
        "emu",
    )
    facts, _ = explained(ttlit, tmp_path, write(tmp_path, text), *flags)
    assert (facts["blame"], facts["operation"]) == ("lowering", "arith.xori")


def test_bisect_passes_names_the_operation_too(ttlit, tmp_path):
    path, triton = write(tmp_path, FLIP), plant(tmp_path / "build", WRONG_XOR)
    done = ttlit("bisect", "passes", path, "--triton", triton, "--device", "emu", cwd=tmp_path)
    assert f"`arith.xori` on line {line_of(path, 'xori')}" in done.stdout


def test_inside_a_function_that_is_not_inlined(ttlit, tmp_path):
    callee = """
        tt.func private @flipped(%one: i32) -> i32 attributes {noinline = true} {
          %five = arith.constant 5 : i32
          %other = arith.xori %one, %five : i32
          tt.return %other : i32
        }
        tt.func public @calls(%y: !tt.ptr<i32>, %n: i32) {
          %result = tt.call @flipped(%n) : (i32) -> i32
          tt.store %y, %result : !tt.ptr<i32>
          tt.return
        }"""
    path = write(tmp_path, f"// OUTPUT: y = empty(1, dtype=i32)\n// INPUT: n = 1\n// EXPECT: y == 4{callee}")
    facts, _ = explained(ttlit, tmp_path, path, "--triton", plant(tmp_path / "build", WRONG_XOR))
    assert (facts["operation"], facts["line"]) == ("arith.xori", line_of(path, "xori"))


@pytest.mark.releases
def test_an_accumulator_in_flight_is_not_read_where_a_select_hands_it_on(ttlit, tmp_path):
    path, triton = (
        SUITE / "gemm" / "batched_2d_descriptors.ttir",
        plantable_triton(tmp_path / "build", "3.6.0"),
    )
    flags = ("--target", "sm_90", "-D", "FLATTEN=True", "--triton", triton, "--device", "emu")
    facts, _ = explained(ttlit, tmp_path, path, *flags, env=planted("wgmma sign", tmp_path))
    assert (facts["operation"], facts["written_as"]) == ("ttng.warp_group_dot", "tt.dot")
