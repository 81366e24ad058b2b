"""The names of one variant, each evaluated when it is first needed."""

from __future__ import annotations

import ast
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from ttlit.base import dtypes, limits
from ttlit.base.errors import BadTest, CannotJudge, Kind, OverLimit, Problem
from ttlit.base.targets import Target
from ttlit.header import keywords
from ttlit.header.expressions import syntax, vocabulary
from ttlit.header.expressions.budget import Budget
from ttlit.header.expressions.evaluation import Evaluation, count_items, ir_text, is_tensor, literal_text
from ttlit.header.model import Call, Case, Check, ExpectError, TestFile
from ttlit.ir import scanner
from ttlit.ir.pipelines import Pass, parse_pipeline

if TYPE_CHECKING:
    from ttlit.header.expressions.tensors import Tensors


class HostFacts(Protocol):
    """What a header can ask about the place where it runs."""

    @property
    def device_names(self) -> tuple[str, ...]: ...
    @property
    def suite_features(self) -> Collection[str]: ...
    @property
    def timeout(self) -> float: ...
    def default_target(self) -> Target: ...
    def device_name(self, target: Target) -> str: ...
    def num_sms(self, target: Target) -> int: ...
    def triton_version(self) -> tuple[int, ...]: ...


def _explained(compute: Callable[[], Any], text: str, line: int | None) -> Any:
    try:
        return compute()
    except Problem as problem:
        if type(problem) in (BadTest, OverLimit, CannotJudge) and problem.line is None:
            raise type(problem)(problem.message, line) from None
        raise
    except MemoryError:
        raise CannotJudge("there is not enough memory to evaluate the header", line) from None
    except RecursionError:
        raise BadTest("the definitions are nested too deeply; use fewer steps", line) from None
    except Exception as error:  # torch reports a misuse with any kind of exception
        reason = str(error).strip().split("\n")[0] or type(error).__name__
        raise BadTest(
            f"cannot evaluate `{syntax.shorten(text)}`: {syntax.shorten(reason, 300)}", line
        ) from None


def constant_text(node: ast.expr, line: int | None) -> str:
    """The canonical spelling of a `PARAM` value."""

    def refuse() -> NoReturn:
        raise BadTest(
            f"`{ast.unparse(node)}` is not a number, string, dtype or tuple; use LET for tensors", line
        )

    for name, called in syntax.free_names(node):
        if not called and name not in vocabulary.VALUES - vocabulary.HOST_NAMES:
            hint = vocabulary.suggestion(name) if name in dtypes.OTHER_SPELLINGS else ""
            advice = f'a PARAM takes constants, and strings are quoted: "{name}"'
            raise BadTest(f"unknown name `{name}`; {advice}{hint}", line)
    evaluation = Evaluation(dict[str, Any]().__getitem__, refuse, "", Budget(math.inf))
    return literal_text(_explained(lambda: evaluation.value(node), ast.unparse(node), line)) or refuse()


def template_lines(file: TestFile) -> Iterator[tuple[int, str]]:
    """The text in which `${...}` is replaced: the IR, check lines and RUN lines."""
    for number, line in enumerate(file.text.split("\n"), 1):
        if "${" in line:
            yield number, line[: code_end(line)]
    for directive in file.directives:
        if keywords.is_template(directive.keyword):
            yield directive.line, f"{directive.keyword}: {directive.text}"


def code_end(line: str) -> int:
    """Where the comment starts. `//` inside `${...}` is a division."""
    position = 0
    while (comment := scanner.comment_start(line[position:])) is not None:
        opening = line.find("${", position, position + comment)
        if opening < 0:
            return position + comment
        try:
            position = opening + next(syntax.placeholders(line[opening:], None))[1]
        except (BadTest, StopIteration):
            return position + comment
    return len(line)


class Scope:
    def __init__(self, case: Case, host: HostFacts, seed: int = 0, *, is_rehearsal: bool = False) -> None:
        self.case = case
        self.host = host
        self.seed = seed
        file = case.file
        self._lines = {name: param.line for param in file.params for name in param.names}
        self._lines |= {definition.name: definition.line for definition in file.definitions}
        self._texts = {definition.name: definition.text for definition in file.definitions} | dict(
            case.values
        )
        self._values: dict[str, Any] = {}
        self._pending: set[str] = set()
        self._budget = Budget(host.timeout)
        self._items = 0
        self._is_rehearsal = is_rehearsal
        self.asked_host = False

    @functools.cached_property
    def tensors(self) -> Tensors:
        with self._budget.spending(counts=False):
            from ttlit.header.expressions.tensors import Tensors

        # Not a method: a cycle would keep every tensor until the next collection.
        rehearse = functools.partial(_rehearse, self.case, self.host, self.seed, self._budget)
        file = self.case.file
        return Tensors(
            file.data_beside or file.path, self.seed, self._budget, None if self._is_rehearsal else rehearse
        )

    def defined(self, name: str) -> Any:
        """The value as its line gave it: a descriptor is still a descriptor."""
        if name not in self._values:
            if name in self._pending:
                raise BadTest(f"`{name}` depends on itself", self._lines[name])
            self._pending.add(name)
            try:
                self._values[name] = self.evaluate(self._texts[name], self._lines[name], stream=name)
            finally:
                self._pending.remove(name)
            self._items += count_items(self._values[name])
            if self._items > limits.HEADER_ITEMS:
                message = f"the header's lists are over {limits.HEADER_ITEMS:,} items in all; use tensors"
                raise OverLimit(message, self._lines[name])
        return self._values[name]

    def lookup(self, name: str) -> Any:
        if name in self._texts:
            value = self.defined(name)
            return value.tensor if type(value).__name__ == "Descriptor" else value
        if name == "target":
            return self.case.target.name
        if name not in vocabulary.HOST_NAMES:
            raise KeyError(name)
        self.asked_host = True
        return self.host.num_sms(self.case.target) if name == "num_sms" else self.host.triton_version()

    def evaluate(self, text: str, line: int | None, *, stream: str = "", **local: Any) -> Any:
        node = syntax.parse_expression(text, line)
        evaluation = Evaluation(self.lookup, lambda: self.tensors, stream, self._budget)
        with self._budget.spending():
            return _explained(lambda: evaluation.value(node, local), text, line)

    def plain(self, text: str, line: int | None) -> Any:
        """Evaluates, and turns a tensor of no dimensions into its number."""
        value = self.evaluate(text, line)
        if is_tensor(value) and value.ndim == 0:
            _explained(lambda: self.tensors.require_values(value), text, line)
            return value.item()
        return value

    def holds(self, condition: str, line: int) -> bool:
        value = self.plain(condition, line)
        if not isinstance(value, bool | int):
            raise BadTest(
                f"`{syntax.shorten(condition)}` is not a condition; compare it with something", line
            )
        return bool(value)

    def substitute(self, text: str, line: int) -> str:
        pieces, position = [], 0
        for start, end, expression in syntax.placeholders(text, line):
            value = self.plain(expression, line)
            pieces += [text[position:start], _explained(functools.partial(ir_text, value), expression, line)]
            position = end
        return "".join(pieces) + text[position:]

    def ir(self) -> str:
        """The IR alone. Comment lines stay as empty lines, so every line keeps its number."""
        lines = enumerate(self.case.file.text.split("\n"), 1)
        text = "\n".join(self.substitute(line[: code_end(line)].rstrip(), number) for number, line in lines)
        return scanner.with_plain_spaces(text)

    def expanded(self) -> str:
        """The whole file, with `${...}` replaced wherever it applies."""
        file = self.case.file
        templated = {d.line for d in file.directives if keywords.is_template(d.keyword)}
        lines = []
        for number, line in enumerate(file.text.split("\n"), 1):
            end = len(line) if number in templated else code_end(line)
            lines.append(self.substitute(line[:end], number) + line[end:])
        return "\n".join(lines)

    def options(self, call: Call | None = None) -> dict[str, Any]:
        given = (*self.case.file.options, *(call.options if call else ()))
        return {name: self.plain(value.text, value.line) for name, value in given}

    def passes(self) -> tuple[Pass, ...]:
        lists = (parse_pipeline(self.substitute(p.text, p.line), p.line) for p in self.case.file.passes)
        return tuple(itertools.chain(*lists))

    def expected_errors(self) -> list[ExpectError]:
        return [error for error in self.case.file.expect_errors if self.holds(error.condition, error.line)]

    def expected_failure(self) -> Kind | None:
        """The one kind that this variant's XFAIL absorbs. None stands for any."""
        return next((f.kind for f in self.case.file.fails_with if self.holds(f.condition, f.line)), None)

    def resolved(self, check: Check) -> Check:
        """With this variant's values in its pattern and its count."""
        kind = self.substitute(check.kind, check.line)
        if kind != check.kind and not re.fullmatch(r"TOTAL-\d{1,6}|COUNT-[1-9]\d{0,5}", kind):
            raise BadTest(
                f"`{check.kind}` is `{kind}` here; give a whole number, from 1 for COUNT", check.line
            )
        return replace(check, kind=kind, pattern=self.substitute(check.pattern, check.line))

    def applies(self, check: Check) -> bool:
        whens = {when.name: when.line for when in self.case.file.whens}
        if self.case.is_retargeted:  # the lines were written for other targets' code
            return False
        return check.stage.lower() in self.case.target.backend.stages and all(
            self.holds(name, whens[name]) if name in whens else name == self.case.target.suffix
            for name in check.conditions
        )


def _rehearse(case: Case, host: HostFacts, seed: int, budget: Budget) -> None:
    """Evaluates a header on tensors that have no memory, to refuse it before it takes any."""
    import torch

    scope, buffers = Scope(case, host, seed, is_rehearsal=True), {}
    with torch.device("meta"), budget.spending(counts=False):
        for definition in case.file.definitions:
            try:
                value = scope.lookup(definition.name)
            except OverLimit:
                raise
            except Problem:  # such as a shape that depends on values
                continue
            if definition.is_argument and is_tensor(value):
                buffers[id(value.untyped_storage())] = value.untyped_storage().nbytes()
                limits.require_launchable(sum(buffers.values()), definition.line)
