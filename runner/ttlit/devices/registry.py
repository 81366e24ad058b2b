"""Every device, in the order in which `--device auto` tries them."""

from __future__ import annotations

from ttlit.devices.cuda.device import Cuda
from ttlit.devices.device import Device
from ttlit.devices.emulator.device import Emulator
from ttlit.devices.interpreter.device import Interpreter, TtgirInterpreter

_KINDS: tuple[type[Device], ...] = (Cuda, Emulator, TtgirInterpreter, Interpreter)
DEVICES = {kind.name: kind for kind in _KINDS}

# The two values of `--device` that name none.
AUTO, NONE = "auto", "none"
