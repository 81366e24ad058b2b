"""A captured test expects what its IR means, so a miscompile gives a red one."""

import re

import pytest

from planted import WRONG_XOR, plant


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_miscompile_is_red_at_once_and_green_once_it_is_fixed(capture, replay, tmp_path, device):
    wrong = ("--triton", plant(tmp_path / "wrong", WRONG_XOR))
    captured = capture(*wrong, "judged.py", device=device)
    assert captured.status == 0, captured.stderr
    said = captured.stderr.partition("after the first launch")[0]
    assert "wrong numbers from `flip`: 74 of 128 elements of `y`" in said  # below 100, with bit 0 or 2 set
    assert captured.stderr.count("wrong numbers") == 1

    right = dict.fromkeys(["flip", "exponentials", "lanes"], "passed")
    assert replay(captured.tests, device=device) == right
    assert replay(captured.tests, *wrong, device=device) == right | {"flip": "failed: mismatch"}

    assert "EXPECT: interpreted(y)" in captured.text("exponentials")
    assert "EXPECT: y == y_observed" in captured.text("lanes")
    assert "lanes.ttir (expects observed values: " in captured.stderr

    # The observed values are still there, with the line that expects them.
    claim = re.search(r"write `(.*?)`", captured.prose("flip"))[1]
    path = captured.folder / "flip.ttir"
    path.write_text(captured.text("flip").replace("interpreted(y)", claim))
    assert replay([path], *wrong, device=device) == {"flip": "passed"}


def test_wrong_numbers_are_among_the_failures_that_no_cap_holds_back(capture, tmp_path):
    captured = capture("--triton", plant(tmp_path / "wrong", WRONG_XOR), "--max-tests", "0", "judged.py")
    assert captured.names == ["flip.ttir"]
    assert "left out 2 launches of exponentials, lanes, because of --max-tests 0" in captured.stderr


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_validation_stops_the_program_at_a_launch_that_passed_with_other_data(capture, tmp_path, device):
    wrong = ("--triton", plant(tmp_path / "wrong", WRONG_XOR))
    captured = capture(*wrong, "--validate", "judged.py", "zeros first", device=device)
    assert captured.status == 1
    assert "LaunchError: wrong numbers from `flip`: 74 of 128 elements of `y`" in captured.stderr
    assert "after the first launch" not in captured.stderr
    assert "flip-2.ttir: 74 of 128 elements" in captured.stderr


def test_validation_counts_what_it_could_not_judge(capture):
    captured = capture("--validate", "--max-tests", "0", "judged.py")
    assert (captured.status, captured.names) == (0, [])
    assert "launches held to what their IR means: 2 of 3\n    not 1 of lanes: " in captured.stderr
