import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from planted import FLIP
from suites import lit, make_suite

WRONG = FLIP.replace("x ^ 5", "x ^ 6")
FILES = {
    "green": FLIP + "// PARAM: N = 1, 2\n",
    "red": WRONG,
    "known": WRONG + "// XFAIL: *\n// FAILS-WITH: mismatch\n",
    "other_kind": WRONG + "// XFAIL: *\n// FAILS-WITH: crash\n",
    "fixed": FLIP + "// XFAIL: *\n",
    "elsewhere": FLIP + "// REQUIRES: sm_100\n",
    "misspelt": FLIP + "// EXPCT: y == x\n",
    "piped": FLIP + "// RUN: ttlit run %s --emit ptx | FileCheck %s\n// CHECK: absent\n",
}
OUTCOMES = {"PASS": "passed", "XFAIL": "pytest.xfail", "UNSUPPORTED": "pytest.skip"}


def run_pytest(folder, *flags):
    report = folder / "junit.xml"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--junitxml={report}", *flags],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    done.outcomes = {}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        ending = next((each for each in case if each.tag in ("failure", "error", "skipped")), None)
        outcome = "passed" if ending is None else ending.get("type") or ending.tag
        done.outcomes[f"{case.get('classname')}[{case.get('name')}]".replace("[header]", "")] = outcome
    return done


@pytest.fixture
def suite(tmp_path):
    folder = make_suite(tmp_path / "suite", FILES)
    (folder / "Inputs").mkdir()
    (folder / "Inputs" / "data.ttir").write_text("not a test")
    return folder


def test_the_verdicts_are_lits(suite):
    wanted = {name: OUTCOMES.get(code, "failure") for name, code in lit(suite).codes.items()}
    assert set(wanted.values()) == {*OUTCOMES.values(), "failure"}
    done = run_pytest(suite, "--ttlit", ".", "--ttlit-param", "device=emu", "-n", "2")
    assert done.outcomes == wanted, done.stdout
    assert done.returncode == 1
    assert "red.ttir:5: mismatch" in done.stdout
    assert re.search(r"^ttlit: 0 variants ran on the GPU, [1-9]\d* in the emulator", done.stdout, re.M)


def test_variants_are_chosen_by_keyword_with_no_lit_config(suite):
    (suite / "lit.cfg.py").unlink()
    done = run_pytest(suite, "--ttlit", "-k", "green and N:2")
    assert (done.returncode, done.outcomes) == (0, {"green.ttir[sm_90,N=2]": "passed"})


def test_without_the_flag_nothing_is_collected_or_imported(suite):
    (suite / "test_own.py").write_text("import sys\ndef test():\n    assert 'ttlit.lit' not in sys.modules\n")
    assert run_pytest(suite).outcomes == {"test_own[test]": "passed"}


def test_a_wrong_parameter_is_refused(suite):
    done = run_pytest(suite, "--ttlit", "--ttlit-param", "device=tpu")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "tpu" in done.stderr
