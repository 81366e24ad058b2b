"""A test is written when the compile or the launch goes wrong, and it goes wrong in the same way."""

import signal
import subprocess
import time

import pytest

DEVICES = ["emu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
def test_a_compile_that_crashes(capture, ttlit, device):
    captured = capture("failures.py", "crash", device=device)
    assert captured.status != 0
    assert captured.names == ["specialized_dot.ttir"]
    assert "INPUT: steps = 2\n" in captured.text("specialized_dot")
    done = ttlit("run", *captured.tests)
    assert done.returncode == 1
    assert ": crash: " in done.stderr
    assert "NVGPUWarpSpecialization" in done.stderr


def test_a_process_that_is_killed_while_compiling(capture, replay):
    captured = capture("failures.py", "killed", env={"TRITON_ALWAYS_COMPILE": "1"})
    assert captured.status == 128 + signal.SIGKILL
    assert "gather.ttir: the program ended while this kernel was being compiled" in captured.stderr
    assert replay(captured.tests, device="none") == {"gather": "compiled"}
    assert replay(captured.tests) == {"gather": "bad test: error"}  # nothing was observed, so it cannot pass


@pytest.mark.parametrize("device", DEVICES)
def test_a_launch_that_hangs(capture, replay, device):
    captured = capture("--timeout", "2", "failures.py", "hang", device=device)
    assert (captured.status, captured.names) == (1, ["spin.ttir"]), captured.stderr
    assert replay(captured.tests) == {"spin": "failed: deadlock"}


def test_a_capture_that_is_killed_during_a_launch(programs, replay, tmp_path):
    command = ["ttlit", "capture", "-o", tmp_path, "--device", "emu", programs / "failures.py", "endless"]
    test, deadline = tmp_path / "count_up.ttir", time.monotonic() + 300
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and time.monotonic() < deadline:
            if test.exists() and "before this launch" in " ".join(test.read_text().replace("//", "").split()):
                break
            time.sleep(0.1)
        process.kill()
        process.communicate(timeout=60)  # the pipe closes only when the program has ended too
    assert replay([test], "--timeout", "3") == {"count_up": "failed: timeout"}


def test_a_fault_names_its_python_line_and_is_kept_past_the_caps(capture, replay, programs):
    captured = capture("--max-tests", "0", "failures.py", "out of bounds")
    lines = (programs / "failures.py").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if text.endswith("# the faulty line"))
    assert captured.status == 1
    assert f"failures.py:{line}: out of bounds: " in captured.stderr
    assert "tensor([0, 1, 2, 8], dtype=i64)" in captured.text("gather")
    assert replay(captured.tests) == {"gather": "failed: out of bounds"}
