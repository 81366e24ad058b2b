"""Puts a launch's buffers, parameters and variables into the machine's memory."""

from __future__ import annotations

import numpy as np

from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.emulator.lanes import WARP, Array
from ttlit.devices.emulator.machine import Machine
from ttlit.devices.emulator.memory import addresses
from ttlit.devices.emulator.program import Program
from ttlit.devices.emulator.ptx.syntax import WIDTHS, Number, Variable
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Parameter, Pointer, PtxLaunch


def load(machine: Machine) -> None:
    launch, program = machine.launch, machine.program
    _check_shape(launch, program)
    first = addresses.FIRST_VARIABLE_REGION
    for region, variable in enumerate(program.globals, first):
        machine.map(region, Allocation(variable.name, _initial_bytes(variable)))
    bases = [
        machine.map(region, allocation)
        for region, allocation in enumerate(launch.allocations, first + len(program.globals))
    ]
    constants = np.zeros(program.constants_end, np.uint8)
    for variable, parameter in zip(program.kernel.parameters, launch.parameters, strict=True):
        encoded = _encode(parameter, bases)
        if len(encoded) != variable.size:
            raise CannotJudge(f"`{variable.name}` takes {variable.size} bytes, but is given {len(encoded)}")
        constants[program.address_of(variable) :][: variable.size] = np.frombuffer(encoded, np.uint8)
    for variable in program.constants:
        constants[program.address_of(variable) :][: variable.size] = _initial_bytes(variable)
    machine.map(addresses.PARAMETER_REGION, Allocation("the kernel's parameters", constants, writable=False))


def _check_shape(launch: PtxLaunch, program: Program) -> None:
    wanted = len(program.kernel.parameters)
    if len(launch.parameters) != wanted:
        raise CannotJudge(f"the kernel takes {wanted} parameters, but is given {len(launch.parameters)}")
    if launch.threads % WARP or launch.threads <= 0:
        raise CannotJudge(f"the emulator runs whole warps, not {launch.threads} threads")
    directives = program.kernel.directives
    for name, given, what in (
        ("reqntid", launch.threads, "threads"),
        ("reqnctapercluster", launch.cluster, "CTAs"),
    ):
        required = directives.get(name, (given,))
        if required[0] != given or any(size != 1 for size in required[1:]):
            raise Failure("fault", f"the launch has {given} {what}, but the PTX has `.{name} {required[0]}`")
    if launch.threads > 1024:
        raise Failure("fault", f"a CTA can have 1024 threads, not {launch.threads}")


def _encode(parameter: Parameter, bases: list[int]) -> bytes:
    if isinstance(parameter, bytes):
        return parameter
    if isinstance(parameter, Pointer):
        return (bases[parameter.allocation] + parameter.offset).to_bytes(8, "little")
    from ttlit.devices.emulator.tensor.tensor_map import encode

    return encode(parameter, bases[parameter.base.allocation] + parameter.base.offset)


def _initial_bytes(variable: Variable) -> Array:
    size = WIDTHS[variable.type] // 8
    data = bytearray()
    for value in variable.initial:
        is_float = variable.type in ("f32", "f64")
        if not isinstance(value, Number) or value.float_bits != is_float * 8 * size:
            raise CannotJudge(f"the emulator lacks the kind of initializer that `{variable.name}` has")
        data += (value.value % (1 << 8 * size)).to_bytes(size, "little")
    return np.frombuffer(data.ljust(variable.size, b"\0"), np.uint8)[: variable.size]
