import codecs
import itertools
import re
import shutil
import subprocess
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from samples import copy_test, crash_test, results, write
from ttlit.authoring import block
from ttlit.authoring.generate import check_lines, mnemonics
from ttlit.base.targets import TARGETS
from ttlit.header.parse import parse_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.host import Host
from ttlit.verdict.check_lines import run_checks

RUN = "RUN: ttlit run %s"
SWEEP = copy_test(
    RUN, "TARGETS: sm_90, sm_100", "PARAM: T = f16, f32", dtype="${T}",
    x="randn(64, dtype=T)", y="empty(64, dtype=T)",
)  # fmt: skip


def statuses(path):
    return {result.status for result in results(path, device="none")}


def test_lines_hold_for_every_variant_and_notice_a_change(command, tmp_path):
    path = write(tmp_path, SWEEP)
    assert command("update", "-j1", path)[0] == 0
    text = path.read_text()
    assert "PTX-SM100-GEN_T_f16-TOTAL-1: ld.global.b16" in text
    assert all(result.status == "compiled" and result.check_lines for result in results(path, device="none"))
    assert "up to date" in command("update", path)[1] and path.read_text() == text
    path.write_text(text.replace("tt.load %from, %live", "tt.load %from, %live {isVolatile = true}"))
    assert statuses(path) == {"failed"}


def test_only_generated_lines_change(command, tmp_path):
    path, own = tmp_path / "test.ttir", "// EXPECT: y[0] == x[0]\r\n"
    before = codecs.BOM_UTF8 + b"// caf\xe9\r\n" + copy_test(RUN).replace("\n", "\r\n").encode()
    path.write_bytes(before)
    assert command("update", path)[0] == 0
    fresh = path.read_bytes()
    assert re.sub(rb"// --- generated.*lines ---\r\n", b"", fresh, flags=re.S) == before != fresh
    assert fresh.count(b"\n") == fresh.count(b"\r\n")

    # No variant runs the first line, which makes the file invalid. The second is a person's.
    stale = f"// PTX-SM100-GEN_X-TOTAL-9: gone\r\n{own}{block.LAST}"
    path.write_bytes(fresh.replace(block.LAST.encode(), stale.encode()))
    assert command("update", path)[0] == 0
    assert path.read_bytes() == fresh.replace(block.FIRST.encode(), (own + block.FIRST).encode())


def test_nothing_is_written_on_a_fault(command, tmp_path):
    faults = [(crash_test(RUN), 1), (copy_test(RUN, block.FIRST[3:]), 2), (crash_test(RUN, "XFAIL: *"), 125)]
    for text, status in faults:
        path = write(tmp_path, text)
        assert command("update", path)[0] == status
        assert path.read_text() == text


def test_an_expected_crash_leaves_the_other_variants(command, tmp_path):
    text = crash_test(RUN, "PARAM: WS = True, False", "WHEN: SPECIAL = WS", "XFAIL: SPECIAL")
    path = write(tmp_path, text.replace("tt.warp_specialize", '${"tt.warp_specialize" if WS else "plain"}'))
    assert command("update", "-j1", path)[0] == 0
    assert re.search(r"TOTAL-\d+: wgmma.mma_async.sync.aligned.m64n128k16", path.read_text())
    assert [result.status for result in results(path, device="none")] == ["failed", "compiled"]


def test_lit_refreshes_only_where_a_generated_line_failed(command, repository, tmp_path):
    shutil.copy(repository / "lit.cfg.py", tmp_path)
    command("update", "-j1", stale := write(tmp_path, SWEEP, "stale.ttir"))
    fresh = stale.read_text()
    stale.write_text(fresh.replace("TOTAL-1", "TOTAL-7"))
    # An update would bring back this file's missing lines, but only a person's line fails.
    other = "// PTX: absent\n" + re.sub(r".*st\.global.*\n", "", fresh)
    write(tmp_path, other, "other.ttir")
    lit = ["lit", "-j2", "-v", "--param", "device=none", "--update-tests", tmp_path]
    done = subprocess.run(lit, capture_output=True, text=True, timeout=900, check=False)
    assert done.stdout.count("generated lines for Triton") == 1, done.stdout + done.stderr
    assert (stale.read_text(), (tmp_path / "other.ttir").read_text()) == (fresh, other)


def test_mnemonics_have_no_operands():
    ptx = """
        ld.param.b64 %rd1, [mma_param_0];
        @%p1 ld.volatile.global.v4.b32 { %r1, %r2, %r3, %r4 }, [ %rd1 + 0 ];
        { .reg .pred p; tcgen05.mma.cta_group::1.kind::f16 [%r9], %rd2; bar.sync 0; }
        cp.async.bulk.commit_group;
    """
    assert mnemonics(ptx) == ["tcgen05.mma.cta_group::1.kind::f16", "bar.sync", "ld.volatile.global.v4.b32"]


# Some are parts of others, which FileCheck counts, and which -DAG lines would compete for.
INSTRUCTIONS = ("mma.sync.a", "mma.sync.a.b", "wgmma.mma_async.c", "ld.global.b32", "ld.global.v2.b32")
HEADER = '// PARAM: A = 1, 2\n// PARAM: B = "x", "y z"\n// PARAM: C = (1, 2), (3, 4)\n'


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(INSTRUCTIONS), max_size=4), min_size=1, max_size=8), st.booleans())
def test_generated_lines_hold_for_any_ptx(programs, shares):
    def cases(text):
        return list_cases(parse_test(text + "module {}", Path("a.ttir")), Host("none"), TARGETS["sm_90"])

    texts = ["".join(f"{name} %r1;\n" for name in p + ["mma.sync.a.b"] * shares) + "ret;\n" for p in programs]
    lines = check_lines(dict(zip(cases(HEADER), itertools.cycle(texts))), taken=())
    assert lines or not shares
    for case, ptx in zip(cases(HEADER + "".join(f"// {line}\n" for line in lines)), itertools.cycle(texts)):
        checks = [check for check in case.file.checks if Scope(case, Host("none")).applies(check)]
        assert not list(run_checks(checks, {"ptx": ptx}.get, None))
