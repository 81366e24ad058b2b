"""Runs the passes that a test names, with those of Triton's own that they cannot do without."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ttlit.base.errors import BadTest
from ttlit.compiler.inside import catalogue, stepwise
from ttlit.compiler.inside.contexts import ir
from ttlit.compiler.model import Request
from ttlit.ir.pipelines import Pass

Stage = Callable[[Any, dict[str, Any]], Any]
RESULT = "ttlit_after_passes"  # in the metadata, so that the cache keeps it

_CONVERSION = "convert-triton-to-tritongpu"
_OF_TTGIR = ("tritongpu-", "tritonamdgpu-", "triton-nvidia-", "nvgpu-", "nvws-")
# Later passes remove descriptor accesses, arefs and the tokens of tensor memory. The lowering cannot.
_UNFINISHED = re.compile(
    r"\b(tt\.(descriptor_|make_tensor_descriptor)|nvws\.)|ttng\.(tmem_|tc_gen5_mma).*(\[%|async\.token)"
)


def _own_managers(make: Stage, context: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """One for each pass of the stage, none of which is run. Also what `run` takes after the module."""
    managers: list[Any] = []
    arguments: list[tuple[Any, ...]] = []

    def note(manager: Any, _: Any, *rest: Any) -> None:
        managers.append(manager)
        arguments.append(rest)

    Path("empty.mlir").write_text("module { tt.func public @empty() { tt.return } }")
    empty = ir.parse_mlir_module("empty.mlir", context)
    empty.context = context
    with stepwise.stepping(note):
        make(empty, {})
    return managers, arguments[0]


def _after(names: Sequence[str], chosen: Sequence[Pass], start: int) -> int:
    """Where Triton's own pipeline goes on: past the last of its passes that the test has run."""
    named = {each.name for each in chosen if each.name.startswith((*_OF_TTGIR, _CONVERSION))}
    return max((names.index(name, start) + 1 for name in named if name in names[start:]), default=start)


def run_chosen(
    request: Request, stepper: stepwise.Stepper, make: Stage, module: Any, metadata: dict[str, Any]
) -> Any:
    """`make` is Triton's own stage that ends in TTGIR."""
    chosen, context = request.passes, module.context
    own, arguments = _own_managers(make, context)
    pipelines = [manager.get_pipeline_str() for manager in own]
    names = list(map(stepwise.pass_name, pipelines))
    as_own = dict(zip(names[::-1], pipelines[::-1], strict=True))
    managers = [catalogue.manager_for(p, as_own.get(p.name, ""), request.target, context) for p in chosen]
    if maxnreg := request.stage == "ttir" and dict(request.options).get("maxnreg"):
        module.set_attr("ttg.maxnreg", ir.builder(context).get_int32_attr(maxnreg))

    def run(some: Sequence[Any]) -> None:
        for manager in some:
            stepper.run(manager, module, *arguments)

    position = 1 if request.stage == "ttgir" else 0  # in Triton's pipeline, which starts with the conversion
    for each, manager in zip(chosen, managers, strict=True):
        if each.name == _CONVERSION:
            position = 1
        elif request.stage == "ttir" and not position and each.name.startswith(_OF_TTGIR):
            position = names.index(each.name) if each.name in names else 1
            run(own[:position])
        run([manager])
    metadata[RESULT] = result = str(module)
    if "llvm.func" in result:
        raise BadTest(
            "these passes leave LLVM's dialect; stop at TTGIR, and use `LLIR:` lines", chosen[-1].line
        )
    if request.stage != "ttgir" or _UNFINISHED.search(result):
        run(own[_after(names, chosen, position) if position else 0 :])
    return module
