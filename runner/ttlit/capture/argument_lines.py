"""The header lines that give a launch's arguments, and what is expected of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.dtypes import DTYPES, DType
from ttlit.base.errors import Failure, Problem
from ttlit.capture.call import Call, Unsupported, regions_of
from ttlit.capture.plan import OBSERVED
from ttlit.capture.rounding import Spread
from ttlit.capture.values import Values, is_all_nan, number, sizes
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.launch.arguments import Argument, View
from ttlit.launch.memory import Bytes
from ttlit.verdict.numbers import wrong_elements
from ttlit.workload.expectation import Tolerance

# Where the interpreter determines a smaller share of an output, the observed values are expected as well.
_ENOUGH = 0.5


@dataclass(frozen=True, eq=False)
class Observation:
    """What a launch found and left in each region."""

    before: Sequence[Bytes]
    after: Sequence[Bytes]
    spread: Spread
    # For regions that the kernel does not read: 0xFF for each byte that it wrote.
    written: Mapping[int, Bytes] = field(default_factory=dict)
    # What runs with the programs in other orders left.
    reordered: Sequence[Sequence[Bytes]] = ()
    caveats: Sequence[str] = ()  # why another run may differ all the same
    # Gives what the IR means, when the regions that it is given start undefined. May raise a Problem.
    interpret: Callable[[Collection[int]], Meaning] | None = None


def _is_contiguous(view: View) -> bool:
    steps = [math.prod(view.shape[axis + 1 :]) for axis in range(len(view.shape))]
    return all(n == 1 or a == b for n, a, b in zip(view.shape, view.strides, steps, strict=True))


def _cover(views: Sequence[View], size: int) -> Bytes:
    mask = np.zeros(size, np.uint8)
    for view in views:
        view.mark(mask)
    return mask


class BufferLines:
    """With no `before` the contents are made up, and with no `observation` each EXPECT is a blank."""

    def __init__(
        self, call: Call, values: Values, before: Sequence[Bytes] | None, observation: Observation | None
    ) -> None:
        self._call, self._values, self._before, self._observation = call, values, before, observation
        self._taken = {argument.name for argument in call.arguments}
        self._views = {a.name: a.view for a in call.arguments if a.view}
        self._roles = dict.fromkeys(self._taken, "INPUT")
        self._empty: set[int] = set()
        self._storage_names: dict[int, tuple[str, DType]] = {}
        self.definitions: list[str] = []
        self.expectations: list[str] = []
        self.unordered: list[str] = []  # outputs that are not checked, because they depend on timing
        self.is_exact = True
        self.observed: list[str] = []  # outputs that are held to what was observed
        self.spare: list[str] = []  # such expectations for the others, which are held to the interpreter
        self.wrong: list[str] = []  # how outputs differ from what the IR means
        self.gap = ""  # why the interpreter cannot judge

        call.require_header_form()
        for index in range(len(call.regions)):
            self._assign_roles(index)
        if observation is None and self._views and not self.outputs:
            self._roles[next(iter(self._views))] = "OUTPUT"  # only a test with an output is launched
        self._meaning = self._interpret()
        for name in self.outputs:
            self._expect(name, self._views[name])
        self.definitions = [line for argument in call.arguments for line in self._define(argument)]

    @property
    def outputs(self) -> list[str]:
        return [name for name in self._views if self._roles[name] == "OUTPUT"]

    def _sharing(self, index: int) -> dict[str, View]:
        return {name: view for name, view in self._views.items() if view.storage == index}

    def _new_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _assign_roles(self, index: int) -> None:
        call, seen, size = self._call, self._observation, self._call.regions[index].size
        writers = [a for a in call.writers if a.view and a.view.storage == index]
        if seen and self._before:
            written = seen.written.get(index, (seen.after[index] != self._before[index]).view(np.uint8))
            if written.any() and not writers:
                writers = [a for a in call.arguments if a.view and a.view.storage == index]
            self._cover_writes(writers, written)
            if index in seen.written and written.any():
                whole = [np.isin(self._views[a.name].bits(written), self._whole_elements(a)) for a in writers]
                self._empty |= {index} if all(each.all() for each in whole) else set()
        elif writers and index not in regions_of(call.readers):
            self._empty.add(index)
        if not writers:
            return
        # An argument that overlaps an output changes with it.
        names = {argument.name for argument in writers}
        while len(self._sharing(index)) > len(names):
            covered = _cover([self._views[name] for name in names], size)
            overlapping = {name for name, view in self._sharing(index).items() if view.bits(covered).any()}
            if overlapping <= names:
                break
            names |= overlapping
        self._roles |= dict.fromkeys(names, "OUTPUT")

    def _whole_elements(self, argument: Argument) -> Array:
        size = self._views[argument.name].dtype.size
        return np.array([0, 256**size - 1], f"u{size}")

    def _cover_writes(self, writers: Sequence[Argument], written: Bytes) -> None:
        """A kernel knows only where a tensor starts, and programs pass slices to give it an offset."""

        def is_covered() -> bool:
            return not (written & ~_cover([self._views[a.name] for a in writers], written.size)).any()

        for argument in writers:
            if not argument.padding and not is_covered():
                self._views[argument.name] = self._call.rest_of_region(self._views[argument.name])
        if writers and not is_covered():
            raise Unsupported(f"it writes outside `{writers[0].name}`, where no EXPECT can look")

    def _interpret(self) -> Meaning | None:
        try:
            seen = self._observation
            return seen.interpret(self._empty) if seen and seen.interpret and self.outputs else None
        except Problem as problem:
            kind = f"{problem.kind}, " if isinstance(problem, Failure) else ""
            self.gap = kind + problem.message.partition("\n")[0]
            return None

    def _judge(self, name: str, view: View, seen: Observation) -> tuple[float, bool]:
        """The share of the written elements that the IR determines, and whether any is wrong."""
        if not self._meaning:
            return 0, False
        reading, after = self._meaning.read(view), np.array(view.values(seen.after[view.storage]))
        wrong, written = reading.wrong(after), np.ones(view.shape, bool)
        if view.storage in self._empty:
            written = np.asarray(view.bits(seen.written[view.storage]) != 0)
            wrong = np.where(written, wrong | reading.unwritten, ~reading.undetermined)
        if wrong.any():
            self.wrong.append(f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements of `{name}`")
        determined = np.count_nonzero(written & ~reading.undetermined)
        if written.any() and not determined and not wrong.any():
            self.gap = f"it determines no element of `{name}`, for {reading.causes()[0][1]}"
        return int(determined) / max(int(written.sum()), 1), bool(wrong.any())

    def _expect(self, name: str, view: View) -> None:
        seen = self._observation
        if seen is None:
            self.expectations.append(f"EXPECT: {name} == ...")
            return
        subject, observed = name, np.array(view.values(seen.after[view.storage]))
        chosen: tuple[slice, ...] | Array = ()
        if view.storage in self._empty:
            subject, chosen = self._written_part(name, np.asarray(view.bits(seen.written[view.storage]) != 0))
            observed = np.asarray(observed[chosen])
        share, is_wrong = self._judge(name, view, seen)
        if not observed.size and not is_wrong:
            self._roles[name] = "INPUT"
            return
        tolerance = seen.spread.tolerance(observed)
        others = [np.asarray(view.values(after[view.storage])[chosen]) for after in seen.reordered]
        is_unordered = any(wrong_elements(other, observed, tolerance).any() for other in others)
        if is_unordered and not (share or is_wrong):
            self._roles[name] = "SCRATCH"
            self.unordered.append(name)
            return
        claim = self._observed_claim(name, subject, observed, tolerance) if observed.size else ""
        if share or is_wrong:
            self.expectations.append(f"EXPECT: interpreted({name if is_wrong else subject})")
        if share < _ENOUGH and not (is_wrong or is_unordered):
            self.expectations.append(f"EXPECT: {claim}")
            self.observed.append(name)
            self.is_exact &= not claim.startswith("close(")
        elif claim:
            self.spare.append(claim)

    def _observed_claim(self, name: str, subject: str, observed: Array, tolerance: Tolerance) -> str:
        if is_all_nan(observed):
            return f"{subject} == nan"
        reference = self._new_name(f"{name}{OBSERVED}")
        values = self._values.expression(observed, self._views[name].dtype, reference)
        self.expectations.append(f"LET: {reference} = {values}")
        return (
            f"close({subject}, {reference}, {tolerance})" if tolerance.rtol else f"{subject} == {reference}"
        )

    def _written_part(self, name: str, written: Array) -> tuple[str, tuple[slice, ...] | Array]:
        if written.all():
            return name, ()
        if not written.any():
            return name, written
        box = tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in np.nonzero(written))
        if written[box].all():
            ranges = zip(box, written.shape, strict=True)
            bounds = ", ".join(
                f"{part.start or ''}:{'' if part.stop == n else part.stop}" for part, n in ranges
            )
            return f"{name}[{bounds}]", box
        mask = self._new_name(f"{name}_written")
        flags = self._values.expression(written.view(np.uint8), DTYPES["u8"], mask)
        self.expectations.append(f"LET: {mask} = {flags}")
        return f"{name}[{mask} == 1]", written

    def _contents(self, view: View, name: str) -> str:
        """A contiguous tensor of the view's elements, as the launch found them."""
        if view.storage in self._empty:
            return f"empty({sizes(view.shape)}, dtype={view.dtype})"
        if self._before is None:
            return f"{'randn' if view.dtype.is_float else 'zeros'}({sizes(view.shape)}, dtype={view.dtype})"
        return self._values.expression(np.array(view.values(self._before[view.storage])), view.dtype, name)

    def _define(self, argument: Argument) -> list[str]:
        name, lines = argument.name, []
        view = self._views.get(name)
        if view is None:
            return [f"INPUT: {name} = {'null' if argument.scalar is None else number(argument.scalar)}"]
        tensor = self._alone(name, view)
        if tensor is None:
            if view.storage not in self._storage_names:
                lines.append(self._define_storage(view.storage))
            storage, dtype = self._storage_names[view.storage]
            storage += "" if dtype == view.dtype else f".view({view.dtype})"
            tensor = f"{storage}.as_strided({view.shape}, {view.strides}, {view.offset})"
        if argument.padding:
            padding = ', padding="nan"' if argument.padding == "nan" else ""
            rounding = ", round_f32_to_tf32=True" if argument.round_f32_to_tf32 else ""
            tensor = f"desc({tensor}{padding}{rounding})"
        return [*lines, f"{self._roles[name]}: {name} = {tensor}"]

    def _alone(self, name: str, view: View) -> str | None:
        """The expression for a tensor that has its region to itself, and fills it."""
        region_size = self._call.regions[view.storage].size
        if len(self._sharing(view.storage)) > 1 or math.prod(view.shape) * view.dtype.size != region_size:
            return None
        # A descriptor's stride counts even where its size is 1.
        if 1 in view.shape and any(a.name == name and a.padding for a in self._call.arguments):
            return None
        if _is_contiguous(view):
            return self._contents(view, name)
        order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
        shape, strides = (tuple(each[axis] for axis in order) for each in (view.shape, view.strides))
        stored = replace(view, shape=shape, strides=strides)
        if not _is_contiguous(stored):
            return None
        back = tuple(order.index(axis) for axis in range(len(order)))
        return self._contents(stored, name) + (".T" if back == (1, 0) else f".permute{back}")

    def _define_storage(self, index: int) -> str:
        region = self._call.regions[index]
        dtypes = [view.dtype for view in self._sharing(index).values()]
        widest = max(dtypes, key=lambda dtype: dtype.size)
        name = self._new_name(f"{region.name}_storage")
        self._storage_names[index] = name, widest
        count = -(-region.size // widest.size)
        if self._before is None or index in self._empty:
            return f"LET: {name} = {self._contents(View(index, widest, (count,), (1,)), name)}"
        padded = np.pad(self._before[index], (0, count * widest.size - region.size))
        return f"LET: {name} = {self._values.expression(padded.view(widest.to_numpy()), widest, name)}"
