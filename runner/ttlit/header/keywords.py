"""The words that start a directive."""

from __future__ import annotations

import re

from ttlit.header.model import STAGES

KEYWORDS = (
    *("TARGETS", "PARAM", "SKIP", "WHEN", "OPTIONS", "FRONTEND-PASSES", "LET", "GRID"),
    *("INPUT", "OUTPUT", "SCRATCH", "EXPECT", "EXPECT-ERROR", "FAILS-WITH", "ALLOW"),
)
# A file from before these may have them as prose, or as prefixes for FileCheck, and keeps its meaning.
LATER_KEYWORDS = ("PASSES", "LAUNCH")
LATER_STAGES = ("AMDGCN",)
LIT_KEYWORDS = ("RUN", "XFAIL", "REQUIRES", "UNSUPPORTED", "ALLOW_RETRIES", "DEFINE", "REDEFINE")
CHECK_KIND = re.compile(r"-(NEXT|SAME|EMPTY|NOT|DAG|LABEL|NEVER|(COUNT|TOTAL)-(\d+|\$\{.*\}))$")


def is_stage_check(keyword: str) -> bool:
    return re.split(r"[-{]", keyword)[0] in STAGES


def is_classic_check(keyword: str, prefixes: set[str]) -> bool:
    name = keyword.removesuffix("{LITERAL}")
    if name in KEYWORDS or re.search(r"-(NEVER$|TOTAL-)", name):
        return False
    base = name if name in prefixes else CHECK_KIND.sub("", name)
    is_reserved = base in STAGES and base not in LATER_STAGES
    return not is_reserved and (base in prefixes or ("*" in prefixes and base.startswith("CHECK")))


def is_keyword(word: str, prefixes: set[str]) -> bool:
    """Of any directive but lit's."""
    return word in (*KEYWORDS, *LATER_KEYWORDS) or is_stage_check(word) or is_classic_check(word, prefixes)


def is_template(keyword: str) -> bool:
    """Whether `${...}` is replaced in its line. The other directives are expressions."""
    return keyword not in (*KEYWORDS, "LAUNCH")


def is_negative(keyword: str) -> bool:
    """Whether the check line holds when its pattern matches nothing."""
    return bool(re.search(r"-(NOT|NEVER|TOTAL-0+)(\{LITERAL\})?$", keyword))
