"""A launch's Python arguments, as the kernel's parameters and the memory that they point into."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ttlit.base.dtypes import DTYPES, DType
from ttlit.base.errors import CannotJudge
from ttlit.capture.code import Code
from ttlit.capture.pointers import address_of, owner_of
from ttlit.compiler.model import KernelParameter
from ttlit.header.expressions import vocabulary
from ttlit.ir.types import Type
from ttlit.launch import binding
from ttlit.launch.arguments import Argument, View
from ttlit.launch.memory import Bytes
from ttlit.launch.ptx_launch import PixelBox

_POINTERS = ("*", "tensordesc")  # how their types start
_POINTER_ALIGNMENT = 16  # the most that Triton specializes on


class Unsupported(CannotJudge):
    """A launch that no test file can describe. The message completes "left out, because ..."."""


@dataclass(eq=False)
class Region:
    """Consecutive bytes of the program's memory: a tensor's storage, or several that overlap."""

    start: int  # an address, rounded down so that each pointer keeps its alignment
    end: int
    storages: list[torch.UntypedStorage]
    name: str = ""

    @property
    def size(self) -> int:
        return self.end - self.start

    def holds(self, storage: torch.UntypedStorage) -> bool:
        return any(each.data_ptr() == storage.data_ptr() for each in self.storages)

    def _pieces(self, data: Bytes) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for storage in self.storages:
            theirs = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
            yield theirs, torch.from_numpy(data[storage.data_ptr() - self.start :][: storage.nbytes()])

    def read(self) -> Bytes:
        data = np.zeros(self.size, np.uint8)
        for theirs, ours in self._pieces(data):
            ours.copy_(theirs)
        return data

    def write(self, data: Bytes) -> None:
        for theirs, ours in self._pieces(data):
            theirs.copy_(ours)


class Call:
    def __init__(
        self, code: Code, types: Mapping[Any, Any], values: Sequence[Any], grid: Sequence[int]
    ) -> None:
        x, y, z = (*map(int, grid), 1, 1)[:3]
        self.grid = x, y, z
        self.constants: dict[str, Any] = {}
        self.arguments: list[Argument] = []
        self.positions: list[int] = []  # of each argument, among the kernel's parameters
        self._code = code
        self._names: set[str] = set()

        given = [
            leaf
            for (name, kind), value in zip(types.items(), values, strict=False)
            for leaf in self._leaves(name if isinstance(name, str) else f"arg{name}", kind, value)
        ]
        pointers = [
            v.base if k.startswith("tensordesc") else v for _, k, v in given if k.startswith(_POINTERS)
        ]
        self._owners = {id(value): owner_of(value) for value in pointers if address_of(value)}
        self.regions = regions_for([tensor for tensor in self._owners.values() if tensor is not None])
        self._parameters, self._position = code.signature.parameters, 0
        for name, kind, value in given:
            self._take(name, kind, value)
        if self._position != len(self._parameters):
            raise Unsupported("its arguments do not match its IR's parameters")

    def _leaves(self, name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
        if isinstance(kind, tuple):
            fields = getattr(value, "_fields", range(len(kind)))
            for field, part, item in zip(fields, kind, value, strict=False):
                yield from self._leaves(f"{name}_{field}", part, item)
        elif kind == "constexpr":
            self.constants[name] = value
        else:
            yield name, kind, value

    def new_name(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted).lstrip("_")
        name = name if name[:1].isalpha() else f"arg{name}"
        while name in self._names or name in vocabulary.RESERVED or keyword.iskeyword(name):
            name += "_"
        self._names.add(name)
        return name

    def _next(self) -> KernelParameter:
        if self._position >= len(self._parameters):
            raise Unsupported("its arguments do not match its IR's parameters")
        return self._parameters[self._position]

    def _add(self, name: str, parameters: int = 1, **fields: Any) -> None:
        argument = Argument(self.new_name(name), "INPUT", 0, **fields)
        if argument.view:
            region = self.regions[argument.view.storage]
            region.name = region.name or argument.name
        self.arguments.append(argument)
        self.positions.append(self._position)
        self._position += parameters

    def _take(self, name: str, kind: str, value: Any) -> None:
        parameter = self._next()
        if kind.startswith("tensordesc"):
            self._take_descriptor(name, kind, value)
        elif (element := binding.pointee(parameter.type)) is None:
            self._add(name, scalar=_scalar(name, parameter.type.text, value))
        elif not address_of(value):
            self._add(name)
        else:
            self._add(name, view=self._view(name, value, _dtype(element, kind)))

    def _take_descriptor(self, name: str, kind: str, descriptor: Any) -> None:
        shape, strides = tuple(map(int, descriptor.shape)), tuple(map(int, descriptor.strides))
        rounds = bool(getattr(descriptor, "round_f32_to_tf32", False))
        type_ = self._next().type
        dtype = _dtype(type_.pointee or type_.element, kind)
        base = self._view(name, descriptor.base, dtype)
        view = View(base.storage, dtype, shape, strides, base.offset)
        if type_.is_descriptor:
            self._add(
                name, 1 + 2 * len(shape), view=view, padding=descriptor.padding, round_f32_to_tf32=rounds
            )
            return
        extents = [(f"{name}_size{axis}", size) for axis, size in enumerate(shape)]
        extents += [(f"{name}_stride{axis}", stride) for axis, stride in enumerate(strides)]
        if kind.startswith("tensordesc_im2col"):
            steps = (descriptor.element_strides or [1] * len(shape))[1:-1]
            corners = (descriptor.pixel_box_lower_corner, descriptor.pixel_box_upper_corner)
            pixels = PixelBox(*(tuple(map(int, each[::-1])) for each in (*corners, steps)))
            self._add(name, view=view, padding=descriptor.padding, round_f32_to_tf32=rounds, pixels=pixels)
            for label, number in extents:
                self._add(label, scalar=number)
            return
        # Before sm_90 the front-end passes have made it a pointer, and given its extents twice.
        flags = [(f"{name}_pads_with_nan", descriptor.padding == "nan"), (f"{name}_rounds", rounds)]
        self._add(name, view=base)
        for label, number in (*extents, *flags, *extents):
            if not isinstance(number, bool) or self._next().type.bits == 1:
                self._add(label, scalar=number)

    def _view(self, name: str, value: Any, dtype: DType) -> View:
        address, tensor = address_of(value), self._owners.get(id(value))
        if tensor is None:
            raise Unsupported(f"`{name}` is a {type(value).__name__} that points into no torch tensor")
        index = next(i for i, region in enumerate(self.regions) if region.holds(tensor.untyped_storage()))
        offset, askew = divmod(address - self.regions[index].start, dtype.size)
        if askew:
            raise Unsupported(f"`{name}` is not aligned for {dtype}")
        if (tensor.data_ptr(), tensor.element_size()) == (address, dtype.size):
            return View(index, dtype, tuple(tensor.shape), tensor.stride(), offset)
        return self.rest_of_region(View(index, dtype, (), (), offset))

    def rest_of_region(self, view: View) -> View:
        count = self.regions[view.storage].size // view.dtype.size - view.offset
        return View(view.storage, view.dtype, (count,), (1,), view.offset)

    def whole_region(self, view: View) -> View:
        return self.rest_of_region(View(view.storage, view.dtype, ()))

    def holds(self, view: View) -> bool:
        last = view.offset + sum((n - 1) * step for n, step in zip(view.shape, view.strides, strict=True))
        fits = (last + 1) * view.dtype.size <= self.regions[view.storage].size
        return fits and min(view.strides, default=0) >= 0

    def require_header_form(self) -> None:
        for name in (a.name for a in self.arguments if a.pixels):
            raise Unsupported(f"`{name}` is an im2col descriptor")
        for name in (a.name for a in self.arguments if a.view and not self.holds(a.view)):
            raise Unsupported(f"`{name}` describes more memory than its tensor has")

    @property
    def size(self) -> int:
        return sum(region.size for region in self.regions)

    @property
    def identity(self) -> str:
        """Launches that differ only in their buffers' contents are the same."""
        layout = [
            (a.scalar, a.padding, a.round_f32_to_tf32, a.view and tuple(vars(a.view).values()))
            for a in self.arguments
        ]
        return repr((self._code.identity, self.grid, layout))

    def _using(self, positions: frozenset[int]) -> list[Argument]:
        pairs = zip(self.arguments, self.positions, strict=True)
        return [argument for argument, position in pairs if argument.view and position in positions]

    @property
    def readers(self) -> list[Argument]:
        return self._using(self._code.effects.reads)

    @property
    def writers(self) -> list[Argument]:
        return self._using(self._code.effects.writes)


def regions_of(arguments: Sequence[Argument]) -> set[int]:
    return {argument.view.storage for argument in arguments if argument.view}


def regions_for(tensors: Sequence[torch.Tensor]) -> list[Region]:
    storages = {(s.data_ptr(), s.nbytes()): s for s in (tensor.untyped_storage() for tensor in tensors)}
    regions: list[Region] = []
    for (address, size), storage in sorted(storages.items(), key=lambda item: item[0]):
        if regions and address < regions[-1].end:
            regions[-1].end = max(regions[-1].end, address + size)
            regions[-1].storages.append(storage)
        else:
            regions.append(Region(address - address % _POINTER_ALIGNMENT, address + size, [storage]))
    # In the order of the arguments, which unlike that of the addresses is the same in every run.
    owners = {(s.data_ptr(), s.nbytes()): region for region in regions for s in region.storages}
    return list(dict.fromkeys(owners[key] for key in storages))


def _dtype(element: Type, kind: str) -> DType:
    """The IR has the width and the float format; only Triton's own name for the type has the sign."""
    dtype = binding.buffer_dtype(element)
    is_unsigned = element.bits > 1 and re.match(r"(\*k?|tensordesc<)u", kind)
    return DTYPES.get(f"u{element.bits}", dtype) if is_unsigned and not dtype.is_float else dtype


def _scalar(name: str, kind: str, value: Any) -> bool | int | float:
    """Converts as Triton's launcher does."""
    if kind not in DTYPES:
        raise Unsupported(f"`{name}` is a {kind}, which a header cannot give")
    if kind == "i1":
        return bool(value)
    if not DTYPES[kind].is_float:
        return int(value)
    with np.errstate(over="ignore"):
        if kind == "bf16":
            return float((np.float32(value).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32))
        nearest = float(np.dtype(f"f{DTYPES[kind].size}").type(value))
    return float(value) if math.isfinite(nearest) else nearest
