"""What can be read from MLIR text, or removed from it, without parsing it. Line numbers never move."""

from __future__ import annotations

import re
from collections.abc import Iterator

STRING = r'"(?:[^"\\\n]|\\.)*"'
KERNEL = re.compile(rf"\btt\.func\s+(?:public\s+)?@([\w$.-]+|{STRING})\s*\(")
_COMMENT = re.compile(rf"{STRING}|//.*")
_LOCATION = re.compile(rf"{STRING}|//.*|(?:^[ \t]*#[\w$.-]+\s*=\s*|[ \t]?(?<![\w$.%@#!^-]))loc\(", re.M)
_ODD_SPACE = re.compile(rf"{STRING}|//.*|[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")
_RESOURCES = re.compile(r"^\{-#.*?^#-\}", re.M | re.S)
_BRACKET = re.compile(rf"{STRING}|->|[()\[\]{{}}<>,]")


def comment_start(line: str) -> int | None:
    return next((found.start() for found in _COMMENT.finditer(line) if found[0][0] == "/"), None)


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: "" if found[0][0] == "/" else found[0], text)


def with_plain_spaces(text: str) -> str:
    """IR copied from a web page has no-break spaces, which MLIR refuses. Strings and comments keep theirs."""
    if text.isascii():
        return text
    return _ODD_SPACE.sub(lambda found: found[0] if found[0][0] in '"/' else " ", text)


def without_resources(text: str) -> str:
    """Drops the pipeline that Triton appends to a reproducer, and that its parser does not use."""
    return (
        _RESOURCES.sub(lambda found: "\n" * found[0].count("\n"), text) if "mlir_reproducer" in text else text
    )


def without_locations(text: str) -> str:
    kept, position = [], 0
    for found in _LOCATION.finditer(text):
        if found.start() < position or not found[0].endswith("loc(") or found[0].startswith("//"):
            continue
        end = closing_bracket(text, found.end() - 1)
        if end is not None:
            kept += [text[position : found.start()], "\n" * text.count("\n", found.start(), end)]
            position = end + 1
    return "".join(kept) + text[position:]


def bare(text: str) -> str:
    """What the compiler is given."""
    return without_locations(without_resources(with_plain_spaces(text)))


def _depths(text: str, start: int) -> Iterator[tuple[int, str, int]]:
    depth = 0
    for found in _BRACKET.finditer(text, start):
        token = found[0]
        depth += (token in ("(", "[", "{", "<")) - (token in (")", "]", "}", ">"))
        yield found.start(), token, depth


def closing_bracket(text: str, opening: int) -> int | None:
    return next((index for index, _, depth in _depths(text, opening) if depth == 0), None)


def split_commas(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    cuts = [index for index, token, depth in _depths(text, 0) if token == "," and depth == 0]
    parts = [text[a + 1 : b].strip() for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
    return parts if text.strip() else []


def line_at(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def module_attribute(text: str, name: str) -> tuple[str, int] | None:
    """The value of an attribute such as `ttg.target`, as written but unquoted, and its line."""
    found = re.search(rf'(?<![\w.-])"?{re.escape(name)}"?\s*=\s*(?:"([^"\n]*)"|([^\s,:}}]+))', text)
    return (found[1] or found[2] or "", line_at(text, found.start())) if found else None


def stage_of(text: str) -> str:
    """The language of IR that has no comments: "ttir", "ttgir" or "glir"."""
    # TTIR may name its warps too, but its tensors have no layout.
    is_plain = re.search(r"(?<!<)tensor<[^,<>]*(<[^<>]*>)?>", text) or "ttg.num-warps" not in text
    if is_plain and not re.search(r"#(ttg|ttng|gluon)\.", text):
        return "ttir"
    return "glir" if "#gluon." in text else "ttgir"


def blanked(text: str, start: int, end: int) -> str:
    return text[:start] + "\n" * text.count("\n", start, end) + text[end:]


def kernel_names(text: str) -> list[str]:
    """Of IR that has no comments."""
    return [found[1].strip('"') for found in KERNEL.finditer(text)]


def only_kernel(text: str, name: str) -> str:
    """Bare IR, less its other public functions."""
    for found in reversed([found for found in KERNEL.finditer(text) if found[1].strip('"') != name]):
        end = closing_bracket(text, found.end() - 1) or len(text)
        if attributes := re.compile(r"[^{]*\battributes\s*\{").match(text, end):
            end = closing_bracket(text, attributes.end() - 1) or len(text)
        if (body := text.find("{", end)) >= 0 and (last := closing_bracket(text, body)):
            text = blanked(text, found.start(), last + 1)
    return text
