"""Tells a comment that was meant as a directive, and would be ignored, from prose."""

from __future__ import annotations

import ast
import difflib
import re
import unicodedata
from collections.abc import Collection

from ttlit.base.targets import meant_target
from ttlit.header.checks import KINDS
from ttlit.header.keywords import CHECK_KIND, KEYWORDS, LATER_KEYWORDS, LIT_KEYWORDS, is_keyword
from ttlit.header.model import STAGES

LABELLED = re.compile(r"([A-Za-z](?:[\w-]|\$\{[^}]*\})*(?:\{\w*\})?)(\s*)(:?)(.*)", re.A | re.S)

_OTHER_STAGE_NAMES = {"LLVM": "LLIR", "LLVMIR": "LLIR", "TTIR": "TTGIR", "GLIR": "TTGIR", "ASM": "PTX"}
_PROSE = {
    *("NOTE", "NOTES", "TODO", "FIXME", "BUG", "COM", "SEE", "WHY", "REQUIRED", "DEFINED", "ALLOC", "SET"),
    *("NB", "XXX", "HACK", "WARNING", "CAUTION", "IMPORTANT", "REASON", "AUTHOR", "LICENSE", "SPDX", "ISSUE"),
    *("PR", "URL", "LINK", "SOURCE", "REF", "STATUS", "FIX", "FIXED", "OLD", "WAS", "DISABLED", "ERROR"),
}
SENTENCE_WORDS = {
    *(
        "a",
        "an",
        "the",
        "is",
        "are",
        "was",
        "has",
        "have",
        "of",
        "in",
        "on",
        "for",
        "with",
        "that",
        "this",
        "it",
    ),
    *(
        "we",
        "no",
        "must",
        "should",
        "uses",
        "here",
        "below",
        "above",
        "only",
        "when",
        "by",
        "from",
        "as",
        "at",
    ),
}
_MNEMONIC = re.compile(
    r"wgmma|tcgen05|mma|ld|st|red|bar|ldmatrix|stmatrix|mbarrier|shfl|redux|atom|fence|setmaxnreg|elect"
)
# Cyrillic and Greek capitals that look like Latin ones.
_LATIN = str.maketrans(
    "\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425\u0406\u0405"
    "\u0391\u0392\u0395\u039a\u039c\u0397\u039f\u03a1\u03a4\u03a7\u0399\u039d\u2212",
    "ABEKMHOPCTXISABEKMHOPTXIN-",
)


def objection(comment: str, prefixes: set[str], whens: Collection[str]) -> str | None:
    """Why a comment that is no directive cannot stay as it is. None for prose."""
    if comment.startswith("//"):  # commented out
        return None
    if not comment.isascii():
        plain = "".join(map(_plain, comment)).strip()
        found = LABELLED.fullmatch(plain)
        if (
            found
            and found[3]
            and not found[2]
            and (is_keyword(found[1], prefixes) or found[1] in LIT_KEYWORDS)
        ):
            odd = next(character for character in comment if not character.isascii())
            name = f"U+{ord(odd):04X} ({unicodedata.name(odd, 'no name').lower()})"
            return f"the character {name} hides this `{found[1]}:`; type the keyword again"
        comment = plain
    found = LABELLED.fullmatch(comment)
    if found and (found[1].split("-")[0] in _PROSE or (found[3] and found[4].startswith(":"))):
        return None
    return (
        (found and (_mislabelled if found[3] else _colonless)(found, prefixes, whens))
        or _misjoined(comment, prefixes, whens)
        or _misplaced(comment)
    )


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    plain = {"Cf": "", "Mn": "", "Pd": "-"}.get(category, unicodedata.normalize("NFKC", character))
    return plain.translate(_LATIN)


def _colonless(found: re.Match[str], prefixes: set[str], _: Collection[str]) -> str | None:
    word, body = found[1], found[4].strip()
    upper = word.upper().replace("_", "-")
    value = re.sub(r"^([;.,=>]+|-+ )\s*", "", body)
    is_stage = re.split(r"[-{]", upper)[0] in (*STAGES, "CHECK", *prefixes)
    is_check = is_stage and (CHECK_KIND.search(upper) or _is_pattern(value))
    is_header = word in (*KEYWORDS, *LIT_KEYWORDS) and (_is_code(value) or value.startswith("ttlit "))
    if word.isupper() and body and (is_check or is_header):
        return f"`{word}` needs a colon: write `{word}:`"
    return None


def _mislabelled(found: re.Match[str], prefixes: set[str], whens: Collection[str]) -> str | None:
    word, body = found[1], found[4].strip()
    if (is_keyword(word, prefixes) and word not in LATER_KEYWORDS) or word in LIT_KEYWORDS:
        return f"write `{word}:`, with a plain colon right after the keyword"
    upper = word.upper().replace("_", "-")
    head = re.split(r"[-{]", upper)[0]
    shouted = word.split("-")[0].isupper()
    if shouted and (
        head == "CHECK" or CHECK_KIND.search(upper) or any(word.startswith(f"{p}-") for p in prefixes)
    ):
        return None if "*" in prefixes and head != "CHECK" else _idle_check_message(word, prefixes)
    known = (*KEYWORDS, *LIT_KEYWORDS, *STAGES, *(["CHECK"] if shouted else []))
    close = difflib.get_close_matches(upper, known, n=1, cutoff=0.75 if len(upper) > 3 else 0.66)
    if shouted and not close:
        close = [name for name in known if sorted(name) == sorted(upper)]
    if head in STAGES:
        close = [upper]
    elif shouted and head in _OTHER_STAGE_NAMES and (upper != head or len(body.split()) < 5):
        close = [_OTHER_STAGE_NAMES[head] + upper[len(head) :]]
    if not close and (shouted or _is_pattern(body)):
        letters = re.sub(r"[^A-Z]", "", upper)
        suffixed = {
            stage + kind: f"{stage}-{kind}" for stage in (*STAGES, "CHECK") for kind in (*KINDS, "SM")
        }
        close = [suffixed[each] for each in difflib.get_close_matches(letters, suffixed, n=1, cutoff=0.85)]
    if not close and (upper == "CHECK" or CHECK_KIND.search(upper)) and _is_pattern(body):
        close = [upper if prefixes else "PTX"]
    looks_meant = _is_code(body) or body.startswith("ttlit ") or (head in STAGES and word.islower())
    if close and close[0] in ("INPUT", "OUTPUT", "SCRATCH", "LET", "PARAM", "WHEN"):
        looks_meant &= "=" in body  # so that `Input: x[M, N]` stays prose
    looks_meant |= bool(close and close[0] not in (*KEYWORDS, *LIT_KEYWORDS) and _is_pattern(body))
    if close and (looks_meant or (shouted and (len(upper) > 3 or len(body.split()) < 3))):
        return f"unknown directive `{word}:`; did you mean `{close[0]}:`? If it is prose, reword it"
    if word.isupper() and len(word) > 1 and "*" not in prefixes:
        is_prefix = prefixes or word in whens or meant_target(word) or "{{" in body
        if is_prefix and (_is_pattern(body) or (prefixes and re.fullmatch(r"[a-z]\w*", body))):
            return _idle_check_message(word, prefixes)
    return None


def _misjoined(comment: str, prefixes: set[str], whens: Collection[str]) -> str | None:
    """A keyword's own words, in another order or with other things between them."""
    label, colon, body = comment[:60].partition(":")
    words, body = re.findall(r"sm[_ -]?\d+[af]?|\w+", label, re.I), comment[len(label) + 1 :].strip()
    if not colon or len(words) < 2 or "`" in label:
        return None
    uppers = [word.upper() for word in words]
    stages = [word for word in words if word.upper() in (*STAGES, "CHECK", *prefixes)]
    others = [
        w for w in words if w not in stages and w.upper() not in (*KINDS, "LITERAL") and not w.isdigit()
    ]
    is_suffixed = all(word in whens or meant_target(word) for word in others)
    is_version = any(map(str.isdigit, words)) and {"COUNT", "TOTAL"}.isdisjoint(uppers)
    if stages and is_suffixed and not is_version and (label.isupper() or _is_pattern(body)):
        conditions = [w if w in whens else str(meant_target(w)).replace("_", "").upper() for w in others]
        kinds = [word for word in uppers if word in KINDS or word.isdigit()]
        return f"this check line is not read; write `{'-'.join([stages[-1].upper(), *conditions, *kinds])}:`"
    if (joined := "-".join(uppers)) in KEYWORDS and (label.isupper() or _is_code(body)):
        return f"this directive is not read; write `{joined}:`"
    if words[0] in KEYWORDS and len(words) < 5 and _is_code(body):
        return (
            f"`{words[0]}:` takes nothing before its colon; put a condition in the value, as `a if c else b`"
        )
    return None


def _misplaced(comment: str) -> str | None:
    """FileCheck finds its prefix anywhere in a line, so people expect that of every directive."""
    for found in re.finditer(r"(?<![\w`'\"-])([A-Z][A-Z\d_-]*):", comment[:400]):
        word, body = found[1], comment[found.end() :].strip()
        is_listed = not re.search(r"[A-Za-z`'\"]", comment[: found.start()])
        if word in KEYWORDS:
            is_meant = _is_code(body) and (is_listed or "=" in body or "(" in body)
        else:
            is_meant = (
                is_keyword(word, set()) and _is_pattern(body) and (is_listed or "-" in word or "{{" in body)
            )
        if is_meant:
            return f"`{word}:` is read only at the start of a comment; move it there, or quote it"
    return None


def _is_pattern(text: str) -> bool:
    """Whether it reads as code to look for, rather than as a sentence."""
    if re.search(r"\{\{.*\}\}|\[\[.*\]\]", text):
        return True
    words = text.split()
    if not words or SENTENCE_WORDS.intersection(words) or (len(words) > 2 and text.endswith((".", "?"))):
        return False
    is_mnemonic = _MNEMONIC.fullmatch(words[0].rstrip(".")) or re.fullmatch(
        r"[A-Z]+(\.[A-Z\d]+)+|[HI]G?MMA", words[0]
    )
    return bool(is_mnemonic or re.match(r"[a-z]\w*\.\w(?<!e\.g)(?<!i\.e)|[%@.#][\w!]", words[0]))


def _idle_check_message(word: str, prefixes: set[str]) -> str:
    if not prefixes:
        return (
            f"`{word}:` never runs, because no RUN line calls FileCheck on it; "
            f"use a stage's prefix ({', '.join(STAGES)}), as in `PTX:`"
        )
    kinds = ("", "-NEXT", "-SAME", "-EMPTY", "-NOT", "-DAG", "-LABEL", "-COUNT-2")
    valid = [prefix + kind for prefix in sorted(prefixes - {"*"}) for kind in kinds]
    close = difflib.get_close_matches(word.upper(), valid, n=1, cutoff=0.5)
    fix = (
        f"did you mean `{close[0]}:`?"
        if close
        else "add it to `--check-prefixes`, or reword it if it is prose"
    )
    return f"FileCheck would ignore `{word}:`; {fix}"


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
