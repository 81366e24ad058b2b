"""ttlit in a suite that has the shape of Triton's own `test/`."""

import os
import re
import shutil

import pytest

from planted import FLIP
from samples import REPOSITORY
from suites import lit
from ttlit.compiler.releases import find_triton

SITE = """\
config.obj_root = {build!r}
config.llvm_tools_dir = {tools!r}
config.lit_tools_dir = ""
import lit.llvm
lit.llvm.initialize(lit_config, config)
lit_config.load_config(config, {source!r} + "/lit.cfg.py")
"""
CONFIG = """\
import os
import lit.formats
from lit.llvm import llvm_config

config.name = "THEIRS"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".ll"]
config.excludes = ["Inputs", "CMakeLists.txt"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.obj_root, "test")
config.substitutions.append(("%greeting", "hello"))
config.available_features.add("plugins-enabled")
config.environment["PYTHONPATH"] = "/theirs"
llvm_config.with_environment("PATH", config.llvm_tools_dir, append_path=True)
llvm_config.add_tool_substitutions(["triton-opt"], [config.llvm_tools_dir])
"""
# No wheel has triton-opt. This one prints the IR as it is.
TRITON_OPT = '#!/bin/sh\ngrep -v "^ *//" "$1"\n'
BODY = FLIP.removeprefix("// RUN: ttlit run %s\n")
OPT = "// RUN: triton-opt %s -split-input-file | FileCheck %s\n"
THEIRS = {
    "plain.mlir": OPT + "// CHECK: module\nmodule {}\n",
    "red.mlir": OPT + "// CHECK: absent\nmodule {}\n",
    "gated.mlir": OPT + "// REQUIRES: other-machine\n",
    "greets.ll": "; RUN: echo %greeting > %t && grep hello %t\n",
    "variables.ll": '; RUN: printenv > %t\n; RUN: not grep -E "MLIR_|TTLIT" %t\n'
    "; RUN: grep -x PYTHONPATH=/theirs %t\n",
    "Inputs/data.mlir": "module {}\n",
}
OURS = {
    "both.mlir": f"{OPT}// RUN: ttlit run %s\n// CHECK: @flip\n{BODY}// -----\n// CHECK: @second\n"
    + BODY.replace("@flip", "@second"),
    "marked.mlir": f"// RUN: ttlit run %s\n{BODY}// -----\n// XFAIL: plugins-enabled\n"
    + BODY.replace("x ^ 5", "x ^ 6"),
    "piped.mlir": f"// RUN: ttlit run %s --emit ptx | FileCheck %s\n// CHECK: .entry flip\n{BODY}// -----\n"
    + "// CHECK: .entry second\n"
    + BODY.replace("@flip", "@second"),
    "opt_fails.mlir": f"{OPT}// RUN: ttlit run %s\n// CHECK: absent\n{BODY}",
    "headerless.mlir": FLIP + "// -----\ntt.func public @other() { tt.return }\n",
    "has.ttir": FLIP + "// REQUIRES: plugins-enabled && emu\n// RUN: echo %greeting > %t && grep hello %t\n",
    "lacks.ttir": FLIP + "// REQUIRES: other-machine\n",
    "typo.ttir": FLIP + "// REQUIRES: plugin-enabled\n",
}


def lines_in_the_guide():
    guide = (REPOSITORY / "docs/guides/suites.md").read_text()
    return re.search(r"## In Triton's own suite.*?```python\n(.*?)```", guide, re.S)[1]


def make(folder, files, more_config):
    source, build, tools = folder / "source", folder / "build", folder / "build" / "bin"
    for name, text in {"lit.cfg.py": CONFIG + more_config, **files}.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    tools.mkdir(parents=True)
    (tools / "triton-opt").write_text(TRITON_OPT)
    os.chmod(tools / "triton-opt", 0o755)
    shutil.copy(find_triton().package / "FileCheck", tools)
    (build / "test").mkdir()
    site = SITE.format(build=str(build), tools=str(tools), source=str(source))
    (build / "test" / "lit.site.cfg.py").write_text(site)
    return build / "test"


def test_its_own_tests_run_as_before_and_ours_beside_them(tmp_path):
    env = {"MLIR_ENABLE_TIMING": "0"}
    before = lit(make(tmp_path / "before", THEIRS, ""), env=env).codes
    assert sorted(before.values()) == ["FAIL", "PASS", "PASS", "PASS", "UNSUPPORTED"]
    after = lit(make(tmp_path / "after", THEIRS | OURS, lines_in_the_guide()), env=env)
    assert after.codes == before | {
        "both.mlir[sm_90,split=1]": "PASS",
        "both.mlir[sm_90,split=2]": "PASS",
        "marked.mlir[sm_90,split=1]": "PASS",
        "marked.mlir[sm_90,split=2]": "XFAIL",
        "piped.mlir[sm_90,split=1]": "PASS",
        "piped.mlir[sm_90,split=2]": "PASS",
        "opt_fails.mlir[sm_90]": "FAIL",
        "headerless.mlir[sm_90,split=1]": "PASS",
        "headerless.mlir[split=2]": "UNRESOLVED",
        "has.ttir[sm_90]": "PASS",
        "lacks.ttir[sm_90]": "UNSUPPORTED",
        "typo.ttir": "UNRESOLVED",
    }, after.stdout
    assert not list((tmp_path / "after" / "source").rglob("Output"))


def test_a_local_config_brings_ttlit_to_one_folder(tmp_path):
    files = {"numbers/lit.local.cfg": lines_in_the_guide(), "numbers/a.ttir": FLIP, "outside.ttir": FLIP}
    files |= {"numbers/plain.mlir": THEIRS["plain.mlir"], "plain.mlir": THEIRS["plain.mlir"]}
    codes = lit(make(tmp_path, files, "")).codes
    assert codes == dict.fromkeys(("numbers/a.ttir[sm_90]", "numbers/plain.mlir", "plain.mlir"), "PASS")


def test_in_a_suite_of_ours_an_mlir_file_for_other_tools_is_a_shell_test(tmp_path):
    shutil.copy(REPOSITORY / "lit.cfg.py", tmp_path)
    cat = "// RUN: grep -v CHECK %s | FileCheck %s\nmodule {}\n"
    files = {
        "green": cat + "// CHECK: module",
        "red": cat + "// CHECK: absent",
        "data": "module {}",
        "no_run": BODY,
    }
    for name, text in files.items():
        (tmp_path / f"{name}.mlir").write_text(text + "\n")
    assert lit(tmp_path).codes == {
        "green.mlir": "PASS",
        "red.mlir": "FAIL",
        "no_run.mlir[sm_90]": "UNRESOLVED",
    }


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [("a.ttir", [], 2), ("a.ttir", ["--suite-feature", "asserts"], 0), ("a.mlir", [], 0)],
)
def test_outside_lit_a_suites_feature_is_not_judged(ttlit, tmp_path, name, flags, status):
    (tmp_path / name).write_text(FLIP + "// REQUIRES: asserts\n")
    assert ttlit("run", tmp_path / name, *flags).returncode == status
