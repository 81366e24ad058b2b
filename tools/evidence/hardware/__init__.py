"""Launches whose results were recorded on a GPU, for the emulator to be held to.

Each module here that defines `probes()` is a family, with one recording in tests/devices/emulator/hardware.
"""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from tools.evidence.hardware.probe import Probe


@cache
def families() -> tuple[str, ...]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return tuple(name for name in names if hasattr(importlib.import_module(f"{__name__}.{name}"), "probes"))


@cache
def probes_of(family: str) -> dict[str, Probe]:
    found: dict[str, Probe] = {}
    for each in importlib.import_module(f"{__name__}.{family}").probes():
        if found.setdefault(each.name, each) is not each:
            raise ValueError(f"{family} has two probes named {each.name}")
    return found
