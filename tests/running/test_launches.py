import json
import re

import pytest

from planted import TWO_STEPS, WRONG_XOR, line_of, plant
from samples import write

SECOND, EXPECT = "shift(y, z, 7), grid=4", "z == (x ^ 5) + 7"


def changed(*pairs, text=TWO_STEPS):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture
def run(ttlit, tmp_path):
    return lambda text, *flags, command="run": ttlit(command, write(tmp_path, text), *flags, cwd=tmp_path)


@pytest.mark.parametrize("device", ["emu", "ir", "ttgir", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_launches_run_in_order_on_every_device(run, device):
    assert run(TWO_STEPS, "--device", device, "--validate").returncode == 0
    again = changed(SECOND, f"{SECOND}\n// LAUNCH: shift(z[128:], z[128:], 1), grid=3")
    assert "mismatch" in run(again, "--device", device).stderr
    right = changed(EXPECT, "z == (x ^ 5) + 7 + (x >= 128)", text=again)
    assert run(right, "--device", device).returncode == 0


def test_a_grid_and_options_come_from_the_file_or_the_line(run):
    text = changed(SECOND, "shift(y, z, N + 1), num_warps=2\n// LET: N = 6\n// GRID: 4")
    done = run(text, "--emit", "ptx")
    assert done.returncode == 0, done.stderr
    assert (
        done.stdout.index(".reqntid 128")
        < done.stdout.index(".entry shift")
        < done.stdout.index(".reqntid 64")
    )


def test_what_one_launch_leaves_unwritten_is_known_to_the_next(run):
    text = changed("flip(x, y), grid=4", "flip(x, y), grid=3", EXPECT, "interpreted(z)")
    done = run(text, "--device", "emu")
    assert "128 of 512 elements of `z` are undetermined" in done.stderr
    assert re.search("uninitialized: .*`y` in global memory", done.stderr, re.S)
    assert run(changed(EXPECT, "interpreted(z)"), "--device", "emu").returncode == 0


def test_a_fault_names_its_launch(run):
    text = changed(SECOND, "shift(y, z, 7), grid=5")
    for device in ("emu", "ir"):
        done = run(text, "--device", device)
        assert done.returncode == 1
        assert "out of bounds" in done.stderr
        assert "LAUNCH 2 of 2, on line 7" in done.stderr


@pytest.mark.parametrize(
    ("new", "line", "words"),
    [
        ("shifts(y, z, 7), grid=4", 7, "no kernel `shifts`; did you mean `shift`?"),
        ("shift(y, zz, 7), grid=4", 7, "unknown name `zz`; did you mean `z`?"),
        ("shift(y, z), grid=4", 7, "gives 2 arguments, but the kernel takes 3"),
        ("shift(y, z, x), grid=4", 7, "does not fit `%n: i32`"),
        ("shift(y, z, z[0]), grid=4", 7, "does not fit `%n: i32`"),
        ("shift(x + 1, z, 7), grid=4", 7, "neither a number nor a buffer"),
        ("shift(y, z, 7), grid=0", 7, "positive integers"),
        ("shift(y, z, 7), gird=4", 7, "unknown option `gird`"),
        ("shift[4](y, z, 7)", 7, "write `LAUNCH: kernel("),
        ("the second one", 7, "write `LAUNCH: kernel("),
        ("shift(y, y, 7), grid=4", 5, "no LAUNCH is given the OUTPUT `z`"),
        ("flip(y, z), grid=4", line_of(TWO_STEPS, "@shift"), "no LAUNCH runs @shift"),
        (f"{SECOND}\n// GRID: 4", 8, "does nothing"),
        (f"{SECOND}\n// LAUCNH: shift(z, z, 1)", 8, "write `LAUNCH:`"),
    ],
)
def test_bad_launches_are_refused(run, new, line, words):
    done = run(changed(SECOND, new))
    assert done.returncode == 2
    assert f":{line}: error: " in done.stderr
    assert words in done.stderr


@pytest.fixture(scope="module")
def wrong_xor(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("planted"), WRONG_XOR)


SWAPPED = changed(
    "flip(x, y), grid=4", "shift(x, y, 7), grid=4", SECOND, "flip(y, z), grid=4", EXPECT, "z == (x + 7) ^ 5"
)


def test_explain_names_the_launch_and_the_operation(run, wrong_xor, tmp_path):
    done = run(SWAPPED, "--triton", wrong_xor, "--device", "emu", "--json", "out.json", command="explain")
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "out.json").read_text())
    wanted = ("lowering", 2, "arith.xori", line_of(SWAPPED, "arith.xori"))
    assert (found["blame"], found["launch"], found["operation"], found["line"]) == wanted


def test_explain_blames_a_wrong_expectation_first(run, wrong_xor, tmp_path):
    text = changed(EXPECT, "z == x + 7")
    run(text, "--triton", wrong_xor, "--device", "emu", "--json", "out.json", command="explain")
    found = json.loads((tmp_path / "out.json").read_text())
    assert (found["blame"], found["line"]) == ("test", 8)


def test_reduce_keeps_the_guilty_launch_alone(run, ttlit, wrong_xor, tmp_path):
    done = run(SWAPPED, "--triton", wrong_xor, "--device", "emu", "-o", "small.ttir", command="reduce")
    assert done.returncode == 0, done.stderr
    small = tmp_path / "small.ttir"
    assert "arith.xori" in small.read_text()
    assert "@shift" not in small.read_text()
    assert ttlit("run", small, "--triton", wrong_xor).returncode == 1
    assert ttlit("run", small).returncode == 0


def test_a_probe_finds_its_value_in_a_later_launch(run):
    done = run(TWO_STEPS, "--device", "emu", "--probe", "%shift")
    assert done.returncode == 0, done.stderr
    assert "LAUNCH 2, `shift`" in done.stdout
    assert re.search(r"device +\[ *12 +11 +14 ", done.stdout)  # (i ^ 5) + 7
