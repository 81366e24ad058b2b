"""Programs compile for an AMD target with no card, and their launches run as interpreted TTGIR."""

import pytest


@pytest.mark.parametrize(("target", "lanes"), [("gfx942", 64), ("gfx1250", 32)])
def test_a_launch(capture, replay, target, lanes):
    captured = capture("--target", target, "--validate", "for_amd.py", device="auto")
    assert (captured.status, captured.stdout) == (0, f"hip {target} {lanes} True\n"), captured.stderr
    assert f"as interpreted TTGIR, for {target}; the machine code was not run" in captured.stderr
    assert f"TARGETS: {target}\n" in captured.text("product")
    assert "matrix_instr_nonkdim=16" in captured.text("product")
    assert replay(captured.tests, device="auto") == {"product": "passed"}


def test_a_fault_names_its_python_line(capture, replay, programs):
    captured = capture("--target", "gfx942", "for_amd.py", "overrun", device="auto")
    lines = (programs / "for_amd.py").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.endswith("# the faulty line"))
    assert f"for_amd.py:{line}: out of bounds: " in captured.stderr
    assert replay(captured.tests, device="auto") == {"product": "failed: out of bounds"}


@pytest.mark.releases
def test_a_compile_that_crashes(capture, replay):
    captured = capture("--target", "gfx942", "--triton", "3.7.1", "for_amd.py", "crash", device="auto")
    assert captured.status != 0
    assert replay(captured.tests, "--triton", "3.7.1", device="auto") == {"pick_base": "failed: crash"}
