"""Finds the directives among a file's comments."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.header import later_keywords, lookalikes, run_lines
from ttlit.header.keywords import LATER_KEYWORDS, LIT_KEYWORDS, is_classic_check, is_keyword, is_negative
from ttlit.header.model import Directive
from ttlit.ir import scanner

_LIT = re.compile(rf"({'|'.join(LIT_KEYWORDS)}):|END\.")
_DIAGNOSTIC = re.compile(r"expected-(error|warning|remark|note)(-re)?\s*(@\S+\s*)?\{\{")
_WHEN = re.compile(r"//\s*WHEN:\s*(\w+)")


def scan(text: str, path: Path, prefixes: set[str] | None = None) -> list[Directive]:
    """Every directive in the file, in order. FileCheck's own `CHECK` lines have the keyword as written.

    `prefixes` are those that FileCheck is given; by default, all that the RUN lines mention.
    """
    lines = text.split("\n")
    directives = list(_lit_directives(lines))
    prefixes = filecheck_prefixes(directives, path) if prefixes is None else prefixes
    whens = set(_WHEN.findall(text))
    kernels = scanner.kernel_names(text)
    in_use = [word for word in LATER_KEYWORDS if re.search(rf"^\s*//\s*{word}:", text, re.M)]
    verifies = any("verify-diagnostics" in directive.text for directive in directives)
    taken = {directive.line for directive in directives}
    number = 0
    while number < len(lines):
        line = lines[number]
        number += 1
        start = scanner.comment_start(line) if "//" in line else None
        if start is None or number in taken:
            continue
        comment = line[start:].lstrip("/").strip()
        found = _labelled(comment, prefixes)
        if found and not is_classic_check(found[0], prefixes) and later_keywords.is_prose(comment, kernels):
            if found[0] == "LAUNCH" and _has_call(lines, kernels):
                raise BadTest("write `LAUNCH: kernel(argument, ...), grid=(4, 2)`, or reword it", number)
            continue
        if not found:
            if (diagnostic := _DIAGNOSTIC.match(comment)) and not verifies:
                fix = 'write `EXPECT-ERROR: "text"`' if diagnostic[1] == "error" else "remove it"
                raise BadTest(f"only `triton-opt -verify-diagnostics` reads this line; {fix}", number)
            objection = lookalikes.objection(comment, prefixes, whens)
            if objection := objection or later_keywords.objection(comment, kernels, in_use):
                raise BadTest(objection, number)
            continue
        (keyword, body), first = found, number
        if line[:start].strip() and not is_classic_check(keyword, prefixes):
            raise BadTest(
                f"`{keyword}:` follows code, where it is not read; give it a line of its own", first
            )
        while body.endswith("\\") and not is_classic_check(keyword, prefixes):
            following = lines[number].strip() if number < len(lines) else ""
            if not following.startswith("//") or number + 1 in taken:
                raise BadTest("the line ends in `\\`, but no comment line continues it", number)
            more = following.lstrip("/").strip()
            if swallowed := _labelled(more, prefixes):
                # The keyword may be repeated, as with RUN. But two negative patterns, joined, never match.
                if swallowed[0] != keyword or is_negative(keyword):
                    raise BadTest(
                        f"this `\\` swallows the `{swallowed[0]}:` below; remove one of them", number
                    )
                more = swallowed[1]
            number += 1
            body = f"{body[:-1].rstrip()} {more}".strip()
        directives.append(Directive(keyword, body, first, number))
    return sorted(directives, key=lambda directive: directive.line)


def _has_call(lines: Sequence[str], kernels: Sequence[str]) -> bool:
    comments = (line.strip().lstrip("/").strip() for line in lines)
    return any(c.startswith("LAUNCH:") and not later_keywords.is_prose(c, kernels) for c in comments)


def _labelled(comment: str, prefixes: set[str]) -> tuple[str, str] | None:
    found = lookalikes.LABELLED.fullmatch(comment)
    is_directive = found and found[3] and not found[2] and is_keyword(found[1], prefixes)
    return (found[1], found[4].strip()) if found and is_directive else None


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


def quotation(text: str) -> list[str]:
    """Comment lines, less their `//`. They have no colon, so that none can be read as a directive."""
    quoted = re.sub(r"[^ -~]", "?", text[:400]).replace(":", ";").replace("\\", "/").replace("END.", "END .")
    return [f"> {line}" for line in textwrap.wrap(quoted, 100)]
