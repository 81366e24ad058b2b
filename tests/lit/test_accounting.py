"""Under lit, a variant passes only if all of its file was tested, and no tool broke on the way."""

import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from samples import copy_test, crash_test, write
from suites import PIPE, RUN, lit, make_suite

NEVER = "CHECK: never.there"
NOT_PIPE = PIPE.replace("FileCheck", "not FileCheck")
# The code, words of the output, and the file.
VERDICTS = {
    "semicolon": ("FAIL", "the rest of its line hid", copy_test(f"{RUN} ; echo done", n=3)),
    "or_true": ("FAIL", "the rest of its line hid", copy_test(f"{RUN} || true", n=3)),
    "inner_shell": ("FAIL", "around it hid", copy_test("RUN: sh -c 'ttlit run %s; true'", n=3)),
    "inner_shell_looks": ("PASS", "", copy_test("RUN: sh -c 'ttlit run %s; test $? = 1'", n=3)),
    "semicolon_after_filecheck": ("FAIL", "`FileCheck` on line 6 failed", copy_test(f"{PIPE} ; true", NEVER)),
    "semicolon_after_not": ("FAIL", "did not fail", copy_test("RUN: not ttlit run %s ; true")),
    "semicolon_after_a_pass": ("PASS", "", copy_test(f"{RUN} ; echo done")),
    "either_filecheck": (
        "PASS",
        "",
        copy_test(
            f"{RUN} --emit ptx > %t",
            "RUN: FileCheck %s < %t || FileCheck %s --check-prefix=OTHER < %t",
            NEVER,
            "OTHER: st.global",
        ),
    ),
    "skipped_filecheck": ("UNRESOLVED", "never ran", copy_test(f"{RUN} || FileCheck %s < %s", NEVER)),
    "not_filecheck": ("PASS", "", copy_test(NOT_PIPE, NEVER)),
    "not_bad_regex": ("UNRESOLVED", "", copy_test(NOT_PIPE, "CHECK: st.global{{(}}")),
    "xfail_bad_regex": ("UNRESOLVED", "", copy_test(PIPE, "XFAIL: *", "CHECK: st.global{{(}}", n=3)),
    "vacuous_not": ("UNRESOLVED", "", copy_test(PIPE, r"CHECK-NOT: st.global.b{{\d+}}")),
    "xfail_starves_filecheck": ("XFAIL", "", crash_test(PIPE, "XFAIL: *", "CHECK: ret")),
    "not_missing_check_file": ("UNRESOLVED", "status 2", copy_test(f"{RUN} | not FileCheck %S/absent")),
    "xfail_no_such_tool": ("UNRESOLVED", "could not be found", copy_test(RUN, "RUN: absent", "XFAIL: *")),
    "not_no_such_tool": ("UNRESOLVED", "could not find", copy_test(RUN, "RUN: not sh -c absent")),
    "not_grep_of_no_file": ("UNRESOLVED", "could not do", copy_test(RUN, "RUN: not grep wgmma %t.absent")),
    "retried": (
        "FLAKYPASS",
        "",
        copy_test(
            "ALLOW_RETRIES: 1",
            "RUN: sh -c 'test -e %t && echo 64 || echo 3' > %t.n",
            "RUN: touch %t",
            f"{RUN} -D N=%{{readfile:%t.n}}",
            n="N",
        ).replace("// INPUT: x", "// LET: N = 1\n// INPUT: x"),
    ),
    "xfail_killed_tool": ("UNRESOLVED", "killed", copy_test(RUN, "RUN: sh -c 'kill -9 $$'", "XFAIL: *")),
    "idle_prefix": ("UNRESOLVED", "`BLACKWELL:`", copy_test(PIPE, "CHECK: ret", "BLACKWELL: tcgen05")),
    "if_typo": ("UNRESOLVED", "`sm_90`", copy_test(RUN, f"RUN: %if sm90 %{{ {PIPE[5:]} %}}", NEVER)),
    "if_of_no_variant": (
        "UNRESOLVED",
        "never runs",
        copy_test(RUN, f"RUN: %if sm_100 %{{ {PIPE[5:]} %}}", NEVER, "TARGETS: sm_90"),
    ),
    "if_of_another_machine": (
        "PASS",
        "line 7 is not applicable",
        copy_test(RUN, f"RUN: %if cuda %{{ {PIPE[5:]} %}}", NEVER),
    ),
    "prefix_of_no_variant": (
        "UNRESOLVED",
        "`NARROW:`",
        copy_test(PIPE + " --check-prefix=${P}", 'LET: P = "WIDE"', "WIDE: ret", "NARROW: never.there"),
    ),
    "filecheck_by_another_path": (
        "FAIL",
        "",
        copy_test(PIPE[:-2] + "%S/filecheck_by_another_path.ttir", 'LET: OP = "ret"', "CHECK-NOT: ${OP}"),
    ),
    "filecheck_on_a_copy": (
        "UNRESOLVED",
        "as written",
        copy_test("RUN: cp %s %t", PIPE[:-2] + "%t", 'LET: OP = "ret"', "CHECK-NOT: ${OP}"),
    ),
    "filecheck_on_another_file": ("UNRESOLVED", "never runs", copy_test(PIPE[:-2] + "%S/lit.cfg.py", NEVER)),
    "let_rules_out_a_check": (
        "UNRESOLVED",
        "rule it out",
        copy_test(f"{RUN} -D N=1", "LET: N = 2", "WHEN: TWO = N == 2", "PTX-TWO: never.there"),
    ),
    "carriage_returns": ("UNRESOLVED", "carriage return", copy_test(RUN, "RUN: false").replace("\n", "\r")),
    "xfail_of_the_lowering": ("PASS", "", copy_test(f"{RUN} --device ir", "XFAIL: *", "FAILS-WITH: race")),
    "own_ir_condition": ("XFAIL", "", copy_test(RUN, "WHEN: ir = True", "XFAIL: ir", n=3)),
}
SEVERAL = {
    "own_target": copy_test(f"{RUN} --target sm_90", "TARGETS: sm_90, sm_100"),
    "own_define": copy_test(f"{RUN} -D N=64", "PARAM: N = 3, 64", n="N"),
    "values": copy_test(RUN + " && echo ${S}", 'PARAM: S = "a;touch made", "%s > made", "$(touch made)"'),
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    files = {name: text for name, (_, _, text) in VERDICTS.items()} | SEVERAL
    folder = make_suite(tmp_path_factory.mktemp("accounting"), files)
    done = lit(folder)
    done.folder = folder
    return done


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(ran, name):
    (test,) = (test for key, test in ran.tests.items() if key.split(".ttir")[0] == name)
    code, words, _ = VERDICTS[name]
    assert test["code"] == code, test["output"]
    assert words in test["output"]
    assert "Traceback" not in test["output"]


def test_a_variant_that_the_run_line_never_runs_is_no_pass(ran):
    assert ran.codes["own_target.ttir[sm_90]"] == ran.codes["own_define.ttir[sm_90,N=64]"] == "PASS"
    assert ran.codes["own_target.ttir[sm_100]"] == ran.codes["own_define.ttir[sm_90,N=3]"] == "UNRESOLVED"


def test_a_value_stays_text(ran):
    assert [code for name, code in ran.codes.items() if name.startswith("values")] == ["PASS"] * 3
    assert not (ran.folder / "made").exists()


def test_a_suite_keeps_its_own_tests(tmp_path):
    folder = make_suite(tmp_path, {"ours": copy_test(RUN), "theirs": "// RUN: %own_tool\n"})
    own = "import lit.formats\nconfig.test_format = lit.formats.ShTest()\n"
    own += "config.suffixes = ['.mlir', '.ttir']\nconfig.substitutions.append(('%own_tool', 'true'))\n"
    (folder / "lit.cfg.py").write_text(own + (folder / "lit.cfg.py").read_text())
    write(folder, "// RUN: false\n", "deep/red.mlir")
    assert lit(folder).codes == {"ours.ttir[sm_90]": "PASS", "theirs.ttir": "PASS", "deep/red.mlir": "FAIL"}
    assert lit(folder, path="deep/red.mlir").codes == {"deep/red.mlir": "FAIL"}


def test_a_run_leaves_the_output_folder_of_another(tmp_path):
    folder = make_suite(tmp_path, {"plain": copy_test(RUN), "odd\udcff": copy_test(RUN, n=3)})
    lit(folder, path="plain.ttir")
    assert not (folder / "Output").exists()
    (folder / "Output").mkdir()
    lit(folder, "--xunit-xml-output", "junit.xml")
    assert (folder / "Output").exists()
    names = [case.get("name") for case in ElementTree.parse(folder / "junit.xml").iter("testcase")]
    assert sorted(names) == ["odd\\udcff.ttir[sm_90]", "plain.ttir[sm_90]"]


def driver(folder, source):
    """The environment in which this C code is the CUDA driver."""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "0"}


CARD = """
#include <string.h>
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = 0; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Card"); return 0; }
int cuDeviceGetAttribute(int *value, int code, int device) { *value = code == 76 ? 0 : MAJOR; return 0; }
"""
NO_USABLE_CARD = {
    "`cuInit` gives error 803": "int cuInit(int flags) { return 803; }",
    "no sm_90 GPU here (found: none)": "int cuInit(int flags) { return 100; }",
    "no sm_90 GPU here (found: Card (sm_80))": CARD.replace("MAJOR", "8"),
    "Card (sm_170), is of no target": CARD.replace("MAJOR", "17"),
}


@pytest.mark.parametrize("words", NO_USABLE_CARD)
def test_asking_for_a_gpu_fails_with_no_usable_card(tmp_path, words):
    folder = make_suite(tmp_path, {"plain": copy_test(RUN, "TARGETS: sm_90", "XFAIL: *")})
    done = lit(folder, "--param", "warm=off", device="cuda", env=driver(tmp_path, NO_USABLE_CARD[words]))
    assert done.returncode == 1
    assert list(done.codes.values()) == ["UNRESOLVED"]
    assert re.search(f"^ttlit: .*{re.escape(words)}", done.stdout, re.M)


def test_auto_says_why_it_passed_over_the_gpu(tmp_path):
    path, env = write(tmp_path, copy_test()), driver(tmp_path, "int cuInit(int flags) { return 803; }")
    done = subprocess.run(
        ["ttlit", "run", path], env=os.environ | env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0
    assert "gives error 803; so this runs in the emulator" in done.stderr
