"""Trouble around a command changes no verdict, and a header stays within its limits."""

import shlex
import signal
import subprocess
import time

import psutil
import pytest

from samples import copy_test, write
from ttlit.base.targets import TARGETS
from ttlit.header import liveness
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.host import Host

SLOW = copy_test("LET: a = ones(16384, 16384, dtype=f16)", expect="y == (a @ a)[0, :64]")


def shell(line, folder):
    return subprocess.run(
        ["bash", "-c", line], cwd=folder, capture_output=True, text=True, timeout=300, check=False
    )


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("set -o pipefail; ttlit run test.ttir --device none --emit ptx 2>&1 | true", 0),
        ("set -o pipefail; ttlit run test.ttir --device none -D N=2 2>&1 | true", 1),
        ("set -o pipefail; ttlit --help | true", 0),
        ("ttlit expand test.ttir >&- <&-", 0),
        ("ttlit run test.ttir --device none --emit ptx >&- 2>&-", 0),
        ("ttlit run test.ttir --device none 2> /dev/full", 0),
        ("ttlit expand test.ttir > /dev/full", 125),
        ("ttlit --help > /dev/full", 125),
        ("ttlit run test.ttir --device none --json /dev/full", 125),
    ],
)
def test_streams(tmp_path, line, status):
    write(tmp_path, "// LET: N = 1\n// PTX-TOTAL-${N}: st.global\n" + copy_test().split("\n", 5)[5])
    done = shell(line, tmp_path)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr


def test_the_rerun_command_takes_a_name_like_a_flag(ttlit, tmp_path):
    write(tmp_path, copy_test(n=3), "-x.ttir")
    rerun = ttlit("run", "./-x.ttir", "--device", "emu", cwd=tmp_path).stderr.split("rerun: ttlit ")[1]
    assert ttlit(*shlex.split(rerun), cwd=tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([f"SCRATCH: s{n} = ones(2**29)" for n in range(4)], "8 GiB in all"),
        (["LET: a = stack([rand(1024, 1024) for i in range(4096)])"], "12 GiB in all"),
        (["LET: a = [range(1000000) for i in range(1000)]"], "1,000,000 items"),
    ],
    ids=["buffers", "tensors", "lists"],
)
def test_a_header_is_refused_before_it_allocates(tmp_path, lines, words):
    path = write(tmp_path, copy_test(*lines))
    done = shell(f"ulimit -d {2 * 2**20}; ttlit run {path.name} --device emu", tmp_path)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_header_obeys_the_timeout(ttlit, tmp_path):
    path = write(tmp_path, SLOW)
    for environment in ({}, {"TTLIT_SESSION": ""}):
        done = ttlit("run", path, "--device", "emu", "--timeout", "1", env=environment, timeout=120)
        assert done.returncode == 125
        assert "still being evaluated after --timeout 1" in done.stderr


def test_a_header_obeys_an_interrupt(tmp_path):
    command = ["ttlit", "run", write(tmp_path, SLOW), "--device", "emu"]
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while psutil.Process(process.pid).memory_info().rss < 2**29 + 2**27:
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_one_variant_of_many_costs_one(tmp_path, monkeypatch):
    values = ", ".join(map(str, range(64)))
    path = write(
        tmp_path,
        copy_test(
            f"PARAM: A = {values}", f"PARAM: B = {values}", "WHEN: LAST = A + B == 126", "PTX-LAST: ret"
        ),
    )
    surveys, survey = [], liveness.require_live
    monkeypatch.setattr(
        liveness, "require_live", lambda *given, **named: surveys.append(survey(*given, **named))
    )
    for a in range(5):
        (case,) = list_cases(read_test(path), Host("emu"), TARGETS["sm_100"], {"A": str(a), "B": "1"})
        assert case.label == f"sm_100,A={a},B=1"
    assert len(surveys) == 1
