"""`ttlit respell`, run as a user runs it."""

import pytest

from tools.drift.releases import folder_of

NEW = """\
// Copies a tile. A comment that says !tt.tensordesc<8x8xf32> or ttg.barrier all stays as it is.
//
// RUN: ttlit run %s
// PARAM: T = f16, f32
// LET: N = 128

!tiles = !tt.tensordesc<16x${N // 2}x${T}>  // the block

tt.func public @copy(%from: !tiles, %to: !tiles, %at: !tt.ptr<i32>) {
  %row = tt.load %at {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal>} \
: !tt.ptr<i32>
  %tile = tt.descriptor_load %from[%row, %row]
      : !tt.tensordesc<16x${N // 2}x${T}> -> tensor<16x64x${T}> loc("ttg.barrier all":3:1)
  tt.descriptor_store %to[%row, %row], %tile : !tiles, tensor<16x64x${T}> loc(#store)
  tt.return
}
#store = loc("copy.py":7:4)
"""
OLD = NEW.replace("<16x${N // 2}x${T}>", "<tensor<16x${N // 2}x${T}>>").replace(
    "{cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal>}",
    "cacheModifier = cg",
)


@pytest.fixture
def ttlit_respell(ttlit):
    def run(file, release, *flags):
        return ttlit("respell", file.name, "--to", folder_of(release), *flags, cwd=file.parent)

    return run


def written(tmp_path, text, name="copy.ttir"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def test_prints_the_file_with_its_comments_locations_and_templates(ttlit_respell, tmp_path):
    file = written(tmp_path, NEW)
    done = ttlit_respell(file, "3.6.0")
    assert (done.returncode, done.stdout) == (0, OLD)
    assert done.stderr.splitlines() == [
        "copy.ttir: Triton 3.6.0: respelled: cachePolicy -> cacheModifier and evictionPolicy; "
        "tensordesc<...> -> tensordesc<tensor<...>>"
    ]
    assert file.read_text() == NEW


def test_in_place_keeps_line_ends_odd_bytes_and_the_mode(ttlit_respell, tmp_path):
    def as_bytes(text):
        return b"\xef\xbb\xbf// caf\xe9\r\n" + text.replace("\n", "\r\n").encode()

    file = written(tmp_path, as_bytes(OLD))
    file.chmod(0o640)
    done = ttlit_respell(file, "3.9.0", "--in-place")
    assert (done.returncode, done.stdout) == (0, "")
    assert file.read_bytes() == as_bytes(NEW)
    assert file.stat().st_mode & 0o777 == 0o640
    assert [path.name for path in tmp_path.iterdir()] == ["copy.ttir"]


def test_a_dump_in_the_right_syntax_is_copied(ttlit_respell, tmp_path):
    dump = "// CHECK: for another tool\ntt.func public @empty() {\n  tt.return\n}\n"
    done = ttlit_respell(written(tmp_path, dump, "dump.mlir"), "3.9.0", "-o", "out.mlir")
    assert done.returncode == 0 and "nothing to respell" in done.stderr
    assert (tmp_path / "out.mlir").read_text() == dump


def assert_refused(ttlit_respell, tmp_path, text, line, reason):
    file = written(tmp_path, text)
    done = ttlit_respell(file, "3.6.0", "--in-place")
    assert done.returncode == 2
    assert done.stderr.startswith(f"copy.ttir:{line}:") and reason in done.stderr
    assert file.read_text() == text


def test_a_typo_is_named_and_nothing_is_written(ttlit_respell, tmp_path):
    assert_refused(
        ttlit_respell, tmp_path, NEW.replace("tt.return", "tt.retrun"), 14, "'tt.retrun' is unknown"
    )


def test_a_spelling_inside_a_template_is_refused(ttlit_respell, tmp_path):
    text = NEW.replace("// LET: N = 128", '// PARAM: N, SYNC = (128, "ttg.barrier all")')
    assert_refused(
        ttlit_respell,
        tmp_path,
        text.replace("tt.return", "${SYNC} tt.return"),
        14,
        "depends on the value of a `${...}`",
    )


def test_run_says_what_it_respelled_unless_that_is_turned_off(ttlit, tmp_path):
    flags = ("run", written(tmp_path, OLD), "--device", "none", "-D", "T=f16", "--triton", folder_of("3.9.0"))
    respelled, as_written = ttlit(*flags), ttlit(*flags, "--no-respell")
    assert respelled.returncode == 0
    assert "tensordesc<tensor<...>> -> tensordesc<...>" in respelled.stdout + respelled.stderr
    assert as_written.returncode == 2
    assert "copy.ttir:7:" in as_written.stdout + as_written.stderr
