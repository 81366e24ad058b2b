"""The grammar of check lines: `STAGE[-CONDITION...][-KIND]: pattern`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import TARGETS
from ttlit.header.model import Check, Directive

KINDS = ("NEXT", "SAME", "EMPTY", "NOT", "DAG", "LABEL", "NEVER", "COUNT", "TOTAL")

TARGET_SUFFIXES = tuple(target.suffix for target in TARGETS.values())


def parse_check(directive: Directive, whens: Sequence[str], *, is_input: bool) -> Check:
    """`is_input` says that the TTGIR would be just what the file holds."""
    keyword, line = directive.keyword, directive.line
    name = keyword.removesuffix("{LITERAL}")
    counted = r"(?:COUNT|TOTAL)-(?:\d{1,6}|\$\{.*\})"
    found = re.fullmatch(rf"(.*?)(?:-(NEXT|SAME|EMPTY|NOT|DAG|LABEL|NEVER|{counted}))?", name)
    assert found
    (stage, *conditions), kind = found[1].split("-"), found[2] or ""
    if "{" in stage:
        raise BadTest(f"unknown modifier in `{keyword}:`; the only one is {{LITERAL}}", line)
    for condition in conditions:
        if condition in ("COUNT", "TOTAL"):
            raise BadTest(f"`{condition}` needs a number, as in `{stage}-{condition}-2:`", line)
        if condition in KINDS:
            raise BadTest(f"`{condition}` comes last, after any target or WHEN name", line)
        if condition not in (*TARGET_SUFFIXES, *whens):
            hint = did_you_mean(condition, [*KINDS, *TARGET_SUFFIXES, *whens])
            raise BadTest(
                f"unknown suffix `{condition}` in `{keyword}:`"
                + (hint or "; use a FileCheck suffix, a target such as SM90, or a WHEN name"),
                line,
            )
    if stage == "TTGIR" and is_input:
        fix = "check LLIR or PTX, or give PASSES"
        raise BadTest(f"in a .ttgir file, `TTGIR:` would only check its own input; {fix}", line)
    if re.fullmatch("COUNT-0+", kind):
        raise BadTest(f"`COUNT-0` checks nothing; use `{stage}-NEVER:`", line)
    if (kind == "EMPTY") == bool(directive.text):
        raise BadTest(f"`{keyword}:` {'takes no' if directive.text else 'needs a'} pattern", line)
    return Check(stage, tuple(conditions), kind, name != keyword, directive.text, line)
