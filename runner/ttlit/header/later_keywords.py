"""Tells the keywords that were added later from the prose that older files may start with them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from ttlit.header.keywords import LATER_KEYWORDS, LATER_STAGES
from ttlit.header.lookalikes import LABELLED, SENTENCE_WORDS

_TRITON_PASS = re.compile(r"-*(triton\w*-\w|convert-triton|(canonicalize|cse)\s*($|[,{]))")


def _calls(body: str, kernels: Collection[str]) -> bool:
    found = re.match(r"@?([\w$.-]+)(\(|\s*[(\[]|\s*$|\s+\w+,)", body)
    return bool(found and (found[1] in kernels or (found[2] == "(" and found[1] != "grid")))


def _is_sentence(body: str) -> bool:
    words = re.sub(r"\{.*\}|\[\[.*\]\]", "", body).lower().split()
    return len(words) > 1 and not SENTENCE_WORDS.isdisjoint(words)


def is_prose(comment: str, kernels: Collection[str]) -> bool:
    found = LABELLED.fullmatch(comment)
    if not found or not found[3]:
        return False
    word, body = found[1], found[4].strip()
    if word == "LAUNCH":
        return not _calls(body, kernels)
    if word == "PASSES":
        is_wordy = re.match(r"\d|sm_?\d|gfx\d|[A-Z]|\w+ \w+ \w+", body) and not _TRITON_PASS.match(body)
        return not body or _is_sentence(body) or bool(is_wordy)
    return word in LATER_STAGES and _is_sentence(body)


def objection(comment: str, kernels: Collection[str], in_use: Collection[str]) -> str | None:
    """To a comment that is no directive, but has the value of one. `in_use` are the file's own keywords."""
    found = LABELLED.fullmatch(comment)
    if not found or not (meant := difflib.get_close_matches(found[1].upper(), LATER_KEYWORDS, 1, 0.75)):
        return None
    body = found[4].strip()
    launches = any(re.match(rf"@?{re.escape(kernel)}\(", body) for kernel in kernels)
    has_value = launches if meant[0] == "LAUNCH" else _TRITON_PASS.match(body) and not _is_sentence(body)
    if has_value and (found[1].isupper() or meant[0] in in_use):
        return f"this line is not read; write `{meant[0]}:`, or reword it if it is prose"
    return None
