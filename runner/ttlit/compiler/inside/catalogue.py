"""The passes that a Triton's Python can add, by the names and options that `triton-opt` gives them."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import triton

from ttlit.base.errors import BadTest
from ttlit.base.targets import Target
from ttlit.compiler.inside import stepwise
from ttlit.compiler.inside.contexts import bindings, ir
from ttlit.ir.pipelines import Pass

_PROBES: dict[type, tuple[Any, Any]] = {bool: (False, True), int: (1, 2), str: ("a", "b")}


@dataclass(frozen=True)
class Entry:
    add: Callable[..., Any]  # to a pass manager, with one argument for each of `types`
    types: tuple[type, ...]
    options: tuple[str, ...]  # that each argument sets
    fixed: dict[str, str]  # the values of the options that none does


def _printed(add: Callable[..., Any], arguments: Sequence[Any], context: Any) -> tuple[str, dict[str, str]]:
    manager = ir.pass_manager(context)
    add(manager, *arguments)
    text = manager.get_pipeline_str()
    return stepwise.pass_name(text), dict(re.findall(r"([\w-]+)=([^\s}]*)", text))


def _types(add: Callable[..., Any]) -> tuple[type, ...]:
    """Of its longest overload, after the pass manager."""
    overloads = [re.findall(r"\w+: ([^,)]+)", line) for line in re.findall(r"\w\(.*\) ->", add.__doc__ or "")]
    names = max(overloads, key=len, default=[])[1:]
    return tuple(bool if "bool" in name else str if "str" in name else int for name in names)


@functools.cache
def _entries() -> dict[str, Entry]:
    """Each function is called with marked arguments, to see which option each becomes."""
    entries: dict[str, Entry] = {}
    context = ir.context()
    for module, name in stepwise.adders(bindings):
        add = getattr(module, name)
        if not name.startswith("add_"):
            continue
        types = _types(add)
        plain = [_PROBES[type_][0] for type_ in types]
        with suppress(TypeError):  # it takes what no option can spell
            pass_name, values = _printed(add, plain, context)
            options = []
            for index, type_ in enumerate(types):
                marked = _printed(add, [*plain[:index], _PROBES[type_][1], *plain[index + 1 :]], context)[1]
                options.append(next((option for option in values if values[option] != marked[option]), ""))
            fixed = {option: value for option, value in values.items() if option not in options}
            if pass_name not in entries or len(types) > len(entries[pass_name].types):
                entries[pass_name] = Entry(add, types, tuple(options), fixed)
    return entries


def _near(word: str, known: Sequence[str]) -> str:
    close = [name for name in known if word in name][:4] + difflib.get_close_matches(word, known, 4, 0.6)
    return ", ".join(f"`{name}`" for name in list(dict.fromkeys(close))[:5])


def _value(chosen: Pass, option: str, type_: type, text: str) -> Any:
    with suppress(KeyError, ValueError):
        if type_ is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if type_ is str or abs(int(text)) < 2**31:
            return type_(text)
    wanted = "true or false" if type_ is bool else "an integer"
    raise BadTest(f"`{option}` of `{chosen.name}` is {wanted}, not `{text}`", chosen.line)


def manager_for(chosen: Pass, own_pipeline: str, target: Target, context: Any) -> Any:
    """An option that is left out is as in `own_pipeline`, which is how Triton runs the pass, if it does."""
    entry = _entries().get(chosen.name)
    if entry is None:
        near = _near(chosen.name, sorted(_entries()))
        hint = f"the nearest are {near}" if near else "`ttlit run --list-passes` shows those of a compile"
        message = f"Triton {triton.__version__} has no pass `{chosen.name}` that Python can run; {hint}"
        raise BadTest(message, chosen.line)
    settable = list(filter(None, entry.options))
    for option, text in chosen.options:
        if option not in settable and entry.fixed.get(option) != text:
            listed = (
                f"it takes {', '.join(f'`{name}`' for name in settable)}" if settable else "it takes none"
            )
            fault = f"`{chosen.name}` has no option `{option}`"
            if option in entry.fixed:
                fault = f"Triton's Python runs `{chosen.name}` only with {option}={entry.fixed[option]}"
            raise BadTest(f"{fault}; {listed}", chosen.line)

    given = {"compute-capability": str(target.capability), "num-stages": "3"}
    given |= dict(re.findall(r"([\w-]+)=([^\s}]+)", own_pipeline)) | dict(chosen.options)
    arguments = []
    for option, type_ in zip(entry.options, entry.types, strict=True):
        text = given.get(option, {bool: "false", str: target.name}.get(type_, "" if option else "0"))
        if not text:
            raise BadTest(
                f"`{chosen.name}` needs a value: write `{chosen.name}{{{option}=...}}`", chosen.line
            )
        arguments.append(_value(chosen, option, type_, text))
    manager = ir.pass_manager(context)
    manager.enable_debug()
    entry.add(manager, *arguments)
    return manager
