"""Evaluates a variant's arguments and references, and hands them on as plain memory."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ttlit.base import dtypes, limits
from ttlit.base.arrays import Array, from_tensor, numeric, rounded
from ttlit.base.errors import BadTest
from ttlit.header.expressions import creation, syntax
from ttlit.header.expressions.evaluation import literal_text
from ttlit.header.expressions.tensors import Descriptor, storage_key
from ttlit.header.model import Case, Definition, Expect, Located
from ttlit.header.scope import Scope
from ttlit.header.variants import overridden
from ttlit.launch.arguments import Argument, Storage, View
from ttlit.workload.expectation import Expectation, Tolerance, default_tolerance

_LITERAL_NAN = re.compile(r"[-+]?((torch\.|math\.)?nan|float\('nan'\))", re.I)


@dataclass(frozen=True, eq=False)
class Twin:
    """A `same(...)`: its reference is what another variant gives."""

    expect: Expect
    subject: View
    case: Case
    is_itself: bool


@dataclass(frozen=True, eq=False)
class Meant:
    """Elements whose reference is what the IR means."""

    name: str
    line: int
    subject: View
    tolerance: Tolerance | None = None  # in place of the derived bound


@dataclass(frozen=True, eq=False)
class Step:
    """One launch."""

    arguments: tuple[Argument, ...]
    grid: tuple[int, int, int]
    line: int | None = None  # of its LAUNCH, if it has one


@dataclass(frozen=True, eq=False)
class Workload:
    steps: tuple[Step, ...]
    storages: tuple[Storage, ...]
    arguments: tuple[Argument, ...]  # as INPUT, OUTPUT and SCRATCH define them
    expectations: tuple[Expectation, ...]
    twins: tuple[Twin, ...]
    meant: tuple[Meant, ...]
    idle: tuple[Expect, ...]  # which select no element

    @property
    def subjects(self) -> list[View]:
        """Of every EXPECT that is not blank."""
        known = [expectation.view for expectation in self.expectations]
        return known + [twin.subject for twin in self.twins] + [meant.subject for meant in self.meant]


def evaluate_workload(scope: Scope) -> Workload:
    file = scope.case.file
    grids = [_grid(scope, call.grid or file.grid) for call in file.calls] or [_grid(scope, file.grid)]
    memory = _Memory(scope)
    for definition in file.definitions:
        value = scope.defined(definition.name)
        if definition.is_argument:
            memory.add(definition, value)
    expectations, twins, meant, idle = [], [], [], []
    for expect in file.expects:
        subject = memory.subject(expect)
        if 0 in subject.shape:
            idle.append(expect)
        if expect.form == "interpreted":
            given = _tolerance(scope, expect, subject) if expect.keywords else None
            meant.append(Meant(expect.subject, expect.line, subject, given))
        elif expect.form == "same":
            twins.append(_twin(scope, expect, subject))
        elif expect.form != "blank":
            reference = _reference(scope, expect, subject)
            tolerance = _tolerance(scope, expect, subject) if expect.form == "close" else Tolerance()
            expectations.append(Expectation(expect.subject, expect.line, subject, reference, tolerance))
    storages, arguments = tuple(memory.storages), tuple(memory.arguments)
    steps = tuple(
        Step(tuple(memory.passed(text, call.line) for text in call.arguments), grid, call.line)
        for call, grid in zip(file.calls, grids, strict=False)
    )
    _require_passed(arguments, steps)
    steps = steps or (Step(arguments, grids[0]),)
    return Workload(steps, storages, arguments, tuple(expectations), tuple(twins), tuple(meant), tuple(idle))


def _require_passed(arguments: tuple[Argument, ...], steps: tuple[Step, ...]) -> None:
    passed = {argument.view.storage for step in steps for argument in step.arguments if argument.view}
    for argument in arguments if steps else ():
        if argument.role == "OUTPUT" and argument.view and argument.view.storage not in passed:
            message = f"no LAUNCH is given the OUTPUT `{argument.name}`; pass it to one, or remove it"
            raise BadTest(message, argument.line)


def _grid(scope: Scope, grid: Located | None) -> tuple[int, int, int]:
    if grid is None:
        return 1, 1, 1
    value = scope.evaluate(grid.text, grid.line)
    sizes = list(value) if isinstance(value, list | tuple) else [value]
    sizes = [size.item() if isinstance(size, torch.Tensor) and not size.ndim else size for size in sizes]
    if not 1 <= len(sizes) <= 3 or any(type(size) is not int or size < 1 for size in sizes):
        shown = syntax.shorten(repr(value))
        raise BadTest(
            f"GRID takes one to three positive integers, not {shown}; `cdiv` divides upward", grid.line
        )
    x, y, z = (*sizes, 1, 1)[:3]
    if x * y * z > limits.GRID_PROGRAMS or y > limits.GRID[1] or z > limits.GRID[2]:
        raise BadTest(
            f"the grid {x}, {y}, {z} is over the limit of {limits.GRID_PROGRAMS:,} programs, "
            f"or of {limits.GRID[1]:,} along y or z; use a smaller one",
            grid.line,
        )
    return x, y, z


def _dtype(tensor: torch.Tensor, line: int) -> dtypes.DType:
    dtype = dtypes.from_torch(tensor.dtype)
    if dtype is None:
        raise BadTest(f"ttlit has no type for {tensor.dtype}; use one of {', '.join(dtypes.DTYPES)}", line)
    return dtype


def as_array(tensor: torch.Tensor, line: int) -> Array:
    return from_tensor(tensor, _dtype(tensor, line))


class _Memory:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.storages: list[Storage] = []
        self.arguments: list[Argument] = []
        self._indices: dict[int, int] = {}

    def add(self, definition: Definition, value: Any) -> None:
        name, role, line = definition.name, definition.role, definition.line
        descriptor = value if isinstance(value, Descriptor) else None
        value = descriptor.tensor if descriptor else value
        if not isinstance(value, torch.Tensor):
            if role != "INPUT" or not (value is None or isinstance(value, bool | int | float)):
                wanted = (
                    "a tensor, a number or `null`" if role == "INPUT" else "a tensor, such as `empty(64)`"
                )
                shown = syntax.shorten(repr(value))
                fix = "; wrap the list in `tensor(...)`" if isinstance(value, list | tuple) else ""
                raise BadTest(f"{role} `{name}` must be {wanted}, not {shown}{fix}", line)
            self.arguments.append(Argument(name, role, line, scalar=value))
            return

        is_empty = self.scope.tensors.is_empty(value)
        if storage_key(value) not in self._indices:
            self._indices[storage_key(value)] = len(self.storages)
            data = torch.empty(0, dtype=torch.uint8).set_(value.untyped_storage()).numpy()
            self.storages.append(Storage(name, line, data, role != "INPUT", is_empty))
            limits.require_launchable(sum(storage.data.size for storage in self.storages), line)
        view = self._view(value, line)
        if role != "INPUT" and not self.storages[view.storage].writable:
            self._make_writable(definition, view)
        scalar = value.item() if value.ndim == 0 and not is_empty else None
        padding, rounds = (descriptor.padding, descriptor.round_f32_to_tf32) if descriptor else ("", False)
        self.arguments.append(Argument(name, role, line, scalar, view, padding, bool(rounds)))

    def passed(self, text: str, line: int) -> Argument:
        """An argument of a LAUNCH: a number, `null`, or a view of a buffer that is defined."""
        for argument in (argument for argument in self.arguments if argument.name == text):
            return replace(argument, line=line)
        is_name = text in self.scope.case.file.overridable
        value = self.scope.defined(text) if is_name else self.scope.evaluate(text, line)
        descriptor = value if isinstance(value, Descriptor) else None
        value = descriptor.tensor if descriptor else value
        if isinstance(value, torch.Tensor) and storage_key(value) in self._indices:
            view = self._view(value, line)
            roles = {each.role for each in self.arguments if each.view and each.view.storage == view.storage}
            role = next(role for role in ("OUTPUT", "SCRATCH", "INPUT") if role in roles)
            scalar = value.item() if value.ndim == 0 and role == "INPUT" else None
            padding, rounds = (
                (descriptor.padding, descriptor.round_f32_to_tf32) if descriptor else ("", False)
            )
            return Argument(text, role, line, scalar, view, padding, bool(rounds))
        if isinstance(value, torch.Tensor) and not value.ndim:
            value = self.scope.plain(text, line)
        if value is None or isinstance(value, bool | int | float):
            return Argument(text, "INPUT", line, scalar=value)
        raise BadTest(
            f"`{syntax.shorten(text)}` is neither a number nor a buffer that the launches share; "
            "define it with INPUT, OUTPUT or SCRATCH, and pass that or a view of it",
            line,
        )

    def _make_writable(self, definition: Definition, view: View) -> None:
        """An output may lie beside an input in one storage, but not over it."""
        storage = self.storages[view.storage]
        for other in self.arguments:
            if other.view and other.view.storage == view.storage:
                covered = np.zeros_like(storage.data)
                other.view.mark(covered)
                if view.bits(covered).any():
                    raise BadTest(
                        f"{definition.role} `{definition.name}` overlaps the INPUT `{other.name}`, "
                        f"which must not change; add `.clone()`, or make `{other.name}` an OUTPUT",
                        definition.line,
                    )
        self.storages[view.storage] = Storage(
            storage.name, storage.line, storage.data, True, storage.is_empty
        )

    def _view(self, tensor: torch.Tensor, line: int) -> View:
        index = self._indices[storage_key(tensor)]
        return View(
            index, _dtype(tensor, line), tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        )

    def subject(self, expect: Expect) -> View:
        output = self.scope.lookup(expect.output)
        chosen = self.scope.evaluate(expect.subject, expect.line) if _slices_only(expect) else None
        if chosen is not None and storage_key(chosen) == storage_key(output):
            return self._view(chosen, expect.line)
        # Indexing with tensors copies, so the same indexing is applied to the elements' positions.
        whole = self._view(output, expect.line)
        count = self.storages[whole.storage].data.size // whole.dtype.size
        creation.check_size(count, torch.int64)
        positions = torch.arange(count).as_strided(whole.shape, whole.strides, whole.offset)
        renamed = re.sub(rf"^\(?{expect.output}\b", "_positions", expect.subject)
        picked = self.scope.evaluate(renamed, expect.line, _positions=positions)
        return View(whole.storage, whole.dtype, tuple(picked.shape), positions=picked.numpy())


def _slices_only(expect: Expect) -> bool:
    """Whether the subject may be a view. torch cannot index every dtype with a list."""
    nodes = ast.walk(syntax.parse_expression(expect.subject, expect.line))
    return not any(isinstance(node, ast.List | ast.Compare) for node in nodes)


def _reference(scope: Scope, expect: Expect, subject: View) -> Array:
    line = expect.line
    value = scope.evaluate(expect.reference, line)
    try:
        scope.tensors.require_values(value)
    except BadTest as error:
        raise BadTest(error.message, line) from None
    reference = as_array(value, line) if isinstance(value, torch.Tensor) else _literal(value, subject, line)
    if reference.ndim and reference.shape != subject.shape:
        raise BadTest(
            f"`{expect.subject}` has the shape {list(subject.shape)}, but its reference has "
            f"{list(reference.shape)}; nothing is broadcast, so use `.reshape(...)` or `.expand(...)`",
            line,
        )
    written = ast.unparse(syntax.parse_expression(expect.reference, line))
    if not _LITERAL_NAN.fullmatch(written):
        require_numbers(reference, line)
    return reference


def is_all_nan(values: Array) -> bool:
    return bool(values.size and np.isnan(numeric(values.flat[:1])) and np.isnan(numeric(values)).all())


def require_numbers(reference: Array, line: int) -> None:
    if is_all_nan(reference):
        raise BadTest(
            "the reference is all NaN, which checks almost nothing; fix it, or write `== nan`", line
        )


def _literal(value: Any, subject: View, line: int) -> Array:
    try:
        items = np.array(value, dtype=object)
        numbers = [item.item() if isinstance(item, torch.Tensor) else item for item in items.flat]
        if not all(isinstance(number, bool | int | float) for number in numbers):
            raise ValueError
        whole = not subject.dtype.is_float and not any(isinstance(number, float) for number in numbers)
        # An extended float holds every 64-bit integer, signed or not, and every double.
        exact = np.array([np.longdouble(number) for number in numbers]).reshape(items.shape)
    except (ValueError, OverflowError, RuntimeError):
        raise BadTest(
            "the reference must be a number, a rectangular list of numbers, or a tensor", line
        ) from None
    if not subject.dtype.is_float:
        return exact.astype(np.int64) if whole and (np.abs(exact) < 2**63).all() else exact
    nearest = rounded(exact, subject.dtype)
    if (np.isfinite(exact) & ~np.isfinite(numeric(nearest))).any():
        raise BadTest(
            f"the literal is beyond the range of {subject.dtype}; write `inf` if that is meant", line
        )
    return nearest


def _tolerance(scope: Scope, expect: Expect, subject: View) -> Tolerance:
    given = {key: scope.plain(text, expect.line) for key, text in expect.keywords}
    for key, value in given.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
            shown = syntax.shorten(repr(value))
            raise BadTest(f"`{key}` must be a finite number that is not negative, not {shown}", expect.line)
    return Tolerance(**given) if given else default_tolerance(subject.dtype)


def twin_case(scope: Scope, expect: Expect) -> Case:
    values = {}
    for name, text in expect.keywords:
        if (literal := literal_text(scope.plain(text, expect.line))) is None:
            raise BadTest(f"`same` sets `{name}` to a number, string, dtype or tuple", expect.line)
        values[name] = literal
    return overridden(scope.case, values)


def _twin(scope: Scope, expect: Expect, subject: View) -> Twin:
    case = twin_case(scope, expect)
    # A sweep's own baseline is compared with a second run of itself; the other variants depend on it.
    changes = any(
        literal != literal_text(scope.lookup(name)) or case.file.listed_values(name) - {literal}
        for name, literal in case.values
        if name in dict(expect.keywords)
    )
    return Twin(expect, subject, case, is_itself=not changes)
