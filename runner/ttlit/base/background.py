"""Work on a thread that never keeps the process alive."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Value = TypeVar("_Value")


def in_background(work: Callable[[], _Value]) -> Future[_Value]:
    future: Future[_Value] = Future()

    def deliver() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=deliver, daemon=True).start()
    return future
