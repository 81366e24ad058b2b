"""`torch.compile`, and the code that Inductor writes.

torch's autograd cannot trace "cuda" tensors without a GPU, not even fake ones. So graphs are traced on the
CPU, and move to "cuda" as Inductor lowers them. Within a graph, every tensor counts as being on the card.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
from torch.fx.node import map_aggregate

from ttlit.base.patching import around
from ttlit.capture.modes import without_function_modes
from ttlit.capture.pretend.sides import CPU, CUDA, mark, means_cuda, sides_of, tensors_in, traced_on, unmark
from ttlit.capture.pretend.tensors import Mode, pretending


def for_output_code() -> None:
    """What Inductor's code imports from a CUDA build of torch, and so must be there before Dynamo is."""
    native: Any = torch._C
    native._cuda_getCurrentRawStream = lambda device: 0
    native._dynamo.guards._empty_strided_cuda = _allocate


def _allocate(sizes: Any, strides: Any, dtype: torch.dtype) -> Any:
    with without_function_modes():
        return mark(torch.empty_strided(sizes, strides, dtype=dtype), True)


def for_dynamo() -> None:
    from torch._C._dynamo import eval_frame
    from torch._dynamo.device_interface import CudaInterface
    from torch._dynamo.output_graph import OutputGraph, SubgraphTracer
    from torch._dynamo.variables import ConstantVariable, TensorVariable

    CudaInterface.get_raw_stream = staticmethod(lambda device: 0)

    # Between two graphs the mode runs eagerly, and must not be compiled as a function of its own.
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(
        Mode.__torch_function__.__code__, eval_frame._FrameExecStrategy(skip, skip)
    )

    # So that traced code takes its branches for a GPU.
    for answer in ("method_attr_device", "method_attr_is_cuda"):
        around(TensorVariable, answer)(_answer_for_card)
    TensorVariable.method_attr_is_cpu = lambda variable, tracer: ConstantVariable.create(False)  # type: ignore[attr-defined]

    signature = inspect.signature(SubgraphTracer.create_proxy)

    @around(SubgraphTracer, "create_proxy")
    def add_node(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """For the calls that Dynamo shows to no mode, such as `new_ones`."""
        call = signature.bind(*arguments, **keywords)
        if means_cuda(call.arguments["kwargs"].get("device")):
            call.arguments["kwargs"] = {**call.arguments["kwargs"], "device": CPU}
        return original(*call.args, **call.kwargs)

    @around(OutputGraph, "call_user_compiler")
    def compile_graph(original: Callable[..., Any], /, *arguments: Any) -> Any:
        compiled = original(*arguments)
        return wraps(compiled)(lambda *inputs: _run_graph(compiled, *inputs))


def _answer_for_card(answer: Callable[..., Any], variable: Any, tracer: Any) -> Any:
    device, variable.device = variable.device, traced_on(CUDA, variable.device)
    try:
        return answer(variable, tracer)
    finally:
        variable.device = device


def _all_on_card(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with pretending("all"):
        return function(*arguments, **keywords)


def _run_graph(graph: Callable[..., Any], /, *inputs: Any) -> Any:
    """Its results are on the card, unless all that it was given is on the host."""
    found = sides_of(list(tensors_in(inputs)))
    results = _all_on_card(graph, *inputs)
    return unmark(results) if False in found and True not in found else mark(results, True)


def for_inductor() -> None:
    from torch._inductor import compile_fx, config, cudagraph_utils, utils
    from torch._inductor.fx_passes import joint_graph
    from torch._inductor.graph import GraphLowering
    from torch._inductor.output_code import CompiledFxGraph

    config.fx_graph_cache = config.autotune_local_cache = False  # a run with no pretence must not find these
    vars(utils)["is_big_gpu"] = lambda *_: True  # or `max-autotune` would leave products to torch
    cudagraph_utils.check_lowering_disable_cudagraph = lambda *_: "there being no GPU"
    # For a graph that takes only numbers, the patterns would be traced on a real card.
    around(joint_graph, "lazy_init")(lambda trace, *device: trace(*(each or CPU for each in device)))
    around(GraphLowering, "compile_to_module")(_all_on_card)
    around(CompiledFxGraph, "__call__")(_run_graph)

    @around(compile_fx, "get_input_idxs_to_check")
    def inputs_to_align(original: Callable[..., Any], inputs: Any, static: Any) -> Any:
        """Kernels for a GPU assume aligned inputs, so one that is not is copied first."""
        return original(traced_on(CUDA, inputs), static)

    @around(GraphLowering, "run")
    def lower(original: Callable[..., Any], lowering: Any, *inputs: Any) -> Any:
        for module in lowering.module.modules():
            for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
                node.args, node.kwargs = map_aggregate((node.args, node.kwargs), partial(traced_on, CUDA))
                if "val" in node.meta:
                    node.meta["val"] = traced_on(CUDA, node.meta["val"])
        return _all_on_card(original, lowering, *traced_on(CUDA, inputs))
