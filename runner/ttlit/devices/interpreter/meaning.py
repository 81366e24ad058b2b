"""What a launch means: the memory that it leaves, and how sure each element is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ttlit.base.formats import Array, Values
from ttlit.devices.interpreter import bounds, doubts
from ttlit.devices.interpreter.doubts import Doubts, Mask, gravest
from ttlit.devices.interpreter.memory import Index
from ttlit.devices.interpreter.tasks import Run
from ttlit.devices.interpreter.values import Element, Tensor, element_of, unsigned
from ttlit.ir.types import Type
from ttlit.launch.arguments import View


@dataclass(frozen=True, eq=False)
class Reading:
    """Elements, in arrays of one shape."""

    values: Array  # as `View.values` gives them
    bound: Values  # how far a right compiler's may be from each; 0 where it must be equal
    doubts: Doubts  # not 0 where it is undetermined; see `doubts.explain`
    unwritten: Mask  # in an `empty` buffer, and never stored; these are undetermined too
    element: Element
    has_signed_zeros: bool = False  # so that one zero is wrong in place of the other

    @classmethod
    def of(cls, tensor: Tensor, element: Element, values: Array, unwritten: Mask) -> Reading:
        bound, doubt = np.zeros(values.shape), gravest(tensor.doubt, np.zeros(tensor.data.shape, np.uint32))
        if tensor.error is not None:
            bound = tensor.error.reshape(values.shape)
            is_wide = (tensor.error > 0) & (tensor.error >= np.abs(element.format.values(tensor.data)))
            doubt = np.where(doubt, doubt, is_wide * doubts.TOO_WIDE.at(None))
        return cls(values, bound, doubt.reshape(values.shape), unwritten.reshape(values.shape), element)

    @property
    def undetermined(self) -> Mask:
        return np.asarray(self.doubts != 0)

    def causes(self) -> list[tuple[int, str, int | None]]:
        """How many elements are undetermined for each reason, with its line. The commonest is first."""
        codes, counts = np.unique(self.doubts[self.undetermined], return_counts=True)
        return [(int(counts[at]), *doubts.explain(codes[at])) for at in np.argsort(-counts)]

    def wrong(self, actual: Array) -> Mask:
        """The determined elements of `actual` that no right compiler gives. All NaNs are alike."""
        ours, theirs = (unsigned(np.atleast_1d(each)) for each in (self.values, actual))
        differs = ours != theirs
        if self.element.type.is_float and differs.any():
            with np.errstate(all="ignore"):
                at = np.nonzero(differs)
                numbers, others = map(self.element.format.values, (ours[at], theirs[at]))
                is_near = bounds.distance(numbers, others) <= np.atleast_1d(self.bound)[at]
                differs[at] = ~is_near | (self.has_signed_zeros & (numbers == 0) & (others == 0))
        return np.asarray(differs.reshape(self.values.shape) & ~self.undetermined)


class Meaning:
    def __init__(self, runs: Sequence[Run], *, has_signed_zeros: bool) -> None:
        """Of one launch in each order that was tried. The values are those of the first."""
        self._memories = [run.memory for run in runs]
        self.contents = [buffer.data for buffer in runs[0].memory.buffers[: len(runs[0].launch.allocations)]]
        self._has_signed_zeros = has_signed_zeros
        self.printed = "".join(runs[0].printed)
        # Why and where the launch stopped before its end, so that `contents` are not its results.
        spoiled = (buffer.spoiled for buffer in runs[0].memory.buffers if buffer.spoiled is not None)
        self.cut_short = next((doubts.explain(int(code)) for code in spoiled), None)

    def read(self, view: View) -> Reading:
        element, index = element_of(Type(view.dtype.mlir)), _positions(view)
        buffers = [memory.buffers[view.storage] for memory in self._memories]
        with np.errstate(all="ignore"):
            tensor, *others = (buffer.read(index, element, None) for buffer in buffers)
            for other in others if index.size else ():
                tensor = bounds.either(
                    tensor, other, element, doubts.PROGRAM_ORDER.at(None), only_these=False
                )
            unwritten = np.all([buffer.is_unwritten(index, element) for buffer in buffers], axis=0)
            unwritten &= all(buffer.spoiled is None for buffer in buffers)
            reading = Reading.of(tensor, element, view.values(self.contents[view.storage]), unwritten)
        return replace(reading, has_signed_zeros=self._has_signed_zeros)


def _positions(view: View) -> Index:
    if view.positions is not None:
        return view.positions.reshape(-1)
    steps = (np.arange(size) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    return np.asarray(sum(np.ix_(*steps), view.offset), np.int64).reshape(-1)
