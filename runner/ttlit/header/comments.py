"""Finds the directives among a file's comments, and the comments that were meant to be directives."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.header import run_lines
from ttlit.header.model import STAGES, Directive
from ttlit.ir import scanner

KEYWORDS = (
    *("TARGETS", "PARAM", "SKIP", "WHEN", "OPTIONS", "FRONTEND-PASSES", "LET", "GRID"),
    *("INPUT", "OUTPUT", "SCRATCH", "EXPECT", "EXPECT-ERROR", "FAILS-WITH", "ALLOW"),
)
LIT_KEYWORDS = ("RUN", "XFAIL", "REQUIRES", "UNSUPPORTED", "ALLOW_RETRIES", "DEFINE", "REDEFINE")

_LIT = re.compile(rf"({'|'.join(LIT_KEYWORDS)}):|END\.")
_LABELLED = re.compile(r"([A-Za-z][\w-]*(?:\{\w*\})?)(\s*)([:：]?)(.*)")  # noqa: RUF001
_OTHER_STAGE_NAMES = {"LLVM": "LLIR", "LLVMIR": "LLIR", "TTIR": "TTGIR", "GLIR": "TTGIR", "ASM": "PTX"}
_CHECK_KIND = re.compile(r"-(NEXT|SAME|EMPTY|NOT|DAG|LABEL|NEVER|(COUNT|TOTAL)-\d+)$")
_INSTRUCTION = re.compile(r"[a-z]\w*(\.[\w:]+)+")
_PROSE = ("NOTE", "NOTES", "TODO", "FIXME", "BUG", "COM", "SEE", "WHY", "REQUIRED", "DEFINED", "ALLOC", "SET")


def scan(text: str, path: Path) -> list[Directive]:
    """Every directive in the file, in order. FileCheck's own `CHECK` lines have the keyword as written."""
    lines = text.split("\n")
    directives = list(_lit_directives(lines))
    prefixes = filecheck_prefixes(directives, path)
    taken = {directive.line for directive in directives}
    number = 0
    while number < len(lines):
        line = lines[number]
        number += 1
        start = scanner.comment_start(line) if "//" in line else None
        if start is None or number in taken:
            continue
        found = _LABELLED.fullmatch(line[start:].lstrip("/").strip())
        if not found or not _is_directive(found, prefixes, number):
            continue
        keyword, body, first = found[1], found[4].strip(), number
        if line[:start].strip() and not is_classic_check(keyword, prefixes):
            raise BadTest(
                f"`{keyword}:` follows code, where it is not read; give it a line of its own", first
            )
        while body.endswith("\\") and not is_classic_check(keyword, prefixes):
            following = lines[number].strip() if number < len(lines) else ""
            if not following.startswith("//") or number + 1 in taken:
                raise BadTest("the line ends in `\\`, but no comment line continues it", number)
            number += 1
            more = following.lstrip("/").strip().removeprefix(f"{keyword}:").strip()
            body = f"{body[:-1].rstrip()} {more}".strip()
        directives.append(Directive(keyword, body, first, number))
    return sorted(directives, key=lambda directive: directive.line)


def _lit_directives(lines: list[str]) -> Iterator[Directive]:
    """As lit reads them: anywhere in a line."""
    ended = None
    for number, line in enumerate(lines, 1):
        found = _LIT.search(line)
        if not found:
            continue
        rest, alone = line[found.end() :].strip(), not line[: found.start()].strip(" \t/")
        if ended is not None and found[1]:
            raise BadTest(f"lit stops reading at this `END.`, before `{found[0]}` on line {number}", ended)
        if not found[1] and (rest or not alone):
            raise BadTest("lit takes `END.` for the end of the test, even inside a word; reword it", number)
        if not found[1]:
            ended = number
        elif not alone:
            raise BadTest(
                f"lit reads `{found[0]}` anywhere in a line; start the line with it, or reword", number
            )
        else:
            yield Directive(found[1], rest, number, number)


def filecheck_prefixes(directives: Sequence[Directive], path: Path) -> set[str]:
    """The prefixes that RUN lines give FileCheck. "*" stands for those known only after substitution."""
    if not any(d.keyword in run_lines.KEYWORDS and "filecheck" in d.text.lower() for d in directives):
        return set()
    return run_lines.filecheck_prefixes(run_lines.possible_commands(directives, path))


def is_stage_check(keyword: str) -> bool:
    return re.split(r"[-{]", keyword)[0] in STAGES


def is_classic_check(keyword: str, prefixes: set[str]) -> bool:
    name = keyword.removesuffix("{LITERAL}")
    if name in STAGES or name in KEYWORDS or re.search(r"-(NEVER|TOTAL-\d+)$", name):
        return False
    base = name if name in prefixes else _CHECK_KIND.sub("", name)
    return base not in STAGES and (base in prefixes or ("*" in prefixes and base.startswith("CHECK")))


def _is_directive(found: re.Match[str], prefixes: set[str], line: int) -> bool:
    word, gap, colon, body = found.groups()
    body = body.strip()
    exact = word in KEYWORDS or is_stage_check(word) or is_classic_check(word, prefixes)
    if colon == ":" and not gap and exact:
        return True
    upper = word.upper().replace("_", "-")
    head = re.split(r"[-{]", upper)[0]
    if not colon:
        is_check = head in (*STAGES, "CHECK") and (_CHECK_KIND.search(upper) or _INSTRUCTION.fullmatch(body))
        is_header = word in (*KEYWORDS, *LIT_KEYWORDS) and (_is_code(body) or body.startswith("ttlit "))
        if word.isupper() and body and (is_check or is_header):
            raise BadTest(f"`{word}` needs a colon: write `{word}:`", line)
        return False
    if exact or word in LIT_KEYWORDS:
        raise BadTest(f"write `{word}:`, with a plain colon right after the keyword", line)

    shouted = word.split("-")[0].isupper()
    if shouted and (
        head == "CHECK" or _CHECK_KIND.search(upper) or any(word.startswith(f"{p}-") for p in prefixes)
    ):
        if "*" in prefixes and head != "CHECK":
            return False
        raise BadTest(_idle_check_message(word, prefixes), line)
    if word in _PROSE:
        return False
    known = (*KEYWORDS, *LIT_KEYWORDS, *STAGES, *(["CHECK"] if shouted else []))
    close = difflib.get_close_matches(upper, known, n=1, cutoff=0.75 if len(upper) > 3 else 0.66)
    if shouted and not close:
        close = [name for name in known if sorted(name) == sorted(upper)]
    if head in STAGES:
        close = [upper]
    elif shouted and head in _OTHER_STAGE_NAMES and (upper != head or len(body.split()) < 5):
        close = [_OTHER_STAGE_NAMES[head] + upper[len(head) :]]
    looks_meant = _is_code(body) or body.startswith("ttlit ") or (head in STAGES and word.islower())
    if close and close[0] in ("INPUT", "OUTPUT", "SCRATCH", "LET", "PARAM", "WHEN"):
        looks_meant &= "=" in body  # so that `Input: x[M, N]` stays prose
    if close and (looks_meant or (shouted and (len(upper) > 3 or len(body.split()) < 3))):
        raise BadTest(
            f"unknown directive `{word}:`; did you mean `{close[0]}:`? If it is prose, reword it", line
        )
    return False


def _idle_check_message(word: str, prefixes: set[str]) -> str:
    if not prefixes:
        return (
            f"`{word}:` never runs, because no RUN line calls FileCheck; "
            f"use a stage's prefix ({', '.join(STAGES)}), as in `PTX:`"
        )
    kinds = ("", "-NEXT", "-SAME", "-EMPTY", "-NOT", "-DAG", "-LABEL", "-COUNT-2")
    valid = [prefix + kind for prefix in sorted(prefixes - {"*"}) for kind in kinds]
    close = difflib.get_close_matches(word.upper(), valid, n=1, cutoff=0)
    return f"FileCheck would ignore `{word}:`" + (f"; did you mean `{close[0]}:`?" if close else "")


def _is_code(body: str) -> bool:
    """Whether the text reads as a directive's value rather than as a sentence."""
    try:
        tree = ast.parse(body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(re.match(r"\w+(, *\w+)* *= *\S*[(\[,]|\w+=\S+,", body))
    if (
        len(tree.body) == 1
        and isinstance(tree.body[0], ast.Expr)
        and isinstance(tree.body[0].value, ast.Name)
    ):
        return bool(re.fullmatch(r"on|off|sm_\d+|cuda|emu|mismatch|crash", body))
    return bool(tree.body)
