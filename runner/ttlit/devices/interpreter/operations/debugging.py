"""Printing, assertions and assumptions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ttlit.base.errors import Failure
from ttlit.devices.interpreter.doubts import Mask, is_known
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, unsigned


def _false(task: Task, condition: Tensor, use: str) -> Mask:
    """Where it is false for certain."""
    task.require_defined(condition.doubt, use)
    return np.asarray(~condition.data & is_known(condition.doubt))


@means("tt.assert", "cf.assert")
def _assert(site: Site) -> Compute:
    message = site.attribute("message" if site.name == "tt.assert" else "msg")

    def compute(task: Task, condition: Tensor) -> None:
        if (is_false := _false(task, condition, "an assertion")).any():
            first = (
                f", first at {np.argwhere(is_false)[0].tolist()}"
                if site.operation.operands[0].type.shape
                else ""
            )
            raise Failure("assertion", f"the assertion `{message}` fails\n  {task.place}{first}", site.line)

    return compute


@means("llvm.intr.assume", ignoring="op_bundle_sizes op_bundle_tags")
def _assume(site: Site) -> Compute:
    def compute(task: Task, condition: Tensor) -> None:
        if _false(task, condition, "an assumption").any():
            raise task.undefined("an assumption is false")

    return compute


def _texts(x: Tensor, element: Element, is_signed: bool, in_hex: bool) -> list[str]:
    data: Any = x.data.reshape(-1)
    if in_hex or element.type.pointee:
        texts = [f"0x{each:0{2 * element.size if in_hex else 1}x}" for each in unsigned(data).tolist()]
    elif element.type.is_float:
        texts = [f"{each:f}" for each in element.format.values(data).tolist()]
    else:
        texts = [str(int(each)) for each in (data if is_signed else unsigned(data)).tolist()]
    known = np.broadcast_to(is_known(x.doubt), x.data.shape).reshape(-1)
    return [text if is_sure else "?" for text, is_sure in zip(texts, known, strict=True)]


@means("tt.print")
def _print(site: Site) -> Compute:
    prefix, in_hex, signs = site.attribute("prefix"), site.attribute("hex"), site.attribute("isSigned", ())

    def compute(task: Task, *operands: Tensor) -> None:
        if task.in_lanes:
            raise task.lacks("printing inside a combiner or a mapped function")
        head = f"pid {task.program.position}"
        if not operands:
            task.run.printed.append(f"{head}{prefix}\n")
        for number, x in enumerate(operands):
            shape, label = (
                site.operation.operands[number].type.shape,
                f"(operand {number}) " if operands[1:] else "",
            )
            for index, text in zip(
                np.ndindex(shape), _texts(x, site.operand(number), signs[number], in_hex), strict=True
            ):
                place = ", ".join(f"{at:{len(str(size))}}" for at, size in zip(index, shape, strict=True))
                task.run.printed.append(f"{head} idx ({place}){prefix}{label}{text}\n")

    return compute
