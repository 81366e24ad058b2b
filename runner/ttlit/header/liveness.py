"""Refuses the lines that no variant would reach.

A condition on the machine, the release or the suite may hold elsewhere, so it counts as possible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ttlit.base.errors import BadTest
from ttlit.header import comments, features, keywords, run_lines
from ttlit.header.checks import TARGET_SUFFIXES
from ttlit.header.expressions import syntax
from ttlit.header.model import Check, TestFile
from ttlit.header.scope import Scope

Variants = Callable[[], Iterator[Scope]]


def require_live(file: TestFile, variants: Variants, *, has_own_targets: bool) -> None:
    if next(variants(), None) is None:
        raise BadTest("SKIP drops every variant; loosen it", file.skips[0].line)
    for error in file.expect_errors:
        if not any(scope.holds(error.condition, error.line) or scope.asked_host for scope in variants()):
            raise BadTest(
                "no variant meets this condition, so the line never runs; fix or remove it", error.line
            )

    def compiled() -> Iterator[Scope]:
        return (scope for scope in variants() if not scope.expected_errors() or scope.asked_host)

    claims = [expect for expect in file.expects if expect.form != "blank"]
    if claims and next(compiled(), None) is None:
        raise BadTest(
            "every variant expects the compiler to refuse it, so this EXPECT never runs; "
            "give EXPECT-ERROR a condition, or remove this line and the arguments",
            claims[0].line,
        )
    for check in {check.prefix: check for check in reversed(file.checks)}.values():
        if not any(s.applies(check) or (s.asked_host and _is_on_target(check, s)) for s in compiled()):
            on_target = [_is_on_target(check, scope) for scope in compiled()]
            fix = "add the target to TARGETS" if on_target and not any(on_target) else "fix its condition"
            raise BadTest(f"no variant would run this `{check.prefix}` line; {fix}, or remove it", check.line)
    _require_read_by_filecheck(file, variants, has_own_targets)


def _is_on_target(check: Check, scope: Scope) -> bool:
    target, suffixes = scope.case.target, {name for name in check.conditions if name in TARGET_SUFFIXES}
    return check.stage.lower() in target.backend.stages and suffixes <= {target.suffix}


def _require_read_by_filecheck(file: TestFile, variants: Variants, has_own_targets: bool) -> None:
    written = [directive for directive in file.directives if directive.keyword in run_lines.KEYWORDS]
    if not (loose := comments.filecheck_prefixes(written, file.path)):
        return
    conditions = [condition for condition, _ in run_lines.conditions_of(written)]
    placeholders = {d.text[a:b]: d.line for d in written for a, b, _ in syntax.placeholders(d.text, d.line)}
    scripts: dict[object, list[run_lines.Command]] = {}
    for scope in variants():
        decided = features.decided(scope, conditions, has_own_targets=has_own_targets)
        values = {text: scope.substitute(text, line) for text, line in placeholders.items()}
        values = {} if scope.asked_host else values
        if (key := (*decided.items(), *values.items())) not in scripts:
            scripts[key] = run_lines.possible_commands(written, file.path, decided, values)
        if not conditions and "*" not in loose:
            break
    commands = [command for script in scripts.values() for command in script]
    readers = [command for command in commands if command.may_check(file.path)]
    prefixes = run_lines.filecheck_prefixes(readers)
    lines = [
        d
        for d in comments.scan(file.text, file.path, prefixes)
        if keywords.is_classic_check(d.keyword, prefixes)
    ]
    is_expanded = any(command.ttlit("expand") is not None for command in commands)
    for reader in (reader for reader in readers if not reader.checks(file.path) and not is_expanded):
        own = run_lines.filecheck_prefixes([reader])
        for directive in (d for d in lines if keywords.is_classic_check(d.keyword, own)):
            if any(syntax.placeholders(directive.keyword + directive.text, directive.line)):
                raise BadTest(
                    f"the FileCheck on line {reader.line} would see `${{...}}` as written; "
                    "call it directly, as `FileCheck %s`",
                    directive.line,
                )
