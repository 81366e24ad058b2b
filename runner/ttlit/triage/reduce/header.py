"""The header of one variant, with no PARAM left in it, and the ways to make it smaller."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from ttlit.base.targets import Target
from ttlit.header.expressions import syntax
from ttlit.header.expressions.evaluation import literal_text
from ttlit.header.model import Case, Definition, Expect
from ttlit.header.scope import Scope
from ttlit.running.options import Options
from ttlit.running.run import compile_request

_WIDTH = 108


@dataclass(frozen=True)
class Reference:
    """One EXPECT line."""

    output: str
    text: str
    derived: bool = False  # from the good configuration's run, where the user's line had stopped holding


@dataclass(frozen=True)
class Header:
    target: Target
    switches: tuple[str, ...] = ()  # whole directives, any of which can be tried without
    options: tuple[tuple[str, str], ...] = ()
    grid: str = ""
    definitions: tuple[Definition, ...] = ()
    references: tuple[Reference, ...] = ()
    checks: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[Definition]:
        return [definition for definition in self.definitions if definition.is_argument]

    def count(self, option: str, default: int) -> int:
        text = dict(self.options).get(option, "")
        return int(text) if text.isdecimal() else default

    def with_option(self, name: str, text: str | None) -> Header:
        """None takes it out."""
        options = {**dict(self.options), name: text}
        return replace(
            self, options=tuple((key, value) for key, value in options.items() if value is not None)
        )

    def lines(self) -> list[str]:
        # Values first, as one reads them. Their order among themselves is the user's.
        lines = [f"TARGETS: {self.target}", *self.switches]
        if self.options:
            lines.append(f"OPTIONS: {', '.join(f'{name}={text}' for name, text in self.options)}")
        lines += [f"{d.role}: {d.name} = {d.text}" for d in self.definitions]
        if self.grid:
            lines.append(f"GRID: {self.grid}")
        for reference in self.references:
            wrapped = [f"EXPECT: {reference.text}"]
            if reference.derived:
                wrapped = textwrap.wrap(
                    wrapped[0], _WIDTH - 5, subsequent_indent="  ", break_on_hyphens=False
                )
            lines += [*(f"{line} \\" for line in wrapped[:-1]), wrapped[-1]]
        return [*lines, *self.checks]

    def size(self) -> tuple[int, int, int]:
        """The data files that the inputs need, the text, then its numbers. EXPECT lines follow from those."""
        text = "\n".join(replace(self, references=()).lines())
        return len(re.findall(r"\bload\(", text)), len(text), sum(map(int, re.findall(r"\b\d{1,18}\b", text)))

    def rewritten(self, change: Callable[[str], str]) -> Header:
        """With `change` applied to every expression."""
        return replace(
            self,
            options=tuple((name, change(text)) for name, text in self.options),
            grid=self.grid and change(self.grid),
            definitions=tuple(replace(d, text=change(d.text)) for d in self.definitions),
            references=tuple(r if r.derived else replace(r, text=change(r.text)) for r in self.references),
        )

    def pruned(self) -> Header:
        """Without the LET lines that nothing needs."""
        texts = [self.grid, *(text for _, text in self.options), *(d.text for d in self.arguments)]
        needed = {name for text in (*texts, *(r.text for r in self.references)) for name in _names(text)}
        kept: list[Definition] = []
        for definition in reversed(self.definitions):
            if definition.is_argument or definition.name in needed:
                needed |= _names(definition.text)
                kept.insert(0, definition)
        return replace(self, definitions=tuple(kept))

    def held_to_the_ir(self, outputs: Collection[str]) -> Header:
        """Those outputs are all that is checked, and the interpreter says what they must be."""
        definitions = tuple(
            replace(d, role="SCRATCH") if d.role == "OUTPUT" and d.name not in outputs else d
            for d in self.definitions
        )
        references = tuple(Reference(output, f"interpreted({output})") for output in outputs)
        return replace(self, definitions=definitions, references=references).pruned()

    def with_definition(self, name: str, **changes: str) -> Header:
        definitions = tuple(replace(d, **changes) if d.name == name else d for d in self.definitions)  # type: ignore[arg-type]
        outputs = {definition.name for definition in definitions if definition.role == "OUTPUT"}
        references = tuple(reference for reference in self.references if reference.output in outputs)
        return replace(self, definitions=definitions, references=references).pruned()


def _names(text: str) -> set[str]:
    # More than the free names does no harm, and an EXPECT is not always one expression.
    return set(re.findall(r"(?<![\w.])[A-Za-z_]\w*(?!\w|\s*=[^=])", text))


def definitions_of(case: Case) -> tuple[Definition, ...]:
    """Every name of the variant, with each PARAM and WHEN as a LET."""
    file, values = case.file, dict(case.values)
    definitions = [Definition("LET", name, values.pop(name), 0) for p in file.params for name in p.names]
    definitions += [
        replace(d, text=values.get(d.name, d.text), role="LET" if d.role == "WHEN" else d.role)
        for d in sorted(file.definitions, key=lambda definition: definition.role != "WHEN")
    ]
    return tuple(definitions)


def flattened(scope: Scope, *, launches: bool) -> Header:
    """`${...}` and PARAM are gone, and each LET that stands for a constant is written out."""
    case, file = scope.case, scope.case.file
    allowed = (f"ALLOW: {d.text}" for d in file.directives if d.keyword == "ALLOW" and launches)
    errors = (f"EXPECT-ERROR: {literal_text(error.message)}" for error in scope.expected_errors())
    frontend = ["FRONTEND-PASSES: on"] if compile_request(scope, Options()).frontend_passes else []
    header = Header(
        target=case.target,
        switches=(*frontend, *(f"PASSES: {each}" for each in scope.passes()), *allowed),
        options=tuple((name, literal_text(value) or repr(value)) for name, value in scope.options().items()),
        checks=(*errors, *_check_lines(scope)),
    )
    if not launches:
        return header
    references = tuple(Reference(e.output, _expect_text(e)) for e in file.expects if e.form != "same")
    header = replace(
        header,
        grid=file.grid.text if file.grid else "",
        definitions=definitions_of(case),
        references=references,
    ).pruned()
    for definition in header.definitions:
        # num_sms and the release differ between the two configurations, and must go on doing so.
        fresh = Scope(case, scope.host, scope.seed)
        text = literal_text(fresh.lookup(definition.name)) if definition.role == "LET" else None
        if text is not None and not fresh.asked_host:
            header = header.rewritten(partial(_inlined, definition.name, text))
    return header.pruned()


def _expect_text(expect: Expect) -> str:
    if expect.form != "equal":
        return expect.text
    reference = syntax.parse_expression(expect.reference, None)
    loose = isinstance(reference, ast.Compare | ast.BoolOp | ast.IfExp | ast.Tuple)
    return f"{expect.subject} == {f'({ast.unparse(reference)})' if loose else expect.reference}"


def _check_lines(scope: Scope) -> Iterator[str]:
    for check in map(scope.resolved, filter(scope.applies, scope.case.file.checks)):
        suffix = (f"-{check.kind}" if check.kind else "") + ("{LITERAL}" if check.literal else "")
        yield f"{check.stage}{suffix}: {check.pattern}".rstrip()


def _inlined(name: str, value: str, text: str) -> str:
    tree = ast.parse(text, mode="eval")
    if (name, False) not in syntax.free_names(tree):
        return text
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    is_bound = any(
        isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in ast.walk(tree)
    )

    class Inline(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(value, mode="eval").body if node.id == name and id(node) not in called else node

    return text if is_bound else ast.unparse(Inline().visit(tree))


HeaderEdit = Callable[[Header], Header]


def header_edits(header: Header, plainer: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, HeaderEdit]]:
    """`plainer` has, for each argument, simpler values of its type and shape."""
    for switch in header.switches:
        yield "drop-directive", partial(_without_switch, switch)
    for name, _ in header.options:
        yield "drop-option", partial(Header.with_option, name=name, text=None)
    for line in header.checks[:-1]:
        yield "drop-check", partial(_without_check, line)
    for argument in header.arguments:
        for text in plainer.get(argument.name, ()):
            yield "plainer-argument", partial(Header.with_definition, name=argument.name, text=text)


def _without_switch(line: str, header: Header) -> Header:
    return replace(header, switches=tuple(each for each in header.switches if each != line))


def _without_check(line: str, header: Header) -> Header:
    return replace(header, checks=tuple(each for each in header.checks if each != line))
