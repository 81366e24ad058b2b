"""Lists a file's variants, and applies `--target` and `-D` to them."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

from ttlit.base import limits
from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import DEFAULT_TARGET, Target, parse_target
from ttlit.header import features
from ttlit.header.checks import TARGET_SUFFIXES
from ttlit.header.expressions import syntax, vocabulary
from ttlit.header.model import Case, Param, TestFile
from ttlit.header.scope import HostFacts, Scope, constant_text
from ttlit.ir import scanner


class NoVariantChosen(BadTest):
    """The file is sound, but the flags leave none of its variants."""


def module_target(file: TestFile) -> tuple[Target, int] | None:
    found = scanner.module_attribute(scanner.without_comments(file.text), "ttg.target")
    if not found or "${" in found[0]:
        return None
    text, line = found
    if not text.startswith("cuda:"):
        raise BadTest(f'ttlit runs NVIDIA targets such as "cuda:90", not "{text}"', line)
    return parse_target(f"sm_{text[5:]}", line), line


def list_cases(
    file: TestFile, host: HostFacts, target: Target | None = None, defines: Mapping[str, str] | None = None
) -> list[Case]:
    features.require_known(file, host.device_names)
    in_module = module_target(file)
    declared = file.targets or (in_module and in_module[:1]) or ()
    if in_module and declared != in_module[:1]:
        raise BadTest(
            f"TARGETS contradicts the module's `ttg.target` on line {in_module[1]}, which is {in_module[0]}; "
            'remove one, or write `ttg.target = "cuda:${target[3:]}"`',
            file.line_of("TARGETS"),
        )
    targets = declared or (target or host.default_target(),)

    everything = _enumerate(file, targets if declared else (*targets, DEFAULT_TARGET), file.params, {}, host)
    if not everything:
        raise BadTest("SKIP drops every variant; loosen it", file.skips[0].line)
    _require_live_checks(file, everything)

    if target and target not in targets:
        line = file.line_of("TARGETS") or (in_module[1] if in_module else None)
        raise NoVariantChosen(
            f"--target {target} chooses no variant; the file has {', '.join(map(str, targets))}", line
        )
    targets = (target,) if target else targets
    if defines:
        values = {name: define_text(file, name, text) for name, text in defines.items()}
        params = tuple(_narrow(param, values) for param in file.params)
        lets = {d.name: values[d.name] for d in file.definitions if d.name in values}
        everything = _enumerate(file, targets, params, lets, host)
    cases = [scope.case for scope in everything if scope.case.target in targets]
    if not cases:
        raise NoVariantChosen("SKIP drops every variant that the flags choose", file.line_of("SKIP"))
    return cases


def overridden(case: Case, values: Mapping[str, str]) -> Case:
    return replace(case, values=tuple((dict(case.values) | dict(values)).items()))


def define_text(file: TestFile, name: str, text: str) -> str:
    """What `-D name=text` gives the name, as an expression."""
    params = [known for param in file.params for known in param.names]
    lets = [definition.name for definition in file.definitions if definition.role == "LET"]
    if name not in (*params, *lets):
        listed = f"; it has {', '.join(params + lets)}" if params or lets else ""
        raise BadTest(
            f"-D {name}: the file has no such PARAM or LET{did_you_mean(name, params + lets) or listed}"
        )
    rows = [dict(zip(param.names, row, strict=True)) for param in file.params for row in param.rows]
    listed_values = {row[name] for row in rows if name in row}
    if text not in listed_values and f'"{text}"' in listed_values:
        return f'"{text}"'
    try:
        if vocabulary.is_bare_word(text) and not (name in lets and text in (*params, *lets)):
            if listed_values and not any(value[0] in "\"'" for value in listed_values):
                hint = did_you_mean(text, vocabulary.VALUES) or f"; a string is quoted: '{name}=\"{text}\"'"
                raise BadTest(f"unknown name `{text}`{hint}")
            return f'"{text}"'
        node = syntax.parse_expression(text, None)
        try:
            return constant_text(node, None)
        except BadTest:
            if name in params:
                raise
            return ast.unparse(node)
    except BadTest as error:
        raise BadTest(f"-D {name}={text}: {error.message}") from None


def _narrow(param: Param, values: Mapping[str, str]) -> Param:
    """Keeps the rows that have these values. If none has, every row gets them."""
    given = tuple(
        tuple(values.get(name, value) for name, value in zip(param.names, row, strict=True))
        for row in param.rows
    )
    matching = tuple(row for row, changed in zip(param.rows, given, strict=True) if row == changed)
    return replace(param, rows=matching or tuple(dict.fromkeys(given)))


def _enumerate(
    file: TestFile,
    targets: tuple[Target, ...],
    params: tuple[Param, ...],
    lets: dict[str, str],
    host: HostFacts,
) -> list[Scope]:
    targets = tuple(dict.fromkeys(targets))
    count = len(targets) * math.prod(len(param.rows) for param in params)
    if count > limits.VARIANTS:
        raise BadTest(
            f"the file has {count:,} variants, over the limit of {limits.VARIANTS}; "
            "list the combinations that matter as tuples",
            params[-1].line,
        )
    names = [name for param in params for name in param.names]
    scopes = []
    for target, rows in itertools.product(targets, itertools.product(*(param.rows for param in params))):
        values = zip(names, itertools.chain.from_iterable(rows), strict=True)
        scope = Scope(Case(file, target, (*values, *lets.items())), host)
        if not any(scope.holds(skip.text, skip.line) for skip in file.skips):
            scopes.append(scope)
    return scopes


def _require_live_checks(file: TestFile, scopes: list[Scope]) -> None:
    # A condition on the machine or the release may hold elsewhere, so it counts as possible.
    for error in file.expect_errors:
        if not any(scope.holds(error.condition, error.line) or scope.asked_host for scope in scopes):
            raise BadTest(
                "no variant meets this condition, so the line never runs; fix or remove it", error.line
            )
    compiled = [scope for scope in scopes if not scope.expected_errors() or scope.asked_host]
    for check in {check.prefix: check for check in reversed(file.checks)}.values():
        suffixes = [name for name in check.conditions if name in TARGET_SUFFIXES]
        on_target = [s for s in compiled if all(name == s.case.target.suffix for name in suffixes)]
        if not any(scope.applies(check) or scope.asked_host for scope in on_target):
            fix = "add the target to TARGETS" if compiled and not on_target else "fix its condition"
            raise BadTest(f"no variant would run this `{check.prefix}` line; {fix}, or remove it", check.line)
