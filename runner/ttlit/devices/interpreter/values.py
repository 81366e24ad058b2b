"""The values of the IR's scalars and tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttlit.base.errors import CannotJudge
from ttlit.base.formats import MLIR_FLOATS, Array, Float, Values
from ttlit.devices.interpreter.doubts import Doubts, gravest
from ttlit.ir.types import Type


class Tensor:
    """Never changed once made. A scalar has the shape (1,), or one element for each lane of a combiner.

    `data` has bools for i1, signed integers for other integers and for pointers, and for floats their bits,
    unsigned. A right compiler gives a float within `error` of it, which is finite. Where `doubt` is not 0,
    neither means anything. Each is None if it would be all zeros, so exact work pays for neither.
    """

    __slots__ = ("data", "doubt", "error")

    def __init__(self, data: Array, error: Values | None = None, doubt: Any = None) -> None:
        if doubt is not None and doubt.shape != data.shape:
            data, doubt = np.broadcast_arrays(data, doubt)
        if error is not None and error.shape != data.shape:
            error = np.broadcast_to(error, data.shape)
        self.data, self.error = data, error
        self.doubt: Doubts | None = doubt

    def moved(self, move: Callable[[Array], Array]) -> Tensor:
        """`move` only rearranges, repeats or drops elements."""
        error, doubt = self.error, self.doubt
        return Tensor(
            move(self.data), None if error is None else move(error), None if doubt is None else move(doubt)
        )

    def __getitem__(self, index: Any) -> Tensor:
        return self if index is ... else self.moved(lambda array: array[index])

    def reshaped(self, shape: tuple[int, ...]) -> Tensor:
        return self.moved(lambda array: array.reshape(shape or 1))

    def spread(self, shape: tuple[int, ...]) -> Tensor:
        return self if self.data.shape == shape else self.moved(lambda array: _broadcast(array, shape))

    def replaced(self, index: Any, part: Tensor) -> Tensor:
        def put(whole: Array, new: Array) -> Array:
            whole = whole.copy()
            whole[index] = new
            return whole

        return combined(put, self, part)

    def doubting(self, doubt: Any) -> Tensor:
        return self if doubt is None else Tensor(self.data, self.error, gravest(self.doubt, doubt))


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    if array.size == 1:  # for which NumPy's function takes ten times as long
        return np.ndarray(shape, array.dtype, array.tobytes(), 0, (0,) * len(shape))
    return np.broadcast_to(array, shape)


def combined(move: Callable[..., Array], *tensors: Tensor) -> Tensor:
    """Like `Tensor.moved`, for a `move` that takes its elements from several."""

    def shadow(arrays: list[Any], dtype: type) -> Any:
        if all(array is None for array in arrays):
            return None
        pairs = zip(arrays, tensors, strict=True)
        return move(
            *(np.zeros(tensor.data.shape, dtype) if array is None else array for array, tensor in pairs)
        )

    return Tensor(
        move(*(tensor.data for tensor in tensors)),
        shadow([tensor.error for tensor in tensors], np.float64),
        shadow([tensor.doubt for tensor in tensors], np.uint32),
    )


def where(condition: Array, a: Tensor, b: Tensor) -> Tensor:
    return combined(lambda x, y: np.asarray(np.where(condition, x, y)), a, b)


@dataclass(frozen=True, eq=False)
class Element:
    """How the elements of a type are held. Equal types have the same object."""

    type: Type
    dtype: np.dtype[Any]

    @functools.cached_property
    def size(self) -> int:
        """In memory, in bytes."""
        return self.dtype.itemsize

    @functools.cached_property
    def format(self) -> Float:
        if self.type.text not in MLIR_FLOATS:
            raise CannotJudge(f"the interpreter lacks arithmetic on `{self.type}`")
        return MLIR_FLOATS[self.type.text]

    def filled(self, shape: tuple[int, ...], number: float = 0, doubt: Any = None) -> Tensor:
        one = np.array([number])
        data = self.format.round(one.astype(np.float64)) if number and self.type.is_float else one
        return Tensor(np.broadcast_to(data.astype(self.dtype), shape or (1,)), None, doubt)


def element_of(type_: Type) -> Element:
    """Of a scalar, a tensor, a memdesc or a descriptor."""
    return _element(type_.element.text.removeprefix("u").removeprefix("s"))


@functools.cache
def _element(text: str) -> Element:
    type_ = Type(text)
    bits = 64 if type_.pointee else type_.bits
    if bits not in (1, 8, 16, 32, 64):
        raise CannotJudge(f"the interpreter lacks the type `{text}`")
    return Element(type_, np.dtype(bool if bits == 1 else f"{'u' if type_.is_float else 'i'}{bits // 8}"))


def unsigned(data: Array) -> Array:
    return data.view(f"u{data.itemsize}")


def signed(data: Array) -> Array:
    """An i1 that is set is -1."""
    return -data.view(np.int8) if data.dtype == bool else data


def wrapped(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """The low bits of integers."""
    return (numbers & 1 if dtype.kind == "b" else numbers).astype(dtype, copy=False)
