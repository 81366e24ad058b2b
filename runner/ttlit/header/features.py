"""The features that `REQUIRES`, `UNSUPPORTED` and `XFAIL` can name."""

from __future__ import annotations

import difflib
import operator
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from lit.BooleanExpression import BooleanExpression

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import TARGETS, meant_target
from ttlit.header import run_lines
from ttlit.header.checks import KINDS, TARGET_SUFFIXES
from ttlit.header.model import Directive, Located, TestFile

if TYPE_CHECKING:
    from ttlit.header.scope import Scope

_RELEASE = re.compile(r"triton-(ge-|lt-|)(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)")
# Files may have these as WHEN names from before they were features, and keep their own meaning.
_ONCE_FREE = {"ir", "ttgir", "sm_107", "SM107", "gfx942", "GFX942", "gfx950", "GFX950", "gfx1250", "GFX1250"}


def parse(directives: Sequence[Directive]) -> tuple[Located, ...]:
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
        conditions += [Located(part, directive.line) for part in parts]
        text = ""
    if text:
        raise BadTest("the line ends in `\\`, but no line with its keyword continues it", directives[-1].line)
    return tuple(conditions)


def require_known(file: TestFile, devices: Sequence[str]) -> None:
    for when in file.whens:
        if when.name in {*devices, "true", *TARGETS, *KINDS, *TARGET_SUFFIXES} - _ONCE_FREE:
            raise BadTest(f"`{when.name}` is already a feature or a suffix; choose another name", when.line)
    for condition in (*file.requires, *file.unsupported, *(x for x in file.xfails if x.text != "*")):
        _check(condition.text, devices, [when.name for when in file.whens], condition.line)


def require_spelt_right(file: TestFile, devices: Sequence[str], of_suite: Collection[str] = ()) -> None:
    """A `%if` may name a feature that only another machine's suite has, so only a near miss is refused."""
    known = [*devices, "true", *TARGETS, *(when.name for when in file.whens), *of_suite]
    for condition, line in run_lines.conditions_of(file.directives):
        for name in re.findall(r"[-+=.\w]+", re.sub(r"\{\{.*?\}\}", "", condition)):
            if name in known or _RELEASE.fullmatch(name):
                continue
            close = difflib.get_close_matches(name.lower(), {each.lower() for each in known}, 1, 0.75)
            meant = meant_target(name) or next((each for each in known if [each.lower()] == close), None)
            if re.fullmatch(r"triton[-_]?[a-z<>=]{0,2}[-_]?\d.*", name, re.I):
                meant = "triton-ge-3.7"
            if meant := meant or {"gpu": "cuda", "emulator": "emu"}.get(name.lower()):
                raise BadTest(
                    f"`%if {name}` never holds: there is no such feature; did you mean `{meant}`?", line
                )


def decided(scope: Scope, conditions: Iterable[str], *, has_own_targets: bool) -> dict[str, bool]:
    """The truth of those conditions that the variant settles, on whatever machine it runs."""
    whens = {when.name: scope.holds(when.name, when.line) for when in scope.case.file.whens}
    settled = {name: name == scope.case.target.name for name in TARGETS if has_own_targets}
    settled |= {} if scope.asked_host else whens
    truths = {}
    for condition in conditions:
        with suppress(ValueError, re.error, RecursionError):  # lit reports what it cannot read
            if set(_names(condition)).issubset(settled):
                holding = [name for name, truth in settled.items() if truth]
                truths[condition] = bool(BooleanExpression.evaluate(condition, holding))
    return truths


def _check(condition: str, devices: Sequence[str], whens: Sequence[str], line: int) -> None:
    try:
        BooleanExpression.evaluate(condition, ())
    except (ValueError, re.error, RecursionError):
        raise BadTest(f"cannot read `{condition}`; join features with `&&`, `||` and `!`", line) from None
    known = [*devices, "true", *TARGETS, *whens]
    for name in _names(condition):
        if "{{" in name:
            releases = [f"triton-3.{minor}" for minor in range(30)]
            if not BooleanExpression.evaluate(name, [*known, *releases]):
                raise BadTest(f"`{name}` matches no feature", line)
        elif name not in known and not _RELEASE.fullmatch(name):
            releases = ["triton-3.6", "triton-ge-3.7", "triton-lt-3.9"]
            hint = did_you_mean(name, [*known, *releases])
            listed = f"; features are targets, {', '.join([*devices, *releases])} and WHEN names"
            raise BadTest(f"unknown feature `{name}`{hint or listed}", line)


def _names(condition: str) -> list[str]:
    tokens = BooleanExpression.tokenize(condition) if condition != "*" else ()
    return [token for token in tokens if BooleanExpression.isMatchExpression(token)]


def available(scope: Scope) -> set[str]:
    """This variant's features. The GPU and the Triton are asked only if the file names them."""
    file, host = scope.case.file, scope.host
    conditions = [condition.text for condition in (*file.requires, *file.unsupported, *file.xfails)]
    conditions += [condition for condition, _ in run_lines.conditions_of(file.directives)]
    text = " ".join(conditions)
    features = {scope.case.target.name}
    if "{{" in text or not set(host.device_names).isdisjoint(re.findall(r"\w+", text)):
        features |= {host.device_name(scope.case.target)} & set(host.device_names)
    features -= {when.name for when in file.whens}
    features |= {when.name for when in file.whens if scope.holds(when.name, when.line)}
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
