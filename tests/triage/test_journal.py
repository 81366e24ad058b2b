"""An interrupted investigation leaves its runs for the next, which takes only those that still hold."""

import json
import signal
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from planted import FLIP, WRONG_XOR, plant, rewriting_ptx
from samples import break_stage
from tools.evidence.editable import editable_triton
from ttlit.base.targets import TARGETS
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.running.options import Options
from ttlit.triage import journal
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

# The data file's name is nowhere in the text.
LOADING = FLIP.replace("arange(512, dtype=i32)", 'load("x" + ".npy")').replace("x ^ 5", "arange(512) ^ 5")


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Makes one run in an investigation that never ends. Gives its status, and whether it was recalled."""
    monkeypatch.setenv("TTLIT_CACHE", str(tmp_path / "cache"))
    (test := tmp_path / "flip.ttir").write_text(LOADING)
    np.save(tmp_path / "x.npy", np.arange(512, dtype=np.int32))

    def run(flags=(), edit=lambda file: file, **changes):
        with journal.kept(test, flags) as runs:
            case = Case(edit(read_test(test)), TARGETS["sm_90"])
            return journal.run_or_recall(case, Options("emu", **changes)).status, bool(runs.reused)

    return run


def test_a_run_is_recalled_only_for_the_same_file_data_and_flags(attempt, tmp_path):
    assert [attempt(), attempt()] == [("passed", False), ("passed", True)]
    assert attempt(flags=("--timeout", 5)) == attempt(seed=1) == ("passed", False)
    assert attempt(edit=lambda file: replace(file, checks=())) == ("passed", False)

    np.save(tmp_path / "x.npy", np.arange(1, 513, dtype=np.int32))
    assert [attempt(), attempt()] == [("failed", False), ("failed", True)]
    (tmp_path / "flip.ttir").write_text(LOADING.replace("arange(512)", "arange(1, 513)"))
    assert attempt() == ("passed", False)
    (tmp_path / "x.npy").unlink()
    assert attempt() == attempt() == ("bad test", False)


def test_a_rebuilt_triton_is_asked_again(attempt, tmp_path):
    pipeline, folder = editable_triton(tmp_path / "build"), str(tmp_path / "build")
    assert [attempt(triton=folder), attempt(triton=folder)] == [("passed", False), ("passed", True)]
    pipeline.write_text(pipeline.read_text() + rewriting_ptx(WRONG_XOR))
    assert attempt(triton=folder) == ("failed", False)


def test_a_new_terminal_resumes_but_a_variable_of_the_compiler_does_not(attempt, monkeypatch):
    attempt()
    monkeypatch.setenv("SSH_TTY", "/dev/pts/99")
    assert attempt() == ("passed", True)
    monkeypatch.delenv("SSH_TTY")
    assert attempt(compiler_environment=(("TRITON_ENABLE_ASAN", "1"),)) == ("bad test", False)


def test_a_timeout_and_a_damaged_entry_are_run_again(attempt, tmp_path):
    break_stage(editable_triton(tmp_path / "build"), "make_cubin", "__import__('time').sleep(1)")
    slow = partial(attempt, triton=str(tmp_path / "build"))
    assert slow(timeout=0.5)[0] != "passed"
    assert slow() == ("passed", False)
    (entry,) = (tmp_path / "cache/journals").glob("*/*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert [slow(), slow()] == [("passed", False), ("passed", True)]


@pytest.mark.parametrize(("kind", "cue"), [("releases", "wrong: failed"), ("passes", "passes change the IR")])
def test_an_interrupted_bisection_resumes(ttlit, tmp_path, monkeypatch, kind, cue):
    monkeypatch.setenv("TTLIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv(SESSION_VARIABLE, str(session_folder()))
    (tmp_path / "flip.ttir").write_text(FLIP)
    plant(tmp_path / "wrong", WRONG_XOR)
    editable_triton(tmp_path / "right")
    tritons = ["wrong", "right"] if kind == "releases" else ["--triton", "wrong"]
    command = ["bisect", kind, "flip.ttir", *tritons, "--device=emu", "-j1", "--json", "facts.json"]
    with subprocess.Popen(["ttlit", *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if cue in line)
        run.send_signal(signal.SIGTERM)
        run.communicate()
    assert run.returncode == 130

    done = ttlit(*command, cwd=tmp_path)
    facts = json.loads((tmp_path / "facts.json").read_text())
    assert done.returncode == 0 and facts["reused_runs"] and "interrupted" in done.stderr, done.stderr
    if kind == "releases":
        assert [row["verdict"] for row in facts["results"]] == ["bad", "good"]
    else:
        assert facts["location"] == "lowering"
    assert not list((tmp_path / "cache/journals").iterdir())
