import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planted import FLIP, line_of
from samples import write
from ttlit.header.parse import parse_test
from ttlit.header.splits import splits_of

BODY = FLIP.removeprefix("// RUN: ttlit run %s\n")
BARE = BODY[BODY.index("!ints") :]
WRONG = BODY.replace("x ^ 5", "x ^ 6")


def parted(*parts):
    return "\n// -----\n".join(parts)


@pytest.fixture
def command(ttlit, tmp_path):
    return lambda name, text, *flags: ttlit(name, write(tmp_path, text, "test.mlir"), *flags, cwd=tmp_path)


def test_each_part_is_a_test_with_its_real_lines(command, tmp_path):
    text = parted(FLIP, WRONG, BODY.replace("sm_90", "sm_80, sm_100"))
    done = command("run", text, "--json", "out.json")
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert {result["variant"]: result["status"] for result in results} == {
        "sm_90,split=1": "passed",
        "sm_90,split=2": "failed",
        "sm_80,split=3": "passed",
        "sm_100,split=3": "passed",
    }
    assert f"test.mlir:{line_of(text, 'x ^ 6')}: mismatch" in done.stderr
    assert "--split 2" in results[1]["rerun"]
    assert command("run", text, "--split", "1").returncode == 0
    assert command("run", text, "--split", "4").returncode == 2


def test_a_part_with_no_header_is_refused_unless_it_is_left_to_other_tools(command):
    text = parted(FLIP, BARE)
    done = command("run", text)
    assert done.returncode == 2
    assert (
        f"test.mlir:{line_of(text, '-----') + 1}: error: this part of the file has no header" in done.stderr
    )
    assert command("run", parted(FLIP, "// UNSUPPORTED: true\n" + BARE)).returncode == 0
    assert command("lint", text).returncode == 1


def test_the_other_commands_take_splits(command, ttlit, tmp_path):
    text = parted("// RUN: ttlit run %s\n", BODY, WRONG.replace("@flip", "@second"))
    expanded = command("expand", text, "--split", "2").stdout
    assert "@flip" not in expanded
    assert line_of(expanded, "@second") == line_of(text, "@second")
    assert command("lint", text).returncode == 0
    assert command("respell", text, "--to", "3.9.0").stdout == text

    command("explain", text, "--json", "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["line"] == line_of(text, "x ^ 6")

    right = text.replace("x ^ 6", "x ^ 5")
    assert command("update", right).returncode == 0
    path = tmp_path / "test.mlir"
    assert [part.count("PTX-SM90-TOTAL-1: st.global") for part in path.read_text().split("// -----")] == [
        0,
        1,
        1,
    ]
    assert "up to date" in ttlit("update", path).stderr
    assert ttlit("run", path).returncode == 0


def test_the_stage_of_an_mlir_file_is_read_from_its_ir(command):
    ttgir = command("run", FLIP, "--emit", "ttgir").stdout
    header = FLIP[: FLIP.index("!ints")]
    passes = command("run", header + ttgir, "--list-passes")
    assert passes.returncode == 0
    assert "tritongpu-coalesce" not in passes.stdout


@pytest.mark.parametrize(
    "comment",
    [
        "-----",
        "PASSES: on every release",
        "PASSES: 3.7.1, 3.9.0",
        "PASSES: sm_90, sm_100",
        "Passes: canonicalize",
        "LAUNCH: one program, with four warps",
        "LAUNCH: grid=(4, 2)",
        "Launch: flip(x, y)",
        "AMDGCN: this is not for AMD",
        "WHEN: gfx942 = False",
        "WHEN: ttgir = False",
        "RUN: FileCheck %s --check-prefixes=AMDGCN,PASSES,LAUNCH\n"
        "// AMDGCN: a.b\n// PASSES: cse\n// LAUNCH: flip(",
    ],
)
def test_older_comments_keep_their_meaning(tmp_path, comment):
    text = FLIP.replace("\n!ints", f"// {comment}\n!ints")
    (only,) = splits_of(text)
    file = parse_test(text, tmp_path / "test.ttir", only)
    assert (file.split, file.passes, file.calls, len(file.checks)) == (0, (), (), 1)


@given(
    st.lists(
        st.lists(st.sampled_from(["", "// note", "// RUN: a", "%x = 1"]), max_size=4), min_size=2, max_size=4
    )
)
def test_every_line_keeps_its_number(parts):
    text = parted(*("\n".join([*lines, f"tt.func @k{n}() {{}}"]) for n, lines in enumerate(parts)))
    splits, lines = splits_of(text), text.split("\n")
    assert [split.text.count("tt.func") for split in splits] == [1] * len(parts)
    for split in splits:
        assert all(own in ("", line) for own, line in zip(split.text.split("\n"), lines, strict=True))
        assert split.text.count("RUN:") == parts[0].count("// RUN: a") + (
            parts[split.number - 1].count("// RUN: a") if split.number > 1 else 0
        )
