import shlex

import pytest

from planted import FLIP, WRONG_XOR, plant
from ttlit.base.errors import BadTest
from ttlit.triage.tritons import expand


def verdicts(done):
    return {row["triton"]: row["verdict"] for row in done.facts["results"]}


def changes(done):
    return [(change["change"], change["from"], change["to"]) for change in done.facts["changes"]]


def test_a_bug_that_comes_and_goes(bisect, ttlit, regressions, tmp_path):
    done = bisect("releases", regressions / "flatten_assume.ttir", "3.9.0", "--device", "emu", "3.5.1..3.6.0")
    assert done.returncode == 0
    assert verdicts(done) == {"3.5.1": "good", "3.6.0": "bad", "3.9.0": "good"}
    assert changes(done) == [("broke", "3.5.1", "3.6.0"), ("fixed", "3.6.0", "3.9.0")]

    # 3.6.0 lost the test of whether the inner loop is empty.
    assert done.facts["first_difference"] == "TTGIR"
    removed = [line for line in (tmp_path / done.facts["diff"]).read_text().split("\n") if line[:1] == "-"]
    assert any("arith.cmpi eq" in line for line in removed)
    assert not any("tt.make_range" in line for line in removed)

    rerun = next(line for line in done.stdout.split("\n") if line.startswith("ttlit run"))
    assert ttlit(*shlex.split(rerun)[1:]).returncode == 1


def test_a_crash_that_changes_is_shown_as_different(bisect, regressions):
    done = bisect("releases", regressions / "ws_pointer_dot.ttir", "3.5.1..3.7.1", "--device", "none")
    assert [(row["verdict"], row["failure"]) for row in done.facts["results"]] == [
        ("bad", "A"),
        ("bad", "A"),
        ("bad", "B"),
    ]
    assert changes(done) == [("changed", "3.6.0", "3.7.1")]


def test_a_crash_is_compared_as_far_as_it_gets(bisect, regressions):
    done = bisect("releases", regressions / "scan_times_dot.ttir", "3.6.0", "3.7.1", "--device", "none")
    assert changes(done) == [("fixed", "3.6.0", "3.7.1")]
    # The fix was in the lowering itself.
    assert "only names differ, up to and including the input of convert-triton-gpu-to-llvm" in done.stdout
    assert "compiles; not launched" in done.stdout


def test_what_a_release_cannot_parse_is_a_skip(bisect, tmp_path):
    (tmp_path / "new.ttir").write_text(
        "// OPTIONS: num_warps=4\n"
        "tt.func public @k(%p: !tt.ptr<i32>) {\n"
        "  %t = arith.constant dense<1> : tensor<1xi32>\n"
        "  %s = tt.unsplat %t : tensor<1xi32>\n"
        "  tt.store %p, %s : !tt.ptr<i32>\n"
        "  tt.return\n}\n"
    )
    done = bisect("releases", "new.ttir", "3.3.1", "3.6.0")
    assert verdicts(done) == {"3.3.1": "skip", "3.6.0": "good"}
    assert "cannot parse" in done.facts["results"][0]["reason"]
    assert changes(done) == []


def test_folders_keep_their_order_and_what_the_emulator_lacks_is_a_skip(bisect, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP)
    plant(tmp_path / "unknown", "ptx.replace('ret;', 'pmevent 1; ret;')")
    plant(tmp_path / "a|`b", WRONG_XOR)
    done = bisect("releases", "flip.ttir", "3.6.0", "unknown", "a|`b", "--device", "emu")
    assert list(verdicts(done).values()) == ["good", "skip", "bad"]
    assert done.facts["changes"][0]["skipped"] == ["unknown"]
    assert "| `` a\\|`b ``" in done.stdout


def test_a_release_is_bad_if_any_variant_is(bisect, regressions, tmp_path):
    text = (regressions / "flatten_assume.ttir").read_text()
    text = text.replace("INPUT: cols = 0", "PARAM: C = 2, 0\n// INPUT: cols = C")
    (tmp_path / "swept.ttir").write_text(text)
    done = bisect("releases", "swept.ttir", "3.6.0", "--device", "emu")
    assert [(row["verdict"], row["variant"]) for row in done.facts["results"]] == [("bad", "sm_90,C=0")]


def test_a_faulty_test_is_an_error_and_not_a_row_of_skips(bisect, tmp_path):
    (tmp_path / "typo.ttir").write_text(FLIP.replace("arith.xori", "arith.xorr"))
    done = bisect("releases", "typo.ttir", "3.6.0")
    assert done.returncode == 2
    assert "typo.ttir:18: error" in done.stderr


def test_ranges():
    assert expand(["3.4.0..3.6"]) == ["3.4.0", "3.5.1", "3.6.0"]
    assert expand(["3.7.0..3.8.0", "..3.4.0"]) == ["3.3.1", "3.4.0", "3.7.0", "3.7.1", "3.8.0"]
    assert expand(["3.9.0..3.11.1"]) == ["3.9.0", "3.10.0", "3.11.1"]
    assert expand([])[:7] == ["3.3.1", "3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]


@pytest.mark.parametrize(
    ("word", "message"),
    [("3.9.0..3.4.0", "older release first"), ("3.1.0", "oldest release"), ("main", "not a release")],
)
def test_bad_ranges(word, message):
    with pytest.raises(BadTest, match=message):
        expand([word])
