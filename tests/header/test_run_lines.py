"""The one reader of RUN lines, and the tools that must see in them what lit does."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit import ShUtil
from samples import copy_test, write
from ttlit.base.errors import BadTest
from ttlit.header.model import Directive
from ttlit.header.run_lines import filecheck_prefixes, possible_commands, read_commands
from ttlit.running import flags
from ttlit.triage.subject import load_subject

PATH = Path("/a folder/test.ttir")


def directives(*lines):
    return [Directive(*line.split(": ", 1), number, number) for number, line in enumerate(lines, 1)]


def test_a_line_is_read_as_lit_s_shell_reads_it():
    lines = directives(
        "DEFINE: %{seed} = --seed 7", "RUN: not env A=1 ttlit  run %s \\", "RUN: %{seed} 2>&1 | wc"
    )
    run, count = read_commands(lines, PATH, ())
    assert (run.line, run.is_negated, run.variables) == (2, True, {"A": "1"})
    assert run.ttlit("run") == (str(PATH), "--seed", "7")
    assert f"{run} {count}" == "not env A=1 ttlit run '/a folder/test.ttir' --seed 7 2>&1 | wc"


def test_each_branch_of_an_if_is_possible():
    lines = directives("RUN: a | FileCheck %s --check-prefix=%if sm_90 %{HOPPER%} %else %{OTHER%}")
    assert filecheck_prefixes(possible_commands(lines, PATH)) == {"HOPPER", "OTHER"}
    assert filecheck_prefixes(read_commands(lines, PATH, {"sm_90"})) == {"HOPPER"}


@pytest.mark.parametrize(
    "line", ["RUN: a |", "RUN: a \\", "RUN: %if x %{ a", "DEFINE: x = 1", "RUN: a > > b"]
)
def test_a_line_that_lit_cannot_read_is_named(line):
    with pytest.raises(BadTest) as refusal:
        read_commands(directives("RUN: true", line), PATH, ())
    assert refusal.value.line == 2


@given(st.lists(st.text("ab;|&<>'\"\\%s*?$#{}", min_size=1), min_size=1, max_size=4))
def test_a_value_stays_text_and_its_spaces_part_words(words):
    (command,) = read_commands(directives("RUN: echo ${S}"), PATH, (), lambda *_: " ".join(words))
    assert shlex.split(str(command)) == ["echo", *words]
    assert ShUtil.ShParser(str(command)).parse().commands[0].args == ["echo", *words]


@pytest.mark.parametrize(
    ("lines", "is_seeded"),
    [
        (["DEFINE: %{flags} = --seed 7", "RUN: ttlit run %s %{flags}"], True),
        (["RUN: ttlit  run %s --seed 7"], True),
        (["RUN: ttlit run %s --seed ${3 + 4}"], True),
        (["RUN: ttlit run %s %if sm_90 %{ --seed 7 %}"], True),
        (["RUN: ttlit run %s --seed 7", "RUN: ttlit run %S/other.ttir --seed 8"], True),
        (["RUN: ttlit run %S/Inputs/test.ttir --seed 7"], False),
    ],
)
def test_bisect_and_reduce_take_the_flags_of_the_file_s_own_run(tmp_path, lines, is_seeded):
    parser = flags.Parser()
    flags.add_run_flags(parser)
    arguments = parser.parse_args([])
    arguments.file = write(tmp_path, copy_test("TARGETS: sm_90", *lines))
    assert load_subject(arguments).options.seed == (7 if is_seeded else 0)


def test_the_report_of_a_bisection_has_the_defined_flags(ttlit, tmp_path):
    lines = ("TARGETS: sm_90", "DEFINE: %{flags} = --seed 7 --device emu", "RUN: ttlit  run %s %{flags}")
    done = ttlit("bisect", "passes", write(tmp_path, copy_test(*lines, n=3)))
    assert "--seed 7" in done.stdout


def test_a_flag_that_is_not_taken_is_named(ttlit, tmp_path):
    path = write(tmp_path, copy_test("LET: N = 64", "RUN: ttlit run %s --device none -D N=3"))
    assert "-D N of the RUN line on line 7" in ttlit("bisect", "passes", path).stderr
