"""The program runs unchanged, and the flags choose what is written."""

import pytest

SUITE = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", "/dev/null", "gpu_suite.py")


def test_arguments_streams_and_exit_status_are_the_programs(capture, tmp_path):
    (tmp_path / "beside.py").write_text("WORD = 'found'")
    (tmp_path / "main.py").write_text(
        "import sys, beside\nprint(__name__, beside.WORD, sys.argv[1:], 'torch' in sys.modules)\nsys.exit(7)"
    )
    captured = capture(tmp_path / "main.py", "-o", "x y", "--help", "-m", "$z")
    assert (captured.status, captured.stdout) == (
        7,
        "__main__ found ['-o', 'x y', '--help', '-m', '$z'] False\n",
    )
    assert "the program launched no kernel" in captured.stderr


def test_the_programs_own_sitecustomize_still_runs(capture, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("WORD = 'mine'")
    (tmp_path / "main.py").write_text("import sys\nprint(sys.modules['sitecustomize'].WORD)")
    assert capture("-m", "main", env={"PYTHONPATH": str(tmp_path)}).stdout == "mine\n"


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_suite_written_for_a_gpu(capture, tmp_path, device):
    (tmp_path / "triple.ttir").write_text("someone's work")
    captured = capture("--max-per-kernel", "2", "--every-config", *SUITE, device=device, folder=tmp_path)
    assert captured.status == 0, captured.stdout
    assert "10 passed" in captured.stdout
    assert captured.names == ["fill-2.ttir", "fill.ttir", "triple-2.ttir", "triple-3.ttir", "triple.ttir"]
    assert captured.text("triple") == "someone's work"
    assert "empty(4, " in captured.text("triple-2")
    assert "empty(8, " in captured.text("triple-3")
    assert "num_warps=2" in captured.text("fill-2")
    assert "left out 2 launches of triple, because of --max-per-kernel 2" in captured.stderr


def test_filters_and_caps_hold_in_the_programs_own_workers(capture):
    flags = ("--kernel", "tri*", "--max-size", "40", "--max-tests", "2")
    captured = capture(*flags, *SUITE, "-n", "1", "-k", "sizes or tuned")
    assert captured.status == 0, captured.stdout
    assert sorted(path.name for path in captured.folder.iterdir()) == ["triple.ttir"]
    assert "left out 2 launches of triple, because its buffers are over --max-size" in captured.stderr


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ([], "name the program"),
        (["python", "four_kernels.py"], "leave out `python`"),
        (["pytest"], "for a module, use -m"),
        (["--max-size", "lots", "four_kernels.py"], "not a size such as"),
        (["-o", "four_kernels.py", "four_kernels.py"], "give -o another folder"),
    ],
)
def test_bad_usage(capture, arguments, fix):
    captured = capture(*arguments)
    assert captured.status == 2
    assert fix in captured.stderr
    assert "Traceback" not in captured.stderr


def test_cpu_tensors_and_a_kernel_that_is_compiled_ahead(capture, replay):
    captured = capture("--no-pretend", "ahead_of_time.py")
    assert (captured.status, captured.stdout) == (0, "False [2, 3, 4, 5]\n"), captured.stderr
    assert replay(captured.tests) == {"increment": "passed"}
