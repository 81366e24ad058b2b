"""Descriptors that a kernel writes to memory. Each use reads what is there at the time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.operations.descriptors import Descriptor, check_alignment
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, element_of
from ttlit.ir.types import Type

# The hardware's form is opaque, so this is one of our own, in as many bytes.
_WORDS, _WORD, _MARK, _MOST_AXES = 16, element_of(Type("i64")), 0x74746C6974, 5
_OPAQUE = doubts.Cause(doubts.FOLLOWED, "the bytes of a descriptor")
_SIZES = dict(enumerate((1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4))) | {14: 1}
_TF32, _PADDED_FP4 = (11, 12), 14


def _words_at(task: Task, pointer: Tensor) -> Tensor:
    return Tensor(task.number(pointer, "an address") + _WORD.size * np.arange(_WORDS))


@means("ttng.tensormap_create", ignoring="swizzle_mode")
def _create(site: Site) -> Compute:
    """The block and its swizzle are those of the type that it is then used as."""
    site.choice("interleave_layout", {0: None})
    size, kind, pads_with_nan = (
        site.choice("elem_type", _SIZES),
        site.attribute("elem_type"),
        site.attribute("fill_mode"),
    )

    def compute(task: Task, place: Tensor, *operands: Tensor) -> None:
        groups = site.grouped((place, *operands))[1:]
        (base,), _, shape, strides, steps = ([task.number(n, "an address") for n in each] for each in groups)
        if set(steps) != {1}:
            raise site.lacks("with an `element_stride` other than 1")
        check_alignment(task, base, [*(stride // size for stride in strides[::-1]), 1], size)
        shape[0] //= 2 if kind == _PADDED_FP4 else 1
        words = np.zeros(_WORDS, np.int64)
        words[:6] = _MARK, base, len(shape), size, pads_with_nan, kind in _TF32
        words[6 : 6 + len(shape)] = shape[::-1]
        words[6 + _MOST_AXES : 6 + _MOST_AXES + len(shape)] = *strides[::-1], size
        task.run.memory.store(
            task, _words_at(task, place), None, Tensor(words, None, _OPAQUE.at(site.line)), _WORD
        )

    return compute


@dataclass(frozen=True)
class _Stored(Descriptor):
    place: Any = None

    def _current(self, task: Task, element: Element, rank: int) -> Descriptor:
        words = task.run.memory.load(task, _words_at(task, self.place), None, _WORD.filled((1,)), _WORD)
        mark, base, axes, size, pads_with_nan, rounds, *rest = words.data.tolist()
        if mark != _MARK:
            if not np.all(doubts.is_known(words.doubt)):
                raise task.undefined("a descriptor is used before `tensormap_create` has written it")
            raise task.lacks("the hardware's form of a descriptor, which this kernel did not make itself")
        if (axes, size) != (rank, element.size):
            raise task.lacks(
                "a descriptor that is used with another rank or size of element than it was made with"
            )
        strides = [stride // size for stride in rest[_MOST_AXES : _MOST_AXES + axes]]
        return Descriptor(base, rest[:axes], strides, bool(pads_with_nan), bool(rounds))

    def load(self, task: Task, coordinates: Sequence[Any], element: Element) -> Tensor:
        return self._current(task, element, len(coordinates)).load(task, coordinates, element)

    def store(self, task: Task, coordinates: Sequence[Any], value: Tensor, element: Element) -> None:
        self._current(task, element, len(coordinates)).store(task, coordinates, value, element)

    def reduce(self, task: Task, coordinates: Sequence[Any], value: Tensor, kind: str, type_: Type) -> None:
        self._current(task, element_of(type_), len(coordinates)).reduce(task, coordinates, value, kind, type_)


@means("ttng.reinterpret_tensor_descriptor")
def _reinterpret(site: Site) -> Compute:
    return lambda task, pointer: _Stored(0, (), (), place=pointer)
