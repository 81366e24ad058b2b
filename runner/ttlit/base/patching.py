"""Changes to other packages' attributes. `unittest.mock` would add 28 ms of asyncio to each start."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def wrapped(owner: object, name: str, wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """For a while, calls of a function or method go to `wrapper`, which gets the original first."""
    return swapped(owner, name, _through(wrapper, getattr(owner, name)))


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator that does the same for good."""
    return lambda wrapper: setattr(owner, name, _through(wrapper, getattr(owner, name)))


def _through(wrapper: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(original)(lambda *arguments, **keywords: wrapper(original, *arguments, **keywords))
