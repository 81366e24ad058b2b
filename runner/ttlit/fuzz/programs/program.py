"""Puts a program together: imports, the kernel, and either a compile or a launch with its assertions."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ttlit.base.dtypes import DType
from ttlit.fuzz.programs import control, gluon, tensors  # noqa: F401 (they fill the table)
from ttlit.fuzz.programs.data import Data, data_for
from ttlit.fuzz.programs.elementwise import literal
from ttlit.fuzz.programs.layouts import laid_out
from ttlit.fuzz.programs.study import Study
from ttlit.fuzz.programs.writer import Writer, call, only_block
from ttlit.ir.model import Value
from ttlit.ir.types import Type
from ttlit.launch.arguments import Argument
from ttlit.launch.binding import buffer_dtype

_NVIDIA = "from triton.experimental.gluon.language.nvidia"
# Each is needed if the program uses the name that it ends with.
_IMPORTS = (
    *("import random", "import torch", "import triton", "import triton.language as tl"),
    *("from triton.backends.compiler import GPUTarget", "from triton.compiler import ASTSource"),
    *("from triton.experimental import gluon", "from triton.experimental.gluon import language as gl"),
    "from triton.experimental.gluon._runtime import GluonASTSource",
    *(f"{_NVIDIA} import {name}" for name in ("ampere", "blackwell", "hopper")),
    *(
        f"{_NVIDIA}.ampere import async_copy",
        *(f"{_NVIDIA}.hopper import {name}" for name in ("mbarrier", "tma")),
    ),
)
_DESCRIPTORS = {"tl": "triton.tools.tensor_descriptor", "gl": "triton.experimental.gluon.nvidia.hopper"}
_ALLOCATOR = 'triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))'
_HINTS = ("tt.divisibility", "tt.pointer_range")
_ALIGNMENT, _WIDTH = 16, 110

Hints = Mapping[Value, Mapping[str, Any]]  # of each of the kernel's parameters


@dataclass(frozen=True)
class Program:
    text: str
    data: Data | None  # None if it only compiles
    added: list[float]  # arguments that follow the test's own


def _signature_name(w: Writer, type_: Type) -> str:
    if type_.pointee:
        return f"*{_signature_name(w, type_.pointee)}"
    if type_.is_descriptor:
        layouts = "".join(f",{{{name}!r}}" for name in laid_out(w, type_))
        return f"tensordesc<{_signature_name(w, type_.element)}{list(type_.shape)}{layouts}>".replace(" ", "")
    return w.dtype(type_)[3:].replace("bfloat", "bf").replace("float", "fp").replace("int", "i")


def _compile(w: Writer, study: Study, hints: Hints, options: Sequence[str]) -> list[str]:
    """Unlike a launch, it needs no GPU."""
    types = {w.terms[value].text: _signature_name(w, value.type) for value in hints}
    signature = ", ".join(f'"{name}": {"f" if "{" in text else ""}"{text}"' for name, text in types.items())
    listed = ([[key, own[key]] for key in _HINTS if key in own] for own in hints.values())
    promises = ", ".join(f"({index},): {json.dumps(own)}" for index, own in enumerate(listed) if own)
    kind, target = "GluonASTSource" if w.is_gluon else "ASTSource", study.target
    source = call(kind, "kernel", f"{{{signature}}}", attrs=f"{{{promises}}}" if promises else None)
    card = call("GPUTarget", *map(json.dumps, (target.backend.name, target.architecture, target.warp_size)))
    given = call("dict", *options) if options else None
    return [f"source = {source}", call("triton.compile", "source", target=card, options=given)]


def _passed(w: Writer, type_: Type, argument: Argument, buffers: Mapping[int, tuple[str, DType]]) -> str:
    if not (view := argument.view):
        return literal(argument.scalar or 0)
    (text, own), dtype = buffers[view.storage], buffer_dtype(type_.pointee or type_.element)
    text += "" if dtype == own else f".view(torch.{dtype.torch_name})"
    text += f"[{view.offset}:]" if view.offset else ""
    if not type_.is_descriptor:
        return text
    sides = list(view.shape), list(view.strides), list(type_.shape)
    keywords = {
        "padding": argument.padding == "nan" and '"nan"',
        "round_f32_to_tf32": argument.round_f32_to_tf32,
    }
    return call("TensorDescriptor", text, *sides, *laid_out(w, type_), **keywords)


def _launch(
    w: Writer, study: Study, hints: Hints, options: Sequence[str], most_checked: int, has_failed: bool
) -> tuple[list[str], Data]:
    given, buffers = list(zip(hints, study.arguments, strict=False)), dict[int, tuple[str, DType]]()
    for value, argument in given:
        if argument.view:
            dtype = buffer_dtype(value.type.pointee or value.type.element)
            buffers.setdefault(argument.view.storage, (w.terms[value].text, dtype))
    data, grid = (
        data_for(study, buffers, most_checked, has_failed=has_failed),
        study.trial.workload.steps[0].grid,
    )
    arguments = [_passed(w, value.type, argument, buffers) for value, argument in given]
    arguments += [*map(literal, w.added.values()), *options]
    lines = [_ALLOCATOR] if any(op.name == "tt.make_tensor_descriptor" for op in w.module.root.walk()) else []
    lines += [*data.lines, call(f"kernel[{grid[:1] if grid[1:] == (1, 1) else grid}]", *arguments)]
    return lines + [line for assertion in data.assertions for line in assertion.lines()], data


def _specialization(w: Writer, hints: Hints) -> str:
    """Keeps a launch from promising more than the test does."""
    unhinted = [value for value, own in hints.items() if own.get("tt.divisibility", 1) < _ALIGNMENT]
    integers = [w.terms[each].text for each in unhinted if each.type.bits > 1 and not each.type.is_float]
    pointers = [w.terms[each].text for each in unhinted if each.type.pointee]
    lists = {"do_not_specialize": integers, "do_not_specialize_on_alignment": pointers}
    return ", ".join(f"{key}={json.dumps(names)}" for key, names in lists.items() if names)


def _wrapped(lines: Sequence[str], first: str = "", later: str = "    ") -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, first, later, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, lines))


def write_program(
    study: Study,
    sentence: str,
    *,
    only_compiles: bool,
    is_guarded: bool = False,
    has_failed: bool = True,
    most_checked: int = 12,
) -> Program:
    """Raises a Problem where there is none."""
    module, is_gluon = study.module, study.request.stage != "ttir"
    w = Writer(module, is_gluon=is_gluon, is_guarded=is_guarded, only_compiles=only_compiles)
    block, options = only_block(module.kernel.regions[0]), dict(study.request.options)
    for value in block.arguments:
        w.name(value, "" if value.type.pointee else "desc" if value.type.is_descriptor else "n")
    statements = w.statements(block)
    hints: dict[Value, Mapping[str, Any]] = {value: {} for value in (*block.arguments, *w.added)}
    hints |= zip(block.arguments, module.kernel.attribute("arg_attrs", ()), strict=False)
    if is_gluon:
        options["num_warps"] = module.root.attribute("ttg.num-warps")
        options |= {"num_ctas": ctas} if (ctas := module.root.attribute("ttg.num-ctas", 1)) > 1 else {}

    keywords = [f"{key}={each!r}" for key, each in options.items()]
    parameters, data, specialization = [w.terms[value].text for value in hints], None, ""
    if only_compiles:
        host = _compile(w, study, hints, keywords)
    else:
        host, data = _launch(w, study, hints, keywords, most_checked, has_failed)
        specialization = _specialization(w, hints)
        for index, value in enumerate(hints):
            parameters[index] += (
                f": {w.dtype(value.type)}"
                if value.type.bits and value.type.text not in ("i1", "i32", "f32")
                else ""
            )
    definitions = "\n".join(f"{name} = {text}" for text, name in w.globals.items())
    parts = [
        definitions,
        *w.functions,
        w.definition("kernel", parameters, statements, specialization),
        _wrapped(host),
    ]
    code = "\n\n\n".join(filter(None, parts))
    imports = [*_IMPORTS, f"from {_DESCRIPTORS[w.lang]} import TensorDescriptor"]
    imports = [line for line in imports if re.search(rf"(?<![\w.]){line.split()[-1]}[.(]", code)]
    head = "\n".join([_wrapped([" ".join(sentence.split())], "# ", "# "), *imports])
    return Program(head + ("\n\n" if definitions else "\n\n\n") + code + "\n", data, list(w.added.values()))
