"""Generators for "cuda". As on a GPU, a state is a seed and an offset, which kernels read and advance."""

from __future__ import annotations

import secrets
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch

from ttlit.capture.modes import holding, outside_the_program
from ttlit.capture.pretend import philox
from ttlit.capture.pretend.sides import CUDA, means_cuda

_Real = torch.Generator
_STATE = struct.Struct("<QQ")
_ODD = 0x9E3779B1  # spreads the offsets over the 32 bits that seed the CPU's engine


class CardGenerator(_Real):
    device = CUDA

    def __init__(self) -> None:
        self._seed, self._offset = super().initial_seed(), 0

    def manual_seed(self, seed: int) -> CardGenerator:
        self._seed, self._offset = seed % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> CardGenerator:
        self._offset = offset
        return self

    def get_state(self) -> torch.Tensor:
        with outside_the_program():
            return torch.tensor([*_STATE.pack(self._seed, self._offset)], dtype=torch.uint8)

    def set_state(self, state: torch.Tensor) -> CardGenerator:
        with outside_the_program():
            self._seed, self._offset = _STATE.unpack(state.numpy().tobytes())
        return self

    def clone_state(self) -> CardGenerator:
        return CardGenerator().set_state(self.get_state())

    @contextmanager
    def seeding(self, engine: _Real) -> Iterator[None]:
        """An operation that takes its numbers from the CPU's engine must still move the offset."""
        before = self._offset
        _Real.manual_seed(engine, (self._seed + (before + philox.WORDS) * _ODD) % 2**64)
        with holding(in_use, self):
            yield
        if self._offset == before:
            self._offset += philox.WORDS


DEFAULT = CardGenerator()
# The dispatcher hands a kernel the CPU engine of a generator, and not the object that has its offset.
in_use: ContextVar[CardGenerator | None] = ContextVar("in_use", default=None)


@contextmanager
def drawing(generator: Any) -> Iterator[None]:
    """Seeds the CPU engine that an operation on the card is about to use."""
    if generator is not None:
        with generator.seeding(generator) if isinstance(generator, CardGenerator) else nullcontext():
            yield
        return
    with outside_the_program():
        hosts = torch.default_generator.get_state()
    try:
        with DEFAULT.seeding(torch.default_generator):
            yield
    finally:
        torch.default_generator.set_state(hosts)


class _GeneratorType(type(_Real)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Real)


class _Generator(_Real, metaclass=_GeneratorType):
    def __new__(cls, device: Any = "cpu") -> Any:
        return CardGenerator() if means_cuda(device) else _Real(device)


def install() -> None:
    vars(torch)["Generator"] = _Generator
    vars(torch.cuda)["default_generators"] = (DEFAULT,)
