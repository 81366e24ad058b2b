"""The launch's allocations, reached by address."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ttlit.base.errors import Failure, Kind
from ttlit.base.formats import Array
from ttlit.devices.interpreter import bounds, doubts
from ttlit.devices.interpreter.doubts import POISON, UNDETERMINED, gravest, is_known, some
from ttlit.devices.interpreter.memory import Buffer, Clock, Index
from ttlit.devices.interpreter.sharing import Users
from ttlit.devices.interpreter.values import Element, Tensor
from ttlit.launch.memory import Allocation

if TYPE_CHECKING:
    from ttlit.devices.interpreter.tasks import Task

# Far enough apart that no 32-bit offset leads from one allocation into another.
_SPACING_BITS = 40
# What a float is charged each time that it passes from one program to the next, in roundings.
_HANDOVER_ROUNDINGS = 4
_RACY_READ = doubts.Cause(POISON, "an unordered read of what another program writes", "race")


def address_of(allocation: int, offset: int = 0) -> int:
    return (allocation + 1 << _SPACING_BITS) + offset


class GlobalBuffer(Buffer):
    def __init__(self, allocation: Allocation, clock: Clock) -> None:
        super().__init__(allocation.name, allocation.data, clock, initialized=allocation.initialized)
        self.allocation = allocation
        self.users = Users(self.data.size)

    def begin_launch(self) -> None:
        """All that earlier launches did is ordered before this one."""
        self.allocation, self._is_own = replace(self.allocation, data=self.data), False
        self.users = Users(self.data.size)

    def has_changed(self, index: Index, size: int) -> doubts.Mask:
        return np.asarray(self._as(self.data, size)[index] != self._as(self.allocation.data, size)[index])


class Part(NamedTuple):
    """The lanes of an access that fall in one buffer."""

    buffer: GlobalBuffer
    lanes: Any  # an index into the access's tensors
    places: Index


class GlobalMemory:
    def __init__(self, allocations: Sequence[Allocation], clock: Clock) -> None:
        self.buffers = [GlobalBuffer(allocation, clock) for allocation in allocations]
        self._clock = clock

    def handed_on(self, count: int) -> GlobalMemory:
        """To the next launch, which has the first `count` buffers. The rest were scratch memory."""
        del self.buffers[count:]
        for buffer in self.buffers:
            buffer.begin_launch()
        return self

    def allocate(self, name: str, size: int) -> int:
        """The address of new scratch memory."""
        allocation = Allocation(name, np.zeros(size, np.uint8), initialized=False)
        self.buffers.append(GlobalBuffer(allocation, self._clock))
        return address_of(len(self.buffers) - 1)

    def spoil(self, code: np.uint32, addresses: Array | None = None) -> None:
        """Makes the buffers near these addresses undetermined, or else all that can be written."""
        numbers = set() if addresses is None else set(_nearest(addresses).tolist())
        is_anywhere = not numbers or not numbers.issubset(range(len(self.buffers)))
        for number, buffer in enumerate(self.buffers):
            if buffer.allocation.writable and (is_anywhere or number in numbers):
                buffer.spoiled = code

    def doubt(self, addresses: Array, element: Element, code: np.uint32) -> None:
        """For elements that may have been written, with anything."""
        for buffer, _, index in self._parts(addresses, np.ones(addresses.shape, bool), element.size):
            buffer.write(index, Tensor(buffer.read(index, element, None).data, None, code), element, None)

    def load(
        self, task: Task, pointers: Tensor, mask: Tensor | None, other: Tensor, element: Element
    ) -> Tensor:
        """`other` is what the lanes give that are masked off."""
        parts, doubt = self.locate(task, pointers, mask, element, writes=False)
        result = other
        for buffer, lanes, index in parts:
            value = buffer.read(index, element, task.line)
            if (writers := _unordered_writers(task, buffer, index, element, writes=False)) is not None:
                is_racy = (writers != 0) & buffer.has_changed(index, element.size) & is_known(value.doubt)
                value = value.doubting(_RACY_READ.where(is_racy, task.line))
            if task.run.is_rerun and element.type.is_float:
                value = _handed_over(value, buffer.has_changed(index, element.size), element)
            result = value if lanes is ... else result.spread(_shape(pointers, mask)).replaced(lanes, value)
        if element.type.pointee:
            result = Tensor(result.data, None, doubts.ADDRESS.removed_from(result.doubt))
        return result.spread(_shape(pointers, mask)).doubting(doubt)

    def store(
        self, task: Task, pointers: Tensor, mask: Tensor | None, value: Tensor, element: Element
    ) -> None:
        parts, doubt = self.locate(task, pointers, mask, element, writes=True, stored=value)
        value = value.doubting(doubts.ADDRESS.at(task.line)) if element.type.pointee else value
        value = value.doubting(doubt)
        for buffer, lanes, index in parts:
            if (writers := _unordered_writers(task, buffer, index, element, writes=True)) is not None:
                _require_same(task, buffer, index, writers, value[lanes], element)
            buffer.write(index, value[lanes], element, task.line)

    def locate(
        self,
        task: Task,
        pointers: Tensor,
        mask: Tensor | None,
        element: Element,
        *,
        writes: bool,
        stored: Tensor | None = None,
    ) -> tuple[list[Part], Any]:
        """Checks an access. Also gives the doubt of the lanes that may not happen, or happen elsewhere."""
        parts, doubt = self._locate(task, pointers, mask, element, writes)
        for observe in filter(None, (task.program.on_access, task.run.observers.access)):
            observe(task, parts, element, writes, stored)
        return parts, doubt

    def _locate(
        self, task: Task, pointers: Tensor, mask: Tensor | None, element: Element, writes: bool
    ) -> tuple[list[Part], Any]:
        if writes and task.in_lanes:
            raise task.lacks("a write to memory inside a combiner or a mapped function")
        addresses, active = pointers.data, None if mask is None else mask.data
        doubt: Any = task.guess
        if mask is not None:
            task.require_defined(mask.doubt, "a mask")
            active = mask.data
            if active.shape != addresses.shape:
                addresses, active = np.broadcast_arrays(addresses, active)
            if mask.doubt is not None:
                active = active | (mask.doubt >= UNDETERMINED)
                doubt = gravest(doubt, some(mask.doubt * (mask.doubt >= UNDETERMINED)))
        if pointers.doubt is not None:
            lost = pointers.doubt * (pointers.doubt >= UNDETERMINED) * (True if active is None else active)
            task.require_defined(lost if doubt is None else lost * (doubt == 0), "an address")
            if lost.any():
                lost = np.where(lost >= POISON, doubt, lost) if doubt is not None else lost
                if writes:
                    self.spoil(lost.max(), addresses[lost != 0])
                active, doubt = (lost == 0) & (True if active is None else active), gravest(doubt, lost)
        lanes: Any = ... if active is None or active.all() else active
        chosen, size = addresses[lanes], element.size
        if not chosen.size:
            return [], doubt

        low, high = int(chosen.min()), int(chosen.max())
        number = (low >> _SPACING_BITS) - 1
        is_inside = 0 <= number < len(self.buffers) and (
            high - address_of(number) + size <= self.buffers[number].data.size
        )
        if is_inside and not np.bitwise_or.reduce(chosen, None) & (size - 1):
            return [Part(self.buffers[number], lanes, (chosen - address_of(number)) >> _log2(size))], doubt
        active = np.ones(addresses.shape, bool) if active is None else active
        parts = list(self._parts(addresses, active, size))
        stray = active.copy()
        for part in parts:
            stray[part.lanes] = False
        certain = stray if doubt is None else stray & (doubt == 0)
        if certain.any():
            self._refuse(task, addresses, certain, size, writes)
        return parts, gravest(doubt, doubts.STRAY.where(stray, task.line))

    def _parts(self, addresses: Array, active: doubts.Mask, size: int) -> Iterator[Part]:
        for number in set(_nearest(addresses[active]).tolist()).intersection(range(len(self.buffers))):
            offsets, buffer = addresses - address_of(number), self.buffers[number]
            lanes = active & (offsets >= 0) & (offsets <= buffer.data.size - size) & (offsets % size == 0)
            if lanes.any():
                yield Part(buffer, lanes, offsets[lanes] >> _log2(size))

    def _refuse(self, task: Task, addresses: Array, stray: doubts.Mask, size: int, writes: bool) -> None:
        first = tuple(map(int, np.argwhere(stray)[0]))
        address = int(addresses[first])
        number = int(_nearest(np.array(address)))
        kind: Kind = "out of bounds"
        place = f"address {address:#x}, which is in no buffer"
        if 0 <= number < len(self.buffers):
            buffer, offset = self.buffers[number], address - address_of(number)
            place = f"byte {offset} of `{buffer.name}`, which has {buffer.data.size}"
            if 0 <= offset <= buffer.data.size - size:
                kind, place = "misaligned", f"byte {offset} of `{buffer.name}`"
        if kind not in task.run.conditions.allow:
            head = f"`{task.operation.name}` {'writes' if writes else 'reads'} {size} bytes at {place}"
            count = f"{np.count_nonzero(stray)} of its {stray.size} elements are {kind}, first {list(first)}"
            raise Failure(kind, f"{head}\n  {task.place}: {count}", task.line)


def _unordered_writers(
    task: Task, buffer: GlobalBuffer, index: Index, element: Element, *, writes: bool
) -> Array | None:
    """Only a program that has polled nothing is sure to be unordered with the others."""
    run, program = task.run, task.program
    writers = run.note_access(buffer, index, element, program.number, writes=writes)
    return None if program.has_polled or "race" in run.conditions.allow else writers


def _require_same(
    task: Task, buffer: GlobalBuffer, index: Index, writers: Array, value: Tensor, element: Element
) -> None:
    old = buffer.read(index, element, task.line)
    differs = (writers != 0) & (old.data != value.data) & is_known(gravest(old.doubt, value.doubt))
    if differs.any():
        other, byte = task.run.position(int(writers[differs][0]) - 1), index[differs][0] * element.size
        head = f"two programs store different values at byte {byte} of `{buffer.name}`, in no set order"
        raise Failure("race", f"{head}\n  {task.place}: the other is program {other}", task.line)


def _nearest(addresses: Array) -> Array:
    return np.asarray((addresses + (1 << _SPACING_BITS - 1) >> _SPACING_BITS) - 1)


def _log2(size: int) -> int:
    return size.bit_length() - 1


def _shape(pointers: Tensor, mask: Tensor | None) -> tuple[int, ...]:
    return pointers.data.shape if mask is None or mask.data.size == 1 else mask.data.shape


def _handed_over(value: Tensor, has_changed: doubts.Mask, element: Element) -> Tensor:
    """A sum that programs add to in turn, under a lock, is rounded differently in each order of turns."""
    size = np.abs(element.format.values(value.data))
    charge = np.where(has_changed & np.isfinite(size), _HANDOVER_ROUNDINGS * size, 0)
    return Tensor(
        value.data, bounds.plus(value.error, some(charge * bounds.roundoff(element.format))), value.doubt
    )
