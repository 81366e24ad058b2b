"""Refuses the options that Triton would accept and then ignore, or that would reach outside the test."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import CUDA
from ttlit.compiler.model import BadOption, Request
from ttlit.ir import scanner

_FIXED_BY_TARGET = ("arch", "backend_name", "warp_size")
_NAME_FILES = ("ir_override", "extern_libs")
_COUNTS = {"num_warps": (1, 32), "num_ctas": (1, 16), "num_stages": (0, 64), "maxnreg": (1, 1024)}
# ptxas also has flags that name files to read or write.
_TUNING_FLAGS = re.compile(
    r"(\s*(-O\d|-v|(--(opt-level|maxrregcount|fmad|register-usage-level|regAllocOptLevel|def-load-cache"
    r"|def-store-cache|allow-expensive-optimizations|Ofast-compile)|-Ofc|-dlcm|-dscm)[= ]\w+)(?=\s|$))*\s*"
)


def check_options(request: Request, backend: Any) -> None:
    defaults = dataclasses.asdict(backend.parse_options({}))
    known = [name for name in defaults if name not in _FIXED_BY_TARGET + _NAME_FILES]
    for name, value in request.options:
        if name in _FIXED_BY_TARGET:
            raise BadOption(f"`{name}` follows from the target; use TARGETS", name)
        if name in _NAME_FILES:
            raise BadOption(f"`{name}` names a file, which a header cannot do; remove it", name)
        if name not in known:
            hint = did_you_mean(name, known) or f"; this Triton has {', '.join(known)}"
            raise BadOption(f"unknown option `{name}`{hint}", name)
        if value is None:
            continue
        if name in _COUNTS:
            _check_count(name, value)
        elif isinstance(defaults[name], bool) and value not in (True, False):
            raise BadOption(f"`{name}` is True or False, not {value!r}", name)
        elif name == "ptx_options" and not _TUNING_FLAGS.fullmatch(str(value)):
            raise BadOption(
                "`ptx_options` takes only tuning flags such as -O1; set PTXAS_OPTIONS for others", name
            )
        try:
            backend.parse_options({name: value})
        except (ValueError, AssertionError, TypeError) as error:
            raise BadOption(f"Triton refuses `{name}={value!r}`: {error}", name) from None


def _check_count(name: str, value: object) -> None:
    low, high = _COUNTS[name]
    power = name in ("num_warps", "num_ctas")
    if type(value) is not int or not low <= value <= high or (power and value & (value - 1)):
        kind = "a power of two" if power else "an integer"
        raise BadOption(f"`{name}` is {kind} from {low} to {high}, not {value!r}", name)


def check_module(request: Request) -> None:
    options = {name: value for name, value in request.options if value is not None}
    target = scanner.module_attribute(request.ir, "ttg.target")
    if target and target[0] != request.target.module_attribute:
        raise BadTest(
            f'the module is for "{target[0]}", but the variant is for {request.target}; make them agree',
            target[1],
        )
    lanes = scanner.module_attribute(request.ir, "ttg.threads-per-warp") or ("32", 1)
    if (
        request.target.backend != CUDA
        and request.stage != "ttir"
        and lanes[0] != str(request.target.warp_size)
    ):
        wanted = f'"ttg.threads-per-warp" = {request.target.warp_size} : i32'
        raise BadTest(f"a module for {request.target} needs `{wanted}`, and layouts to match", lanes[1])
    for name, attribute in (
        ("num_warps", "ttg.num-warps"),
        ("num_ctas", "ttg.num-ctas"),
        ("maxnreg", "ttg.maxnreg"),
    ):
        found = scanner.module_attribute(request.ir, attribute)
        if name in options and found and found[0] != str(options[name]):
            raise BadOption(
                f"`{name}={options[name]}` contradicts `{attribute} = {found[0]}` on line {found[1]}; "
                "remove the option, or make them agree",
                name,
            )
        if found or request.stage == "ttir":
            continue
        if name == "num_warps":
            raise BadTest(
                f'a .{request.stage} file needs `module attributes {{"ttg.num-warps" = 4 : i32, ...}}`; '
                "if this is TTIR, name the file .ttir",
                1,
            )
        if options.get(name, 1) != 1:
            raise BadOption(
                f"`{name}` has no effect on this file; give the module a `{attribute}` attribute", name
            )
