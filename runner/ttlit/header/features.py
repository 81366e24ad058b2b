"""The features that `REQUIRES`, `UNSUPPORTED` and `XFAIL` can name."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from lit.BooleanExpression import BooleanExpression

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import SHARED_MEMORY_KIB
from ttlit.header.checks import KINDS, TARGET_SUFFIXES
from ttlit.header.model import Directive, Located

if TYPE_CHECKING:
    from ttlit.header.scope import Scope

_FIXED = ("cuda", "emu", "true", *SHARED_MEMORY_KIB)
_RELEASE = re.compile(r"triton-(ge-|lt-|)(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)")


def check_when_name(name: str, line: int) -> None:
    if name in (*_FIXED, *KINDS, *TARGET_SUFFIXES):
        raise BadTest(f"`{name}` is already a feature or a suffix; choose another name", line)


def parse(directives: Sequence[Directive], whens: Sequence[str]) -> tuple[Located, ...]:
    conditions: list[Located] = []
    text = ""
    for directive in directives:
        text += directive.text
        if text.endswith("\\"):
            text = text[:-1] + " "
            continue
        parts = [part.strip() for part in text.split(",") if part.strip()]
        if not parts:
            raise BadTest(f"`{directive.keyword}:` names no feature", directive.line)
        for part in parts:
            if part != "*" or directive.keyword != "XFAIL":
                _check(part, whens, directive.line)
            conditions.append(Located(part, directive.line))
        text = ""
    if text:
        raise BadTest("the line ends in `\\`, but no line with its keyword continues it", directives[-1].line)
    return tuple(conditions)


def _check(condition: str, whens: Sequence[str], line: int) -> None:
    try:
        BooleanExpression.evaluate(condition, ())
    except (ValueError, re.error, RecursionError):
        raise BadTest(f"cannot read `{condition}`; join features with `&&`, `||` and `!`", line) from None
    known = [*_FIXED, *whens]
    for name in _names(condition):
        if "{{" in name:
            releases = [f"triton-3.{minor}" for minor in range(30)]
            if not BooleanExpression.evaluate(name, [*known, *releases]):
                raise BadTest(f"`{name}` matches no feature", line)
        elif name not in known and not _RELEASE.fullmatch(name):
            hint = did_you_mean(name, [*known, "triton-3.6", "triton-ge-3.7", "triton-lt-3.9"])
            listed = (
                "; features are targets, cuda, emu, triton-3.6, triton-ge-3.7, triton-lt-3.9 and WHEN names"
            )
            raise BadTest(f"unknown feature `{name}`{hint or listed}", line)


def _names(condition: str) -> list[str]:
    tokens = BooleanExpression.tokenize(condition) if condition != "*" else ()
    return [token for token in tokens if BooleanExpression.isMatchExpression(token)]


def available(scope: Scope) -> set[str]:
    """This variant's features. The GPU and the Triton are asked only if the file names them."""
    file, host = scope.case.file, scope.host
    conditions = [condition.text for condition in (*file.requires, *file.unsupported, *file.xfails)]
    conditions += [run.text for run in file.runs if "%if" in run.text]
    text = " ".join(conditions)
    features = {scope.case.target, *(when.name for when in file.whens if scope.holds(when.name, when.line))}
    if re.search(r"cuda|emu|\{\{", text):
        features |= {host.device_for(scope.case.target)} - {"none"}
    if "triton" in text or "{{" in text:
        version = host.triton_version()
        features.add(f"triton-{version[0]}.{version[1]}")
        for found in _RELEASE.finditer(text):
            named = tuple(map(int, found[2].split(".")))
            relation = {"": operator.eq, "ge-": operator.ge, "lt-": operator.lt}[found[1]]
            if relation(version[: len(named)], named):
                features.add(found[0])
    return features


def holds(condition: Located, features: Collection[str]) -> bool:
    return condition.text == "*" or bool(BooleanExpression.evaluate(condition.text, features))


def obstacle(scope: Scope) -> Located | None:
    """Why this variant does not run here, if it does not."""
    file = scope.case.file
    features = available(scope) if file.requires or file.unsupported else set()
    for condition in file.requires:
        if not holds(condition, features):
            return Located(f"the test requires `{condition.text}`", condition.line)
    for condition in file.unsupported:
        if holds(condition, features):
            return Located(f"the test does not support `{condition.text}`", condition.line)
    return None
