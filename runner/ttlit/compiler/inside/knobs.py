"""Triton's environment variables. Each that bears on a compile is honoured or refused, never ignored."""

from __future__ import annotations

import functools
import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import triton

from ttlit.base import patching
from ttlit.base.errors import BadTest, CannotJudge, did_you_mean
from ttlit.compiler.inside.toolchain import PACKAGE
from ttlit.compiler.model import BadOption, Request

_MODE = "instrumentation_mode"
_REFUSED = {
    "TRITON_KERNEL_OVERRIDE": "would have a test judge other code than its own; edit the test's IR",
    "TRITON_ENABLE_ASAN": "needs an AMD card to find anything",
}
# These change the code, in the releases that know them.
_NOT_IN_EVERY_RELEASE = (
    "PTXAS_OPTIONS",
    "TRITON_ENABLE_EXPERIMENTAL_CONSAN",
    "TRITON_FORCE_DISABLE_FP_FUSION",
    "TRITON_FPSAN_HOMOMORPHIC_CASTS",
)
# With these, an entry of the cache lacks what is wanted.
_NEED_A_COMPILE = (
    "TRITON_ALWAYS_COMPILE",
    "TRITON_STORE_BINARY_ONLY",
    "TRITON_KERNEL_DUMP",
    "TRITON_DUMP_PTXAS_LOG",
)
_GIVEN = dict(os.environ)


def is_on(name: str) -> bool:
    return _GIVEN.get(name, "").lower() in ("1", "y", "on", "yes", "true")


def forbid_the_cache() -> bool:
    return any(map(is_on, _NEED_A_COMPILE))


@functools.cache
def _quoted_words() -> set[str]:
    """Reading the source finds the variables and sanitizers of any build, with no list to keep."""
    sources = [*PACKAGE.glob("knobs.py"), *PACKAGE.glob("backends/*/*.py")]
    return {word for path in sources for word in re.findall(r"""["'](\w+)["']""", path.read_text())}


@functools.cache
def for_cache_key() -> str:
    """The variables that Triton's Python names. Its own cache key has only those that its C++ reads."""
    return "".join(
        f" {name}={_GIVEN[name]!r}" for name in sorted(_quoted_words() & set(_GIVEN)) if name.isupper()
    )


def require_honoured(request: Request) -> None:
    for name, reason in _REFUSED.items():
        if is_on(name):
            raise BadTest(f"unset {name}: it {reason}")
    for name in _NOT_IN_EVERY_RELEASE:
        if _GIVEN.get(name, "0") not in ("", "0") and name not in _quoted_words():
            raise CannotJudge(f"Triton {triton.__version__} would ignore {name}; unset it")
    if (arch := _GIVEN.get("TRITON_OVERRIDE_ARCH")) and arch != request.target.name.replace("_", ""):
        raise BadTest(
            f"TRITON_OVERRIDE_ARCH={arch} contradicts the variant's target, {request.target}; "
            "unset it, and use --target or TARGETS"
        )
    if (stage := _GIVEN.get("USE_IR_LOC")) and stage not in ("ttir", "ttgir"):
        raise BadTest(f"USE_IR_LOC is `ttir` or `ttgir`, not `{stage}`")


def options_for(request: Request) -> dict[str, Any]:
    """The header's options, with those that Triton's `jit` would add from the environment."""
    options = dict(request.options)
    own, shared = _modes(options.get(_MODE)), _modes(_GIVEN.get("TRITON_INSTRUMENTATION_MODE"))
    for mode in own:
        if fault := _fault_of(mode):
            raise BadOption(fault, _MODE)
    for mode in shared:
        if fault := _fault_of(mode):
            raise BadTest(f"TRITON_INSTRUMENTATION_MODE: {fault}")
    if own or shared:
        options[_MODE] = ",".join(dict.fromkeys(own + shared))
    if is_on("TRITON_FPSAN_HOMOMORPHIC_CASTS"):
        options.setdefault("fpsan_homomorphic_casts", True)
    return options


def _modes(text: object) -> list[str]:
    return [mode.strip() for mode in str(text or "").split(",") if mode.strip()]


def _fault_of(mode: str) -> str:
    if mode == "gsan":
        return "`gsan` needs Triton's own allocator and launcher; `--device emu` finds races in global memory"
    known = sorted(word for word in _quoted_words() - {"gsan"} if re.fullmatch("[a-z]+san", word))
    if mode in known:
        return ""
    hint = did_you_mean(mode, known) or f"; it has {', '.join(known) or 'none'}"
    return f"Triton {triton.__version__} has no sanitizer `{mode}`{hint}"


def instrumented(options: dict[str, Any]) -> AbstractContextManager[None]:
    """3.6 reads the mode from this knob alone, and later releases from the option alone."""
    if not options.get(_MODE):
        return nullcontext()
    return patching.swapped(triton.knobs.compilation, _MODE, options[_MODE])
