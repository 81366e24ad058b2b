"""The parts of other packages that ttlit uses or replaces, though they are not public.

Each is used in one file. If one has moved, its test here fails and names that file.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
from collections import defaultdict

import pytest

from samples import REPOSITORY

PACKAGE = REPOSITORY / "runner" / "ttlit"


def takes(*names):
    return lambda function: tuple(inspect.signature(function).parameters)[: len(names)] == names


def mentions(*words):
    return lambda part: all(word in inspect.getsource(part) for word in words)


def has(name):
    return lambda part: hasattr(part, name)


def takes_fields(*names):
    return lambda record: set(names) <= {field.name for field in dataclasses.fields(record)}


WRAPPER = "torch._inductor.codegen.wrapper:PythonWrapperCodegen"

# For each file: the private name (None for a public one that is replaced), where it is, and what must hold.
USES = {
    "lit/format.py": [
        (
            "_runShTest",
            "lit.TestRunner:_runShTest",
            takes("test", "litConfig", "useExternalSh", "script", "tmpBase"),
        ),
    ],
    "lit/warm.py": [
        (
            None,
            "lit.TestRunner:_executeShCmd",
            mentions("subprocess.Popen(", "cwd=", "env=", "stdin=", "stderr="),
        ),
    ],
    "commands/cli.py": [
        ("_option_string_actions", "argparse:ArgumentParser", lambda parser: parser()._option_string_actions),
    ],
    "compiler/inside/cache.py": [
        (None, "triton.compiler.compiler:compile", mentions("get_cache_manager(", ".get_group(")),
    ],
    "compiler/inside/contexts.py": [("_C", "triton._C.libtriton:ir", has("parse_mlir_module"))],
    "compiler/inside/layouts.py": [
        ("_to_ir", "triton.experimental.gluon.language:BlockedLayout._to_ir", takes("self", "builder")),
    ],
    "compiler/inside/shared_cubins.py": [
        (None, "triton.backends.nvidia.compiler:CUDABackend.make_cubin", mentions("subprocess.run(", "'-o'")),
    ],
    "compiler/inside/stepwise.py": [
        (
            None,
            "triton.backends.nvidia.compiler:CUDABackend.make_ttgir",
            mentions("ir.pass_manager(", "passes."),
        ),
    ],
    "compiler/inside/worker.py": [
        (None, "triton.runtime.cache:get_cache_key", mentions("triton_key()")),
        (None, "triton.compiler.compiler:IRSource.__init__", mentions("ir.parse_mlir_module(")),
        (None, "triton.compiler.compiler:compile", mentions("backend.add_stages(stages, options")),
    ],
    "capture/hooks.py": [
        ("_bench", "triton.runtime.autotuner:Autotuner.run", mentions("self._bench(")),
        ("_do_compile", "triton.runtime.jit:JITFunction._do_compile", takes("self", "key", "signature")),
        ("_init_handles", "triton.compiler.compiler:CompiledKernel._init_handles", takes("self")),
        ("_run", "triton.compiler.compiler:CompiledKernel._init_handles", mentions("self._run = ")),
        (None, "torch._inductor.runtime.triton_heuristics:CachingAutotuner.bench", callable),
        (None, "torch._inductor.autotune_process:BenchmarkRequest.benchmark", callable),
    ],
    "capture/modes.py": [
        ("_C", "torch._C:DisableTorchFunction", has("__enter__")),
        ("_DisableTorchDispatch", "torch._C:_DisableTorchDispatch", has("__enter__")),
    ],
    "capture/pretend/compiling.py": [
        ("_C", "torch._C._dynamo.guards", has("_empty_strided_cuda")),
        ("_dynamo", "torch._C._dynamo.eval_frame", has("set_code_exec_strategy")),
        ("_FrameAction", "torch._C._dynamo.eval_frame:_FrameAction", has("SKIP")),
        ("_FrameExecStrategy", "torch._C._dynamo.eval_frame:_FrameExecStrategy", callable),
        ("_empty_strided_cuda", f"{WRAPPER}.write_header", mentions("guards._empty_strided_cuda")),
        (
            "_cuda_getCurrentRawStream",
            "torch._inductor.codegen.cuda.device_op_overrides",
            mentions("from torch._C import _cuda_getCurrentRawStream"),
        ),
        ("_inductor", "torch._inductor.graph:GraphLowering", mentions("def run(", "def compile_to_module(")),
        (None, "torch._inductor.output_code:CompiledFxGraph.__call__", takes("self", "inputs")),
        (None, "torch._inductor.fx_passes.joint_graph:joint_graph_passes", mentions("lazy_init(")),
        (None, "torch._inductor.utils:use_triton_template", mentions("_use_template_for_gpu(")),
        (None, "torch._inductor.utils:_use_template_for_gpu", mentions("is_big_gpu(")),
        (None, "torch._inductor.compile_fx", mentions("check_lowering_disable_cudagraph(")),
        (None, "torch._inductor.compile_fx:get_input_idxs_to_check", takes("inputs", "static_input_idxs")),
        (None, "torch._dynamo.output_graph:OutputGraph.call_user_compiler", takes("self", "gm")),
        (None, "torch._dynamo.output_graph:SubgraphTracer.create_proxy", mentions("kwargs:")),
        (
            None,
            "torch._dynamo.variables:TensorVariable",
            mentions('f"method_attr_{name}"', "def method_attr_device(", "def method_attr_is_cuda("),
        ),
    ],
    "capture/pretend/cuda.py": [
        (None, "torch.cuda:is_initialized", mentions("_initialized")),
        (
            None,
            "torch._dynamo.device_interface:CudaInterface",
            mentions("._maybe_exchange_device", "get_raw_stream"),
        ),
        ("_DeviceGuard", "torch.cuda:_DeviceGuard", has("__enter__")),
        (
            "_allowed_determinism_checks_to_fns",
            "torch.utils.checkpoint:_allowed_determinism_checks_to_fns",
            lambda checks: "default" in checks,
        ),
    ],
    "capture/pretend/driver.py": [
        ("_allocation", "triton.runtime._allocation:set_allocator", mentions("_allocator.set(")),
        ("_allocator", "triton.runtime._allocation:_allocator", has("get")),
        ("_C", "triton._C.libtriton:nvidia.cublas", has("CublasLt")),
        (None, "triton.backends:Backend", takes_fields("compiler", "driver")),
    ],
    "capture/pretend/operators.py": [
        (None, "torch.library:Library.impl", takes("self", "op_name", "fn", "dispatch_key")),
        ("_schema", "torch:ops.aten.div.Tensor._schema", has("arguments")),
    ],
    "capture/pretend/sides.py": [
        ("_subclasses", "torch._subclasses.fake_tensor", has("in_kernel_invocation_manager")),
        ("_pytree", "torch.utils._pytree", has("tree_map")),
        ("_C", "torch:_C._functorch", has("is_functorch_wrapped_tensor")),
        ("_functorch", "torch:_C._functorch", has("get_unwrapped")),
    ],
    "capture/pretend/tuning.py": [
        ("_bench", "triton.runtime.autotuner:Autotuner.run", mentions("self._bench(", "self.nargs = dict(")),
        (
            None,
            "triton.runtime.autotuner:Autotuner.check_disk_cache",
            takes("self", "tuning_key", "configs", "bench_fn"),
        ),
        ("_inductor", "torch._inductor.runtime.benchmarking:benchmarker", has("benchmark_gpu")),
        (None, "torch._inductor.config", has("dynamic_scale_rblock")),
        (
            "_precompile_worker",
            "torch._inductor.runtime.triton_heuristics:CachingAutotuner._precompile_worker",
            mentions("self.configs", "self.compile_results", "NoTritonConfigsError"),
        ),
        (None, "torch._inductor.select_algorithm", has("add_preprocessing_fn")),
    ],
    "capture/pretend/tensors.py": [
        ("_C", "torch:_C", has("_nn")),
        ("_nn", "torch._C:_nn", has("_parse_to")),
        ("_parse_to", "torch.nn:Module.to", mentions("_nn._parse_to(")),
        ("_device", "torch.utils._device", has("CURRENT_DEVICE")),
        ("_device_constructors", "torch.utils._device:_device_constructors", lambda listed: listed()),
        ("_engine_run_backward", "torch.autograd:backward", mentions(" _engine_run_backward(")),
        ("_guards", "torch._guards", has("active_fake_mode")),
        ("_get_current_function_mode_stack", "torch.overrides:_get_current_function_mode_stack", callable),
        ("_ops", "torch._ops", has("OpOverloadPacket")),
        ("_len_torch_dispatch_stack", "torch:_C", has("_len_torch_dispatch_stack")),
    ],
    "header/expressions/tensors.py": [("_cdata", "torch:UntypedStorage", has("_cdata"))],
}
PARTS = [(file, *use) for file, uses in USES.items() for use in uses]


@pytest.mark.parametrize(("file", "where", "holds"), [pytest.param(f, w, h, id=w) for f, _, w, h in PARTS])
def test_it_is_still_there(file, where, holds):
    assert holds(pkgutil.resolve_name(where)), f"{where} has changed, and {file} depends on it"


def foreign_private_names(source):
    """Names with one underscore that a file imports, reads or patches, but does not define."""
    used, defined = set(), {"_asdict", "_replace", "_fields", "_make", "_exit"}  # those are public
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            is_own = ast.unparse(node.value) in ("self", "cls") and not node.attr.startswith("_option_")
            (defined if is_own else used).add(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            paths = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            used.update(".".join(paths).split("."))
        elif isinstance(node, ast.Call) and re.search(
            "(attr|around|wrapped|swapped)$", ast.unparse(node.func)
        ):
            used.update(part.value for part in node.args[1:2] if isinstance(part, ast.Constant))
        elif isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    return {name for name in used - defined if re.match("_[^_]", name)}


def test_no_other_private_part_is_used():
    listed = defaultdict(set)
    for file, name, _, _ in PARTS:
        listed[file].add(name)
    unlisted = {
        (file, name)
        for path in PACKAGE.rglob("*.py")
        for file in [path.relative_to(PACKAGE).as_posix()]
        for name in foreign_private_names(path.read_text()) - listed[file]
    }
    assert not unlisted, "use something public, or list these in USES"


def test_private_names_are_found_in_every_position():
    source = "from a._b import _c\nx._d.e\naround(x, '_f')\nself._own\ndef _g(): y._g, z.__name__"
    assert foreign_private_names(source) == {"_b", "_c", "_d", "_f"}
