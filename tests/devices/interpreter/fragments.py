"""Interprets a few lines of TTIR on NumPy arrays, with no compile."""

import functools
import re

import ml_dtypes
import numpy as np
import pytest

from ttlit.base import dtypes
from ttlit.base.arrays import numeric
from ttlit.base.errors import Failure
from ttlit.base.targets import TARGETS
from ttlit.compiler.model import Kernel, KernelParameter, Signature
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.launching import interpret
from ttlit.launch.arguments import Argument, View
from ttlit.launch.binding import Bound
from ttlit.launch.launch import Launch
from ttlit.launch.memory import Allocation
from ttlit.running.host import Host

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def mlir(dtype):
    return dtypes.DTYPES_BY_ANY_NAME[np.dtype(dtype).name].mlir


def i32(*numbers):
    return np.array(numbers, np.int32)


def f32(*numbers):
    return np.array(numbers, np.float32)


@functools.cache
def _module(text, triton):
    module = Host(triton=triton).compiler.read_module(text, respell=False)
    assert module, text
    return module


def _pointers(name, array):
    pointer, count, shape = f"!tt.ptr<{mlir(array.dtype)}>", array.size, "x".join(map(str, array.shape))
    flat = f"tensor<{count}x{pointer}>"
    return (
        f"%{name}_i = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32> "
        f"%{name}_0 = tt.splat %{name}_base : {pointer} -> {flat} "
        f"%{name}_1 = tt.addptr %{name}_0, %{name}_i : {flat}, tensor<{count}xi32> "
        f"%{name}_at = tt.reshape %{name}_1 : {flat} -> tensor<{shape}x{pointer}> "
    )


def run(body, *, grid=1, allow=(), target="sm_90", triton=None, functions="", conditions=None, **arrays):
    """Returns a Reading of each array. The body's first line is line 1.

    For an array `x`, `%x_base` points to it and `%x_at` to each element. `$x` and `$x_at` are the types.
    If the body defines `%x`, that is stored at the end. If it only uses it, it is loaded at the start.
    """
    head, tail, types = "", "", {}
    for name, array in arrays.items():
        shape, element = "x".join(map(str, array.shape)), mlir(array.dtype)
        types |= {name: f"tensor<{shape}x{element}>", f"{name}_at": f"tensor<{shape}x!tt.ptr<{element}>>"}
        head += _pointers(name, array)
        if re.search(rf"^\s*(%\w+, )*%{name}(, %\w+)* = ", body, re.M):
            tail += f"tt.store %{name}_at, %{name} : ${name}_at\n"
        elif re.search(rf"%{name}\b", body):
            head += f"%{name} = tt.load %{name}_at : ${name}_at "
    parameters = ", ".join(f"%{name}_base: !tt.ptr<{mlir(array.dtype)}>" for name, array in arrays.items())
    text = f"tt.func public @test({parameters}) {{ {head} {body.strip()}\n{tail}tt.return\n}}\n{functions}"
    module = _module(re.sub(r"\$([a-z]\w*)", lambda found: types[found[1]], text), triton)

    views, bound, allocations = {}, [], []
    for (name, array), parameter in zip(arrays.items(), module.kernel.blocks[0].arguments, strict=True):
        data = np.ascontiguousarray(array)
        strides = tuple(int(np.prod(data.shape[axis + 1 :])) for axis in range(data.ndim))
        views[name] = View(len(views), dtypes.DTYPES_BY_ANY_NAME[data.dtype.name], data.shape, strides)
        bound.append(Bound(KernelParameter(parameter.type), Argument(name, "OUTPUT", 0, view=views[name])))
        allocations.append(Allocation(name, data.reshape(-1).view(np.uint8)))
    kernel = Kernel(Signature("test", (), 1), "test", {}, b"", "", 4, 1, 0, 0, (0, 0), False, ())
    launch = Launch(kernel, tuple(bound), tuple(allocations), (grid, 1, 1), "test.ttir")
    meaning = interpret(module, launch, conditions or Conditions(allow=frozenset(allow)), TARGETS[target])
    return {name: meaning.read(view) for name, view in views.items()}


def y_of(body, like=None, **arguments):
    """The Reading of `%y`, which is of the type of `like`, or else of `x`."""
    return run(body, y=np.zeros_like(arguments["x"] if like is None else like), **arguments)["y"]


def fault_of(body, **arguments):
    with pytest.raises(Failure) as caught:
        run(body, **arguments)
    return caught.value


def _judged(reading, actual):
    by_name = {"bf16": BF16, "f8E4M3FN": E4M3, "f8E5M2": E5M2}
    return reading.wrong(
        np.asarray(actual).astype(by_name.get(reading.element.type.text, reading.values.dtype))
    )


def assert_exactly(reading, expected):
    assert not reading.undetermined.any(), reading.causes()
    assert not reading.bound.any()
    values = numeric(reading.values)
    np.testing.assert_array_equal(values, np.asarray(expected).astype(values.dtype))


def assert_admits(reading, actual, undetermined=0.02):
    """A right compiler may give `actual`, and that is not because little was judged."""
    assert reading.undetermined.mean() <= undetermined, reading.causes()
    assert not _judged(reading, actual).any()


def share_refused(reading, actual):
    return _judged(reading, actual).mean()


def combining(name, operation, type_="f32", axis=0):
    """The text of a reduction or a scan of `%x` into `%y`."""
    reverse = ", reverse = false" if name == "scan" else ""
    return f"""
        %y = "tt.{name}"(%x) <{{axis = {axis} : i32{reverse}}}> ({{
        ^bb0(%a: {type_}, %b: {type_}):
          %c = {operation} %a, %b : {type_}
          tt.{name}.return %c : {type_}
        }}) : ($x) -> $y"""
