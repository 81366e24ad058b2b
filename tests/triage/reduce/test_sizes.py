"""Smaller shapes and fewer warps leave IR that Triton compiles, and on which two devices agree."""

from dataclasses import replace

import pytest

from samples import REGRESSIONS, REPOSITORY
from ttlit.base.targets import TARGETS
from ttlit.compiler import stages
from ttlit.header.model import Case
from ttlit.header.parse import parse_test, read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.run import host_for, run_case
from ttlit.triage.reduce import layouts, loops, shapes, sizes, values
from ttlit.triage.reduce.draft import Draft
from ttlit.triage.reduce.header import Header

OPTIONS = Options("emu")


@pytest.fixture(scope="module")
def host():
    return host_for(OPTIONS)


def draft_of(host, file, **chosen):
    start = values.start(list_cases(file, host, None, chosen)[0], OPTIONS)
    outputs = [argument.name for argument in start.header.arguments if argument.role == "OUTPUT"]
    return Draft(
        replace(start.header, checks=()).held_to_the_ir(outputs), host.compiler.read_module(start.ir)
    )


def passing_text(host, header, module, path):
    ir = stages.clean("ttgir", host.compiler.reprint(module.text()))
    text = "".join(f"// {line}\n" for line in header.lines()) + ir
    result = run_case(Case(parse_test(text, path), header.target), OPTIONS, host)
    assert result.status == "passed", result.render()
    return ir


@pytest.mark.parametrize(
    ("name", "chosen", "side", "length", "before", "after"),
    [
        (
            "wgmma/shapes.ttgir",
            {"N": "256"},
            256,
            16,
            "instrShape = [16, 256, 16]",
            "instrShape = [16, 16, 16]",
        ),
        ("tma/tile_loop.ttgir", {"COLS": "32"}, 32, 8, "swizzlingByteWidth = 128", "swizzlingByteWidth = 32"),
        ("tmem/accumulator.ttgir", {"M": "128"}, 32, 16, "blockN = 32", "blockN = 16"),
    ],
)
def test_a_layout_follows_its_shape(host, name, chosen, side, length, before, after):
    file = read_test(REPOSITORY / "ir_tests" / name)
    draft = draft_of(host, file, **chosen)
    assert before in draft.module.text() and after not in draft.module.text()
    assert after in passing_text(host, draft.header, shapes.with_side(side, length, draft.module), file.path)


def test_no_side_goes_below_what_a_dot_takes(host):
    module = draft_of(host, read_test(REGRESSIONS / "wgmma_operand_rewritten.ttir")).module
    assert shapes.least_sides(module) == {64: 16}
    assert shapes.with_side(64, 16, module) and not shapes.with_side(64, 8, module)


def test_a_scaled_dot_keeps_its_depth(host):
    """With less, it would still verify, and read the wrong scales."""
    module = draft_of(host, read_test(REPOSITORY / "ir_tests/tmem/scales_stored.ttgir")).module
    (dot,) = (operation for operation in module.body() if operation.name == "ttng.tc_gen5_mma_scaled")
    assert not set(dot.operands[0].type.shape) & set(shapes.least_sides(module))


def test_both_ends_of_a_reshape_shrink_together(host):
    module = host.compiler.read_module("""
    tt.func public @k() {
      %flat = tt.make_range {start = 7 : i32, end = 519 : i32} : tensor<512xi32>
      %tile = tt.reshape %flat {tt.contiguity = dense<[1, 32]> : tensor<2xi32>}
        : tensor<512xi32> -> tensor<16x32xi32>
      tt.return
    }""")
    text = host.compiler.reprint(shapes.with_side(32, 4, module).text())
    assert "end = 71" in text and "tensor<64xi32> -> tensor<16x4xi32>" in text and "contiguity" not in text
    assert shapes.with_side(512, 2, module) is None


SPREAD = """\
// INPUT: x = arange(256, dtype=i32)
// OUTPUT: y = empty(256, dtype=i32)
// EXPECT: y == x
#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#bits = #ttg.linear<{register = [[4]], lane = [[8], [16], [32], [64], [128]], warp = [[1], [2]], block = []}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @k(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>) {
    %i = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32, #rows>
    %xs = tt.splat %x : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>, #rows>
    %from = tt.addptr %xs, %i : tensor<256x!tt.ptr<i32>, #rows>, tensor<256xi32, #rows>
    %read = tt.load %from : tensor<256x!tt.ptr<i32>, #rows>
    %moved = ttg.convert_layout %read : tensor<256xi32, #rows> -> tensor<256xi32, #bits>
    %j = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32, #bits>
    %ys = tt.splat %y : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>, #bits>
    %to = tt.addptr %ys, %j : tensor<256x!tt.ptr<i32>, #bits>, tensor<256xi32, #bits>
    tt.store %to, %moved : tensor<256x!tt.ptr<i32>, #bits>
    tt.return
  }
}
"""


def test_half_the_warps_still_hold_every_element(host, tmp_path):
    file = parse_test(SPREAD, tmp_path / "k.ttgir")
    draft = draft_of(host, file)
    ir = passing_text(host, draft.header, layouts.with_half_the_warps(0, draft.module), file.path)
    for part in ('"ttg.num-warps" = 2', "warpsPerCTA = [2]", "register = [[4], [2]]", "warp = [[1]]"):
        assert part in ir


def test_a_warpgroup_is_never_split(host):
    draft = draft_of(host, read_test(REPOSITORY / "ir_tests/wgmma/chained.ttgir"))
    steps = [step for step in sizes.notches(draft) if step.name == "fewer-warps"]
    assert draft.warps == 4 and steps and not any(step.apply(draft) for step in steps)


LOOPS = """
tt.func public @k(%y: !tt.ptr<i32>, %n: i32, %value: i32) {
  %first = arith.constant 3 : i32
  %end = arith.constant 100 : i32
  %step = arith.constant 8 : i32
  %tiles = arith.ceildivsi %n, %step : i32
  scf.for %i = %first to %end step %step : i32 {
    scf.for %j = %first to %tiles step %step : i32 {
      tt.store %y, %value : !tt.ptr<i32>
    } {tt.num_stages = 4 : i32}
  }
  tt.return
}
"""


def test_trips_and_stages_go_down_wherever_they_are_set(host, tmp_path):
    header = (
        "// OUTPUT: y = empty(1, dtype=i32)\n// INPUT: n = 640\n// INPUT: value = 64\n// EXPECT: y == 64\n"
    )
    draft = draft_of(host, parse_test(header + LOOPS, tmp_path / "k.ttir"))
    for step in sizes.notches(draft):
        draft = step.apply(draft) or draft
    assert list(loops.constant_indices(draft.module).values()) == [range(3, 51, 8)]  # 6 trips of 13
    assert [argument.text for argument in draft.header.arguments[1:]] == ["320", "64"]
    assert dict(draft.header.options) == {"num_warps": "2", "num_stages": "2"}
    assert "tt.num_stages = 3" in host.compiler.reprint(draft.module.text())


def test_drafts_are_alike_if_only_names_constants_and_dead_code_differ(host):
    def likeness(text, live_only=True):
        module = host.compiler.read_module(text)
        return Draft(Header(TARGETS["sm_90"]), module).likeness(live_only=live_only)

    end = "  %end = arith.constant 100 : i32\n"
    moved = LOOPS.replace(end, "").replace("  scf.for %i", f"{end}  scf.for %i").replace("%tiles", "%count")
    dead = LOOPS.replace("  tt.return", "  %unused = arith.addi %n, %n : i32\n  tt.return")
    assert likeness(LOOPS) == likeness(moved) == likeness(dead)
    assert likeness(LOOPS, live_only=False) != likeness(dead, live_only=False)
    for old, new in (("100", "101"), ("%y, %value", "%y, %n"), ("= 4 :", "= 2 :"), ("ceildivsi", "divsi")):
        assert likeness(LOOPS) != likeness(LOOPS.replace(old, new))
