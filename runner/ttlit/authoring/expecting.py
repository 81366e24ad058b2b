"""Looks for arguments on which the interpreter can say what a kernel's outputs must be."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ttlit.authoring.arguments import Guess, MadeUp
from ttlit.base.errors import Failure, Problem
from ttlit.base.targets import Target
from ttlit.header.parse import parse_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.ir.model import Module
from ttlit.running.host import Host
from ttlit.triage.interpretation import judged_elements

_SECONDS = 10
_ROOMS = (1, 8, 128)


@dataclass(frozen=True)
class Expected:
    lines: list[str]  # the arguments, then the expectations
    gap: str = ""  # why they are blank


def expected(
    arguments_for: Callable[[Guess], list[MadeUp]], module: Module, target: Target, host: Host
) -> Expected:
    plain, gap = arguments_for(Guess()), ""
    if not any(argument.is_output for argument in plain):
        return Expected(_lines(plain, None), "it writes no output")
    tried = []
    for integers in ("short side", "long side", "small"):
        for room in _ROOMS:
            if (arguments := arguments_for(Guess(room, integers))) in tried:
                continue
            tried.append(arguments)
            try:
                counts = _judged(arguments, module, target, host)
            except Failure as fault:
                gap = gap or f"on guessed arguments the IR is at fault ({fault.kind}): {fault.message}"
                if fault.kind == "out of bounds":
                    continue
                break
            except Problem as problem:
                return Expected(_lines(plain, None), problem.message.partition("\n")[0])
            if any(counts.values()):
                return Expected(_lines(arguments, counts))
            gap = "on guessed arguments the IR determines no element that it writes"
            break
    return Expected(_lines(plain, None), gap.partition("\n")[0])


def _judged(arguments: Sequence[MadeUp], module: Module, target: Target, host: Host) -> dict[str, int]:
    header = "".join(f"// {line}\n" for line in (f"TARGETS: {target}", *_lines(arguments, None)))
    (case,) = list_cases(parse_test(f"{header}tt.func public @k() {{}}\n", Path("new.ttir")), host)
    return judged_elements(Scope(case, host, 0), module, _SECONDS)


def _lines(arguments: Sequence[MadeUp], counts: Mapping[str, int] | None) -> list[str]:
    """With no `counts`, each EXPECT is a blank."""
    lines, expectations = [], []
    for argument in arguments:
        name, role = argument.name, "SCRATCH" if argument.is_output else "INPUT"
        if argument.is_output and (counts is None or counts[name]):
            role = "OUTPUT"
            expectations.append(
                f"EXPECT: {name} == ..." if counts is None else f"EXPECT: interpreted({name})"
            )
        lines.append(f"{role}: {name} = {argument.value}")
    return lines + expectations
