"""Suites in a user's own folder, under the real lit."""

import os
import re
import signal
import subprocess
import time
from xml.etree import ElementTree

import psutil
import pytest

from samples import (
    ENDLESS_PASS,
    SPIN,
    break_stage,
    copy_kernel,
    copy_test,
    crash_test,
    write,
)
from suites import PIPE, RUN, lit, make_suite
from tools.evidence.editable import editable_triton
from ttlit.running.pool import in_worker, runner_service

VERDICTS = {
    "passes": ("PASS", copy_test(RUN)),
    "fails": ("FAIL", copy_test(RUN, n=3)),
    "pipe": ("PASS", copy_test(PIPE, "LET: BITS = 32", "CHECK: st.global.b${BITS}")),
    "pipe_with_failed_check": ("FAIL", copy_test(PIPE, "LET: BITS = 64", "CHECK: st.global.b${BITS}")),
    "pipe_with_wrong_numbers": ("FAIL", copy_test(PIPE, "CHECK: st.global", n=3)),
    "pipe_scopes_variables": (
        "FAIL",
        copy_test(PIPE, "CHECK: .address_size [[BITS:[0-9]+]]", "CHECK-LABEL: .entry", "CHECK: .u[[BITS]]"),
    ),
    "negated": ("PASS", copy_test("RUN: not ttlit run %s 2>&1 | FileCheck %s", "CHECK: unwritten", n=3)),
    "not_hides_no_bad_test": ("UNRESOLVED", copy_test("RUN: not ttlit run %s", expect="y == x[:3]")),
    "not_hides_no_bad_flag": ("UNRESOLVED", copy_test("RUN: not ttlit run %s --bogus")),
    "or_hides_no_bad_test": ("UNRESOLVED", copy_test("RUN: ttlit run %s || true", expect="")),
    "not_hides_no_missing_gpu": (
        "UNSUPPORTED",
        copy_test("RUN: not env CUDA_VISIBLE_DEVICES= ttlit run %s --device cuda"),
    ),
    "xfail": ("XFAIL", copy_test(RUN, "XFAIL: *", n=3)),
    "xpass": ("XPASS", copy_test(RUN, "XFAIL: emu && triton-ge-3.6")),
    "xfail_absorbs_no_bad_test": ("UNRESOLVED", copy_test(RUN, "XFAIL: *").replace("tt.load", "tt.lod")),
    "xfail_absorbs_no_bad_header": ("UNRESOLVED", copy_test(RUN, "XFAIL: *", "EXPCT: y == 1")),
    "xfail_of_its_kind": ("XFAIL", copy_test(RUN, "XFAIL: *", "FAILS-WITH: unwritten", n=3)),
    "xfail_of_another_kind": ("FAIL", copy_test(RUN, "XFAIL: *", "FAILS-WITH: mismatch", n=3)),
    "xfail_of_the_kind_that_holds": (
        "XFAIL",
        copy_test(RUN, "XFAIL: *", "FAILS-WITH: unwritten if target == 'sm_90'", "FAILS-WITH: crash", n=3),
    ),
    "xfail_of_a_kind_that_does_not_hold": (
        "FAIL",
        copy_test(RUN, "XFAIL: *", "FAILS-WITH: unwritten if target != 'sm_90'", "FAILS-WITH: crash", n=3),
    ),
    "xfail_that_needs_a_launch": (
        "UNSUPPORTED",
        copy_test(f"{RUN} --device none", "XFAIL: *", "FAILS-WITH: race"),
    ),
    "requires": ("UNSUPPORTED", copy_test(RUN, "REQUIRES: cuda || triton-lt-3.6")),
    "no_run_line": ("UNRESOLVED", copy_test()),
    "never_run": ("UNRESOLVED", copy_test("RUN: true")),
    "own_flags_win": ("PASS", "// LET: N = 3\n" + copy_test(f"{RUN} -D N=64", n="N")),
    "continued": (
        "PASS",
        copy_test("DEFINE: %{run} = ttlit run", "RUN: %{run} \\", 'RUN:   "%s" --seed ${1 + 1}'),
    ),
    "only_compiled": ("PASS", f"// {RUN} --device none\n" + copy_kernel()),
    "crlf": ("PASS", "\ufeff" + copy_test(RUN).replace("// RUN", "//RUN").replace("\n", "\r\n")),
}
SWEEP = copy_test(
    "RUN: ttlit run %s --save %t && ttlit run %s --compare %t",
    "TARGETS: sm_90, sm_100",
    "PARAM: N = 64, 5",
    "WHEN: SHORT = N < 64",
    "XFAIL: SHORT && sm_90",
    "UNSUPPORTED: SHORT && sm_100",
    n="N",
)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    files = {name: text for name, (_, text) in VERDICTS.items()} | {"deep/sweep": SWEEP}
    return make_suite(tmp_path_factory.mktemp("lit") / "a user's suite", files)


@pytest.fixture(scope="module")
def whole_run(suite):
    return lit(suite, "--xunit-xml-output", "junit.xml", "--time-tests", "--param", "target=sm_90")


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(whole_run, name):
    (test,) = [test for full, test in whole_run.tests.items() if full.startswith(f"{name}.ttir")]
    assert test["code"] == VERDICTS[name][0], test["output"]


def test_the_run_ends_by_saying_where_variants_ran(whole_run):
    summary = whole_run.stdout.strip().split("\n")[-1]
    assert summary == "ttlit: 0 variants ran on the GPU, 18 in the emulator, 3 were only compiled"
    assert whole_run.returncode == 1


def test_reports_and_metrics(whole_run, suite):
    metrics = whole_run.tests["passes.ttir[sm_90]"]["metrics"]
    assert set(metrics) == {"device", "compile_seconds", "run_seconds", "registers", "spills", "shared_bytes"}
    names = [case.get("name") for case in ElementTree.parse(suite / "junit.xml").iter("testcase")]
    assert len(names) == len(set(names)) == len(whole_run.tests)
    assert "Slowest Tests" in whole_run.stdout


def test_the_echoed_line_reproduces_in_a_plain_shell(whole_run):
    line = whole_run.tests["pipe.ttir[sm_90]"]["output"].split("# RUN: at line 6\n")[1].split("\n")[0]
    assert line.startswith("ttlit run --target sm_90 --device emu ")
    assert subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd="/", check=False).returncode == 0


def test_filter_failed_reruns_only_failed_variants(whole_run, suite):
    again = lit(suite, "--filter-failed", "--filter", "pipe", "--param", "filecheck=python")
    failed = {name for name, code in whole_run.codes.items() if code == "FAIL" and "pipe" in name}
    assert {name for name, code in again.codes.items() if code != "EXCLUDED"} == failed
    assert {again.codes[name] for name in failed} == {"FAIL"}


def test_a_path_runs_that_file_s_variants(suite):
    assert lit(suite, path="deep/sweep.ttir").codes == {
        "deep/sweep.ttir[sm_90,N=64]": "PASS",
        "deep/sweep.ttir[sm_90,N=5]": "XFAIL",
        "deep/sweep.ttir[sm_100,N=64]": "PASS",
        "deep/sweep.ttir[sm_100,N=5]": "UNSUPPORTED",
    }
    assert len(list((suite / "deep" / "Output").glob("*.tmp"))) == 3  # %t is per variant


def test_the_python_filecheck_and_cold_processes_serve_pipes_too(suite):
    done = lit(suite, "--param", "filecheck=python", "--param", "warm=off", path="pipe.ttir")
    assert done.codes == {"pipe.ttir[sm_90]": "PASS"}


def test_shards_cover_each_variant_exactly_once(tmp_path):
    files = {f"{folder}/t": copy_test(RUN, "PARAM: A = 1, 2, 3, 4") for folder in "abc"}
    seen = []
    for shard in (1, 2, 3):
        # Each machine has a history of its own, which must not decide its share.
        suite = make_suite(tmp_path / f"machine{shard}", files)
        (suite / ".lit_test_times.txt").write_text(f"9.0 {'abc'[shard - 1]}/t.ttir[sm_90,A=2]\n")
        flags = ("--no-execute", "--num-shards=3", f"--run-shard={shard}", "--param", "target=sm_90")
        seen += [name for name, code in lit(suite, *flags).codes.items() if code != "EXCLUDED"]
    assert len(seen) == len(set(seen)) == 12


def test_tests_use_the_workers_that_lit_started(tmp_path):
    listing = "RUN: sh -c 'ls $TTLIT_SESSION' | grep -c -E '(runner|compiler).*socket' | grep -x 2"
    done = lit(make_suite(tmp_path, {"t": copy_test(RUN, listing)}))
    assert set(done.codes.values()) == {"PASS"}, done.stdout


def test_a_worker_serves_one_job_after_another():
    pids = set()
    for _ in range(20):
        runner_service().start()
        time.sleep(0.01)
        pids.add(in_worker("os:getpid"))
    assert len(pids) == 1


def test_a_misspelt_param_is_refused(tmp_path):
    done = subprocess.run(
        ["lit", "--param", "devise=emu", make_suite(tmp_path, {})], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "did you mean `device`" in done.stderr


def processes_of(folder):
    """Every live process that inherited this TMPDIR."""
    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get("TMPDIR", "").startswith(str(folder)) and process.status() != "zombie":
                found.append(process)
        except psutil.Error:
            pass
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


# Kills the worker that serves a `ttlit run`, which is then blocked in opening its file, a FIFO.
KILLER = """\
import os, subprocess, sys, time, psutil
os.mkfifo(sys.argv[1])
client = subprocess.Popen(["ttlit", "run", sys.argv[1]])
with open(sys.argv[1], "w"):
    while client.poll() is None:
        for process in psutil.process_iter():
            try:
                ours = process.environ().get("TTLIT_SESSION") == os.environ["TTLIT_SESSION"]
                if ours and process.pid != os.getpid():
                    folder = f"/proc/{process.pid}/fd"
                    if any(os.readlink(f"{folder}/{n}") == sys.argv[1] for n in os.listdir(folder)):
                        process.kill()
            except (psutil.Error, OSError):
                pass
        time.sleep(0.05)
"""


@pytest.mark.parametrize("device", ["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_faults_fail_only_their_own_test(tmp_path, device):
    pipeline = editable_triton(tmp_path / "build")
    break_stage(
        pipeline, "make_ptx", "os.environ.get('DIE') and os.kill(os.getpid(), int(os.environ['DIE']))"
    )
    (tmp_path / "killer.py").write_text(KILLER)
    thrice, many = "PARAM: A = 1, 2, 3", f"PARAM: A = {', '.join(map(str, range(200)))}"
    files = {
        "good": copy_test(RUN, many, x="randn(64) + A"),
        "crash": crash_test(f"{RUN} --device none", thrice),
        "abort": copy_test("RUN: env DIE=${A} ttlit run %s", "PARAM: A = 6, 9").replace("@copy", "@dies"),
        "endless": f"// {RUN} --timeout 1\n{ENDLESS_PASS}",
        "hang": f"// {RUN} --timeout 4\n// {thrice}\n{SPIN}",
        "address": copy_test(RUN, thrice, shift="2**40 * A"),
        "killed": f"// RUN: python {tmp_path}/killer.py %t.ttir\n// {thrice}\n{copy_kernel()}",
    }
    suite = make_suite(tmp_path / "suite", files)
    done = lit(suite, "--order=random", "--param", f"triton={tmp_path / 'build'}", device=device)
    wanted = {
        "good": ("PASS", "passed"),
        "crash": ("FAIL", ": crash: "),
        "abort": ("FAIL", ": crash: .*killed by signal SIGABRT"),
        "endless": ("FAIL", ": timeout: "),
        "hang": ("FAIL", ": (timeout|deadlock): "),
        "address": ("FAIL", ": out of bounds: "),
        "killed": ("UNRESOLVED", "worker that ran this command died"),
    }
    assert len(done.tests) == 215
    for name, test in done.tests.items():
        code, words = wanted[name.split(".")[0]]
        if name.startswith("abort") and "A=9" in name:  # as when memory runs out
            code, words = "UNRESOLVED", "stopped from outside, by SIGKILL"
        assert test["code"] == code, test["output"]
        assert re.search(words, test["output"]), test["output"]


@pytest.mark.parametrize(
    ("command", "stop"), [("lit", signal.SIGINT), ("lit", signal.SIGKILL), ("ttlit", signal.SIGINT)]
)
def test_a_stopped_run_leaves_nothing_behind(tmp_path, command, stop):
    suite = make_suite(tmp_path / "suite", {"slow": f"// {RUN}\n// PARAM: A = 1, 2, 3, 4\n{ENDLESS_PASS}"})
    temporary = tmp_path / ("long" * 30)
    temporary.mkdir()
    arguments = ["lit", "-j2", suite] if command == "lit" else ["ttlit", "run", "-j2", suite / "slow.ttir"]
    environment = {**os.environ, "TMPDIR": str(temporary)}
    run = subprocess.Popen(
        arguments,
        env=environment,
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    wait_until(
        lambda: list(temporary.glob("ttlit-*/runner-*.ready")) and list(temporary.rglob("kernel.ttir"))
    )
    assert {path.stat().st_mode & 0o777 for path in temporary.glob("ttlit-*")} == {0o700}
    (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)  # Ctrl-C reaches the whole group
    run.wait(60)
    wait_until(lambda: not processes_of(temporary))
    assert not list(temporary.glob("ttlit-*"))
    assert command == "lit" or "Traceback" not in run.stderr.read()


def test_a_variable_that_one_test_sets_reaches_no_other(ttlit, tmp_path):
    path = write(tmp_path, copy_test())

    def dumps(**variables):
        return "IR Dump" in ttlit("run", path, "--device", "none", env=variables).stderr

    assert [dumps(), dumps(MLIR_ENABLE_DUMP="1", TRITON_ALWAYS_COMPILE="1"), dumps()] == [False, True, False]
