"""The FileCheck in Python gives the exit status of LLVM's, on seeded random files."""

import os
import random
import subprocess
from collections import Counter

import pytest

from ttlit.compiler.releases import find_triton
from ttlit.verdict import python_filecheck
from ttlit.verdict.check_lines import llvm_binary
from ttlit.verdict.pattern_search import search
from ttlit.verdict.patterns import read_pattern

ROUNDS = int(os.environ.get("FILECHECK_ROUNDS", 400))


@pytest.fixture
def verdict(tmp_path):
    """The status on which both agree, or None where ours says that it cannot do what is asked."""
    binary, file = llvm_binary("llvm", find_triton()), tmp_path / "checks"

    def run(lines, text, flags=()):
        file.write_text("".join(f"{line}\n" for line in lines))
        theirs = subprocess.run(
            [binary, file, *flags], input=text, capture_output=True, text=True, check=False
        )
        status, message = python_filecheck.check([str(file), *flags], text)
        if "only LLVM's" in message:
            return None
        # For this one fault in a pattern, LLVM exits with the status of a mismatch.
        expected = 2 if 'missing closing "]"' in theirs.stderr else theirs.returncode
        assert status == expected, (lines, text, flags, message, theirs.stderr[:300])
        return status

    return run


@pytest.mark.parametrize(
    ("lines", "text", "status"),
    [
        (["CHECK: {{ld|ld.global}}", "CHECK-NOT: global"], "ld.global\n", 0),
        (["CHECK: {{ld|ld.global}}", "CHECK-SAME: global"], "ld.global\n", 1),
        (["CHECK: [[R:%r|%rd]]{{d?}}1", "CHECK: [[R]]2"], "%rd1 %r2\n", 1),
        (["CHECK: a{{(.|[[:space:]])*}}b"], "a" + " c \n" * 200, 1),
        (["CHECK: a", "CHECK-NEXT-NOT: b"], "a\nc\n", 2),
        (["CHECK: a", "CHECK-NOT-DAG: b"], "a\nc\n", 2),
        (["CHECK: a", "CHECK_NEXT: b"], "a\nc\n", 2),
        (["CHECK: a", "CHECK-COUNT-x: b"], "a\nc\n", 2),
        (["CHECK: a", "1CHECK: b", "COM: CHECK: b", "RUNS CHECK: c"], "a\n", 1),
        (["CHECK: r[[#N:]]", "CHECK: r[[#N+1]] [[#%X,N - 1]] [[@LINE]]"], "r11 r12 A 2\n", 0),
    ],
)
def test_known_differences_between_implementations(verdict, lines, text, status):
    assert verdict(lines, text) == status


def test_directives_and_flags(verdict):
    generator, seen = random.Random(0), Counter()
    words = ["ld", "st", "add", "%r1", "%r2", "%r10"]
    patterns = [
        *words,
        *words,
        "ld %r1",
        "{{ld %r}}",
        "{{%r[0-9]}}  st",
        "[[V:%r[0-9]]]",
        "[[V]]",
        "[[$G:l.]]",
    ]
    patterns += [
        "[[$G]]",
        "{{^}}ld",
        "st{{$}}",
        "l{{[^]]*}}d",
        "{{%[[:alpha:]][]1]}}",
        "{{%r|%r1|%r10}}",
        "{{.*}}",
    ]
    patterns += [
        "%r[[#N:]]",
        "%r[[#N]]",
        "%r[[#N+1]]",
        "[[#]]",
        "[[#%x,H:]]",
        "[[#%.2u,H:]]",
        "[[#H]]",
        "[[@LINE]]",
    ]
    patterns += ["[[W:..]] [[W]]", "[[[V:..]]", "{{[[:space:]]+}}", ""]
    suffixes = [
        "",
        "",
        "",
        "-NEXT",
        "-SAME",
        "-NOT",
        "-NOT",
        "-DAG",
        "-DAG",
        "-LABEL",
        "-COUNT-2",
        "-EMPTY",
    ] * 4
    suffixes += [
        "-NEXT-NOT",
        "-NOT-SAME",
        "-COUNT-0",
        "-COUNT",
        "_NOT",
        "-FOO",
        "{LITERAL}",
        "-NOT{LITERAL}",
        " ",
    ]
    switches = ["--enable-var-scope", "--strict-whitespace", "--match-full-lines", "-DV=ld", "--allow-empty"]
    for _ in range(ROUNDS):
        rows = [generator.choices(words, k=generator.randint(0, 3)) for _ in range(generator.randint(1, 6))]
        text = "\n".join(generator.choice([" ", "\t", " \t"]).join(row) for row in rows)
        lines = [
            generator.choice(["", "// "] * 9 + ["COM: ", "X", "-", "RUN "])
            + f"CHECK{suffix}:{'' if suffix == '-EMPTY' else ' ' + generator.choice(patterns)}"
            for suffix in generator.choices(suffixes, k=generator.randint(1, 4))
        ]
        flags = [switch for switch in switches if generator.random() < 0.15]
        seen[verdict(lines, text + generator.choice(["", "\n"]), flags)] += 1
    assert min(seen[0], seen[1], seen[2]) > ROUNDS // 20 > seen[None]


def random_regex(generator, depth=0):
    def atom():
        if depth < 2 and generator.random() < 0.25:
            body = f"({random_regex(generator, depth + 1)})"
        else:
            body = generator.choice(["a", "b", "a", "b", "ab", ".", "[ab]", "[^a]"])
        return body + generator.choice(["", "", "", "?", "*", "+", "{1,2}"])

    branches = range(generator.choice([1, 1, 2, 3]))
    return "|".join("".join(atom() for _ in range(generator.randint(1, 2))) for _ in branches) + "()"


def test_matches_and_variables_have_the_same_extent(verdict):
    """What ours captures is put in the input, where LLVM must find what it captured itself."""
    generator, seen = random.Random(1), Counter()
    for _ in range(ROUNDS // 2):
        text = "".join(generator.choices("aabbc", k=generator.randint(1, 6)))
        first, second = random_regex(generator), random_regex(generator)
        line = f"CHECK: <[[A:{first}]][[B:{second}]]"
        variables = {}
        if search(read_pattern(line[7:]), f"<{text}", variables, 1):
            answer = "={A}={B}=".format(**variables)
            assert verdict([line, "CHECK: =[[A]]=[[B]]="], f"<{text}\n{answer}\n") == 0, (line, text, answer)
            seen[0] += 1
        else:
            seen[verdict([line], f"<{text}\n")] += 1
    assert min(seen[0], seen[1]) > ROUNDS // 20


def test_the_same_regexes_are_valid(verdict):
    generator, seen = random.Random(2), Counter()
    marks = [
        *"aab1()[]^$|*+?{},-.\\",
        "[:alpha:]",
        "[:word:]",
        "{2}",
        "{2,1}",
        "{256}",
        "[a-",
        "[[:<:]]",
        "[a]",
    ]
    for _ in range(ROUNDS):
        body = "".join(generator.choices(marks, k=generator.randint(0, 5)))
        line = generator.choice(["CHECK: {{%s}}", "CHECK: {{%s}}", "CHECK: [[V:%s]]", "CHECK: [[%s]]"]) % body
        seen[verdict([line], "".join(generator.choices("aab1 -]{,\\\n", k=8)))] += 1
    assert min(seen[0], seen[1], seen[2]) > ROUNDS // 20 > seen[None]
