"""Trouble with the machine, Triton's variables and its cache: none may pass, or count as Triton's failure."""

import json
import os
import shutil

import pytest

from samples import break_stage, copy_kernel, copy_test, run_text, write
from tools.evidence.editable import editable_triton
from ttlit.compiler.releases import find_triton, is_release

TOOLS = find_triton().package / "backends" / "nvidia" / "bin"
PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")


@pytest.fixture
def run(tmp_path):
    def run(*lines, text=None, triton=None, **variables):
        given = tuple((name, str(value)) for name, value in variables.items())
        choices = {"device": "none", "keep": True, "triton": triton, "compiler_environment": given}
        return run_text(tmp_path, text or copy_test(*lines), **choices)

    return run


def script(folder, body, name="ptxas"):
    path = write(folder, f'#!/bin/sh\n[ "$1" = --version ] && exec {TOOLS}/ptxas --version\n{body}\n', name)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("variable", "value", "status", "words"),
    [
        ("TRITON_CACHE_DIR", "/dev/null/x", "cannot judge", "set TRITON_CACHE_DIR"),
        ("TRITON_CACHE_MANAGER", "no_such:Manager", "cannot judge", "TRITON_CACHE_MANAGER"),
        ("TRITON_PTXAS_PATH", "/no/such/ptxas", "cannot judge", "unset TRITON_PTXAS_PATH"),
        ("TRITON_PTXAS_BLACKWELL_PATH", __file__, "cannot judge", "Permission denied"),
        ("TRITON_CUOBJDUMP_PATH", shutil.which("true"), "cannot judge", "names no CUDA release"),
        ("TRITON_LIBDEVICE_PATH", "/no/such.bc", "cannot judge", "unset TRITON_LIBDEVICE_PATH"),
        ("PTXAS_OPTIONS", "--no-such-flag", "cannot judge", "check PTXAS_OPTIONS"),
        ("TRITON_ENABLE_EXPERIMENTAL_CONSAN", "1", "cannot judge", "would ignore"),
        ("TRITON_KERNEL_OVERRIDE", "true", "bad test", "unset TRITON_KERNEL_OVERRIDE"),
        ("TRITON_OVERRIDE_ARCH", "sm80", "bad test", "use --target"),
        ("TRITON_ENABLE_ASAN", "1", "bad test", "needs an AMD card"),
        ("TRITON_INSTRUMENTATION_MODE", "consna", "bad test", "did you mean `consan`"),
    ],
)
def test_a_variable_that_cannot_be_honoured_is_named(run, variable, value, status, words):
    result = run("SASS: EXIT", **{variable: value})
    assert result.status == status
    assert words in result.render()
    assert "Traceback" not in result.render()


def test_a_stage_is_checked_though_the_cache_keeps_only_binaries(run):
    given = {"TRITON_STORE_BINARY_ONLY": 1, "TRITON_OVERRIDE_ARCH": "sm90"}
    assert run("TTGIR: #ttg.blocked", "PTX: st.global", **given).status == "compiled"
    assert run("PTX-NEVER: st.global", **given).kinds == ["check failed"]


def test_what_stops_ptxas_decides_who_is_to_blame(run, tmp_path):
    ptxas = script(tmp_path, f". {tmp_path}/ending")
    for ending, status in {
        "kill -KILL $$": "cannot judge",
        "exit 127": "cannot judge",
        "echo 'ptxas fatal   : Memory allocation failure' >&2; exit 255": "cannot judge",
        "kill -SEGV $$": "failed",
    }.items():
        write(tmp_path, ending, "ending")
        assert run(**dict.fromkeys(PTXAS_VARIABLES, ptxas)).status == status, ending


def test_what_stops_the_compiler_decides_who_is_to_blame(run, tmp_path):
    ending = tmp_path / "ending.py"
    break_stage(editable_triton(tmp_path / "build"), "make_ttgir", f"exec(open('{ending}').read())")
    for statement, status in {
        "os.kill(os.getpid(), signal.SIGKILL)": "cannot judge",
        "bytes(2**62)": "cannot judge",
        "open('/dev/full', 'wb', 0).write(b'x')": "cannot judge",
        "os.write(2, b'LLVM ERROR: out of memory\\n'); os.abort()": "cannot judge",
        "os.write(2, b'  tt.assert %c, \"out of memory\"\\n'); os.abort()": "failed",
    }.items():
        ending.write_text(statement)
        result = run(text='// EXPECT-ERROR: "e"' + copy_kernel(), triton=str(tmp_path / "build"))
        assert result.status == status, statement


def test_a_damaged_entry_of_the_cache_is_compiled_again(run, tmp_path):
    def compiled():
        result = run("PTX-NEVER: st.global", TRITON_CACHE_DIR=tmp_path / "cache")
        assert result.kinds == ["check failed"]
        return result.kernel

    def with_more_warps(data):
        return json.dumps(json.loads(data) | {"num_warps": 8}).encode()

    first = compiled()
    for name, damage in [
        ("@copy.ptx", lambda data: b""),
        ("@copy.ptx", lambda data: data[: data.index(b"st.global")]),
        ("@copy.ptx", lambda data: data.replace(b"st.global", b"\xff" * 9)),
        ("@copy.cubin", lambda data: data[:100]),
        ("@copy.json", lambda data: data[:100]),
        ("@copy.json", with_more_warps),
        ("__grp__@copy.json", lambda data: b"[]"),
        ("@copy.llir", None),
    ]:
        assert compiled().cached
        (path,) = (tmp_path / "cache").glob(f"*/{name}")
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        again = compiled()
        assert (again.cached, again.stages, again.num_warps) == (False, first.stages, 4), name


SHARED = """\
#row = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!tile = !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @staged(%x: !tt.ptr<f32>) {
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>, #row>
    %tile = ttg.local_alloc : () -> !tile
    %copy = ttg.async_copy_global_to_local %xs, %tile : tensor<128x!tt.ptr<f32>, #row> -> !tile
    %value = ttg.local_load %tile : !tile -> tensor<128xf32, #row>
    tt.store %xs, %value : tensor<128x!tt.ptr<f32>, #row>
    tt.return
  }
}
"""


@pytest.mark.releases
@pytest.mark.parametrize("release", ["3.6.0", "3.9.0"])
def test_either_way_to_ask_for_a_sanitizer_works_on_each_release(tmp_path, release):
    def checks_itself(header="", **variables):
        choices = {"triton": release, "compiler_environment": tuple(variables.items())}
        result = run_text(tmp_path, header + SHARED, "test.ttgir", device="none", emit="ptx", **choices)
        return "__assertfail" in result.emitted

    assert checks_itself('// OPTIONS: instrumentation_mode="consan"\n')
    assert not checks_itself()
    assert checks_itself(TRITON_INSTRUMENTATION_MODE="consan")


@pytest.mark.parametrize("mode", ["Consan", "consan,fsan", "gsan"])
def test_a_sanitizer_that_would_not_run_is_refused_on_its_line(run, mode):
    (finding,) = run(f'OPTIONS: instrumentation_mode="{mode}"').findings
    assert (finding.status, finding.line) == ("bad test", 6)


def test_a_patched_build_and_a_chosen_ptxas_are_named(run, tmp_path):
    release = run().kernel.toolchain
    assert str(release) == release.version
    assert release.ptxas.startswith(str(TOOLS))
    editable_triton(tmp_path / "build")
    ptxas = script(tmp_path, f'exec {TOOLS}/ptxas "$@"')
    patched = run(triton=str(tmp_path / "build"), **dict.fromkeys(PTXAS_VARIABLES, ptxas)).kernel.toolchain
    assert f"(in {tmp_path}/build/triton) with ptxas {patched.ptxas_version} ({ptxas})" in str(patched)
    assert f"V{patched.ptxas_version}\n" in os.popen(f"{ptxas} --version").read()


@pytest.mark.releases
def test_a_ptxas_that_this_target_does_not_use_gets_a_note(run):
    result = run(triton="3.9.0", TRITON_PTXAS_PATH=shutil.which("ptxas", path=TOOLS))
    assert "does not use TRITON_PTXAS_PATH for sm_90" in result.render()


def test_a_wheel_that_was_edited_in_place_is_no_release(tmp_path):
    source = write(tmp_path, "x = 1\n", "triton/compiler.py")
    record = write(tmp_path, "triton/compiler.py,sha256=0,6\n", "triton-3.9.0.dist-info/RECORD")
    assert is_release(source.parent, "3.9.0")
    source.write_text("x = 12\n")
    assert not is_release(source.parent, "3.9.0")
    source.write_text("x = 2\n")
    os.utime(record, (0, 0))
    assert not is_release(source.parent, "3.9.0")
