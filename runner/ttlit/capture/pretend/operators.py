"""Operators that a program registers for CUDA, its own and overrides of torch's, run for tensors on the card.

The dispatcher sees CPU tensors. So each kernel for either side is put under the CPU's key, behind a test of
the side, and passes the other side's calls to the kernel that was there before. The dispatcher then finds it
wherever it would on a GPU: within composite operators and backward passes too.
"""

from __future__ import annotations

import pkgutil
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.library import Library

from ttlit.base.patching import around
from ttlit.capture.modes import for_card
from ttlit.capture.pretend.sides import CPU, CUDA, mark
from ttlit.capture.pretend.tensors import pretending

Kernel = Callable[..., Any]  # takes the dispatcher's key set, then the operator's arguments

_CPU_KEYS = {f"{kind}{side}": f"{kind}CPU" for kind in ("", "Autograd") for side in ("CPU", "CUDA")}
_register = Library.impl


def stack(library: Library, name: str, key: str, make: Callable[[Kernel], Kernel]) -> None:
    """Registers the kernel that `make` gives for the one that it hides."""
    try:
        operator = _operator(library, name)
        hidden = _taking_numbers(torch.library.get_kernel(operator, key).call_boxed, operator)
    except (RuntimeError, AttributeError):  # none yet, or even no schema

        def hidden(*_arguments: Any, **_keywords: Any) -> Any:
            side = "CUDA" if for_card.get() else "CPU"
            raise NotImplementedError(f"Could not run '{name}' with arguments from the '{side}' backend.")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        _register(library, name, make(hidden), key, with_keyset=True, allow_override=True)  # type: ignore[no-untyped-call]


def _taking_numbers(kernel: Kernel, operator: Any) -> Kernel:
    """For `x + 1`, Python is handed a number where the schema has a tensor, and cannot hand that back."""
    is_tensor = [isinstance(each.type, torch.TensorType) for each in operator._schema.arguments[:2]]
    if is_tensor != [True, True]:
        return kernel

    def as_tensor(operand: Any, other: Any) -> Any:
        if not isinstance(operand, int | float | complex):
            return operand
        exact, wanted = torch.from_numpy(np.asarray(operand)), torch.result_type(operand, other)
        return exact if torch.result_type(exact, other) == wanted else exact.to(wanted)

    def run(keys: Any, /, left: Any, right: Any, *rest: Any, **keywords: Any) -> Any:
        return kernel(keys, as_tensor(left, right), as_tensor(right, left), *rest, **keywords)

    return run


def _operator(library: Library, name: Any) -> Any:
    if not isinstance(name, str):
        return name
    packet, _, overload = name.rpartition("::")[2].partition(".")
    return pkgutil.resolve_name(f"torch:ops.{library.ns}.{packet}.{overload or 'default'}")


def _as_program(kernel: Kernel) -> Kernel:
    """A kernel that is written in Python must see the pretence, which is off within torch's calls."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        if (on_card := for_card.get()) is None:
            return kernel(*arguments, **keywords)
        if on_card:
            mark([*arguments, *keywords.values()], True)
            if keywords.get("device") == CPU:
                keywords["device"] = CUDA
        with pretending("none"):
            return kernel(*arguments, **keywords)

    return run


def _impl(
    register: Callable[..., None],
    library: Library,
    op_name: Any,
    fn: Kernel,
    dispatch_key: str = "",
    **options: Any,
) -> None:
    key = dispatch_key or library.dispatch_key
    if key == "Meta" or fn is torch.library.fallthrough_kernel or not callable(fn):
        return register(library, op_name, fn, key, **options)
    kernel, is_for_card = _as_program(fn), key.endswith("CUDA")
    if is_for_card or key not in _CPU_KEYS:
        register(library, op_name, kernel, key, **options)

    def by_side(hidden: Kernel) -> Kernel:
        def run(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if bool(for_card.get()) != is_for_card:
                return hidden(keys, *arguments, **keywords)
            return kernel(*((keys, *arguments) if options.get("with_keyset") else arguments), **keywords)

        return run

    if key in _CPU_KEYS:
        stack(library, op_name, _CPU_KEYS[key], by_side)


def install() -> None:
    around(Library, "impl")(_impl)
