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
    from ttlit.header.scope import HostFacts, Scope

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


def require_known(file: TestFile, host: HostFacts) -> None:
    devices = host.device_names
    for when in file.whens:
        if when.name in {*devices, "true", *TARGETS, *KINDS, *TARGET_SUFFIXES} - _ONCE_FREE:
            raise BadTest(f"`{when.name}` is already a feature or a suffix; choose another name", when.line)
    # An `.mlir` file belongs to a suite, whose features only lit can tell.
    of_suite = of_others(file, devices) if file.path.suffix == ".mlir" else {}
    for name, line in of_suite.items():
        _require_no_near_miss(name, [*_own(file, devices), *host.suite_features], f"`{name}`", line)
    for condition in _conditions(file):
        _check(condition.text, [*_own(file, devices), *host.suite_features, *of_suite], condition.line)


def _conditions(file: TestFile) -> list[Located]:
    return [*file.requires, *file.unsupported, *(xfail for xfail in file.xfails if xfail.text != "*")]


def _own(file: TestFile, devices: Sequence[str]) -> list[str]:
    return [*devices, "true", *TARGETS, *(when.name for when in file.whens)]


def of_others(file: TestFile, devices: Sequence[str]) -> dict[str, int]:
    """The features that the file names and ttlit does not give, each with its line."""
    own = _own(file, devices)
    return {
        name: condition.line
        for condition in _conditions(file)
        for name in _plain_names(condition.text)
        if name not in own and not _RELEASE.fullmatch(name)
    }


def _plain_names(condition: str) -> list[str]:
    return re.findall(r"[-+=.\w]+", re.sub(r"[-+=.\w]*\{\{.*?\}\}[-+=.\w]*", "", condition))


def require_spelt_right(
    file: TestFile, devices: Sequence[str], of_suite: Collection[str] = (), *, in_conditions: bool = False
) -> None:
    """A `%if` may name a feature that only another machine's suite has, so only a near miss is refused."""
    own = _own(file, devices)
    for condition, line in run_lines.conditions_of(file.directives):
        for name in _plain_names(condition):
            _require_no_near_miss(name, [*own, *of_suite], f"`%if {name}`", line)
    for name, line in of_others(file, devices).items() if in_conditions else ():
        if name not in of_suite:
            twins = [each for each in of_suite if difflib.get_close_matches(name, [each], 1, 0.9)]
            _require_no_near_miss(name, [*own, *twins], f"`{name}`", line)


def _require_no_near_miss(name: str, known: Sequence[str], shown: str, line: int) -> None:
    if name in known or _RELEASE.fullmatch(name):
        return
    close = difflib.get_close_matches(name.lower(), {each.lower() for each in known}, 1, 0.75)
    meant = meant_target(name) or next((each for each in known if [each.lower()] == close), None)
    if re.fullmatch(r"triton[-_]?[a-z<>=]{0,2}[-_]?\d.*", name, re.I):
        meant = "triton-ge-3.7"
    if meant := meant or {"gpu": "cuda", "emulator": "emu"}.get(name.lower()):
        raise BadTest(f"{shown} never holds: there is no such feature; did you mean `{meant}`?", line)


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


def _check(condition: str, known: Sequence[str], line: int) -> None:
    try:
        BooleanExpression.evaluate(condition, ())
    except (ValueError, re.error, RecursionError):
        raise BadTest(f"cannot read `{condition}`; join features with `&&`, `||` and `!`", line) from None
    for name in _names(condition):
        if "{{" in name:
            releases = [f"triton-3.{minor}" for minor in range(30)]
            if not BooleanExpression.evaluate(name, [*known, *releases]):
                raise BadTest(f"`{name}` matches no feature", line)
        elif name not in known and not _RELEASE.fullmatch(name):
            releases = ["triton-3.6", "triton-ge-3.7", "triton-lt-3.9"]
            hint = did_you_mean(name, [*known, *releases])
            listed = (
                f"; features are targets, devices (cuda, emu), {', '.join(releases)} and WHEN names. "
                f"If it is a lit suite's own, run lit, or give `--suite-feature {name}`"
            )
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
    """Why this variant does not run here, if it does not. A suite's own features are left to lit."""
    file = scope.case.file
    features = available(scope) if file.requires or file.unsupported else set()
    others = set(of_others(file, scope.host.device_names))

    def ours(conditions: Sequence[Located]) -> list[Located]:
        return [condition for condition in conditions if others.isdisjoint(_plain_names(condition.text))]

    for condition in ours(file.requires):
        if not holds(condition, features):
            return Located(f"the test requires `{condition.text}`", condition.line)
    for condition in ours(file.unsupported):
        if holds(condition, features):
            return Located(f"the test does not support `{condition.text}`", condition.line)
    return None
