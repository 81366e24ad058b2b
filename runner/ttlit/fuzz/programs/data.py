"""A program's buffers, and its assertions on them. What they should hold comes from the interpreter."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from ttlit.base.arrays import Array, numeric
from ttlit.base.dtypes import DType
from ttlit.base.errors import CannotJudge, Problem
from ttlit.devices.interpreter.meaning import Meaning, Reading
from ttlit.fuzz.programs.elementwise import literal
from ttlit.fuzz.programs.study import Study
from ttlit.launch.arguments import View
from ttlit.launch.memory import Bytes

_LONGEST_LITERAL, _POOL, _WIDEST_RANGE = 32, 16, 2**32


@dataclass(frozen=True)
class _Assertion:
    name: str
    view: View
    reading: Reading
    places: Array

    def lines(self) -> list[str]:
        expected = _listed(_numbers(self.reading.values[self.places]))
        chosen = "" if self.places.size == self.reading.values.size else f"[{self.places.tolist()}]"
        if not self.view.dtype.is_float:
            got = f"got = {self.name}.cpu(){chosen}.tolist()"
            return [got, f"expected = {expected}", "assert got == expected, got"]
        tolerance = f"rtol=0, atol={literal(float(self.reading.bound[self.places].max()))}, equal_nan=True"
        return [
            f"got = {self.name}.cpu().double(){chosen}",
            f"torch.testing.assert_close(got, got.new_tensor({expected}), {tolerance})",
        ]

    def follows_from(self, meaning: Meaning) -> bool:
        other = meaning.read(self.view)
        return not (other.undetermined | self.reading.wrong(other.values))[self.places].any()


@dataclass(frozen=True)
class Data:
    lines: list[str]  # that make the buffers
    contents: list[Bytes]
    assertions: list[_Assertion]


def _listed(values: Sequence[float]) -> str:
    return f"[{', '.join(map(literal, values))}]"


def _numbers(values: Array) -> list[float]:
    return list(numeric(values).tolist())


def _drawn(values: list[float], dice: random.Random | None) -> tuple[str, list[float]]:
    """An expression, and its value. With `dice`, a long list is replaced by other numbers like its own."""
    count = len(values)
    if len(set(map(repr, values))) == 1:
        return f"{_listed(values[:1])} * {count}", values
    if not dice or count <= _LONGEST_LITERAL:
        return _listed(values), values
    if (
        all(math.isfinite(each) and each == int(each) for each in values)
        and max(values) - min(values) <= _WIDEST_RANGE
    ):
        whole = range(int(min(values)), int(max(values)) + 1)
        return f"random.choices({whole}, k={count})", dice.choices(whole, k=count)
    pool = values[:: count // _POOL][:_POOL]
    return f"random.choices({_listed(pool)}, k={count})", dice.choices(pool, k=count)


def _sample(reading: Reading, wanted: Array, most: int) -> Array:
    """All of a small buffer. Otherwise those with the tightest bounds come first, since they share one."""
    if wanted.size <= most:
        return np.flatnonzero(~reading.undetermined)
    places = np.flatnonzero(wanted)
    places = places[reading.bound[places] <= np.sort(reading.bound[places])[:most][-1]]
    return np.asarray(places[:: max(places.size // most, 1)][:most])


def _data(
    study: Study,
    buffers: Mapping[int, tuple[str, DType]],
    dice: random.Random | None,
    most: int,
    has_failed: bool,
) -> Data | None:
    """None if a test that `has_failed` does not on these numbers."""
    lines, contents, views = [], study.trial.initial_contents(), {}
    for storage, (name, dtype) in buffers.items():
        views[name] = view = View(storage, dtype, (contents[storage].size // dtype.size,), (1,))
        text, values = _drawn(_numbers(view.values(contents[storage])), dice)
        contents[storage] = torch.tensor(values, dtype=dtype.to_torch()).view(torch.uint8).numpy()
        lines.append(f'{name} = torch.tensor({text}, dtype=torch.{dtype.torch_name}, device="cuda")')
    meaning, results = study.meaning(study.module, contents), study.results(contents) if has_failed else None
    assertions = []
    for name, view in views.items():
        reading = meaning.read(view)
        # With no results to go by, these are the elements that the launch should change.
        if (wrong := reading.wrong(np.array(view.values((results or contents)[view.storage])))).any():
            assertions.append(_Assertion(name, view, reading, _sample(reading, wrong, most)))
    seeding = ["random.seed(0)"] if any("random." in line for line in lines) else []
    return None if results and not assertions else Data(seeding + lines, contents, assertions)


def data_for(study: Study, buffers: Mapping[int, tuple[str, DType]], most: int, *, has_failed: bool) -> Data:
    """`buffers` has each storage's name and type. At `most` that many elements of each are checked."""
    with suppress(Problem):  # other numbers may leave the kernel undefined
        if seeded := _data(study, buffers, random.Random(0), most, has_failed):
            return seeded
    if exact := _data(study, buffers, None, most, has_failed):
        return exact
    raise CannotJudge("the test's results are what its IR means")
