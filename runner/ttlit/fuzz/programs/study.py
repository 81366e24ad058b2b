"""A test's one launch, which can be interpreted and run on other contents than its own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ttlit.base.arrays import numeric
from ttlit.base.errors import Failure
from ttlit.compiler.model import Kernel, KernelParameter, Signature
from ttlit.devices.interpreter.device import Interpreter
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.fuzz.programs.writer import Unsayable
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.launch.arguments import Argument
from ttlit.launch.binding import bind, scalar_dtype
from ttlit.launch.launch import prepare_launch
from ttlit.launch.memory import Allocation, Bytes
from ttlit.running.options import Options
from ttlit.running.run import compile_request, host_for, interpreted_by
from ttlit.running.trial import Trial


def _signature(module: Module) -> Signature:
    return Signature(
        "kernel", tuple(KernelParameter(each.type) for each in module.kernel.blocks[0].arguments), 1
    )


class Study:
    def __init__(self, case: Case, options: Options) -> None:
        if case.file.calls:
            raise Unsayable("a sequence of launches")
        self.options, self.host, self.target = options, host_for(options), case.target
        self.scope = Scope(case, self.host, options.seed)
        self.request = compile_request(self.scope, options)
        self.module = self.host.compiler.read_written(self.request)

    @functools.cached_property
    def trial(self) -> Trial:
        return Trial(self.scope, replace(self.options, save=True))

    @functools.cached_property
    def arguments(self) -> list[Argument]:
        """One for each of the kernel's parameters."""
        arguments = []
        for bound in bind(self.trial.workload.steps[0].arguments, _signature(self.module)):
            if isinstance(bound.value, Argument):
                arguments.append(bound.value)
            elif (dtype := scalar_dtype(bound.parameter.type)) is None:
                raise Unsayable("a null pointer")
            else:
                number = numeric(np.frombuffer(bound.value, dtype.to_numpy())).item()
                arguments.append(Argument("", "INPUT", 1, bool(number) if dtype.name == "i1" else number))
        return arguments

    def meaning(self, module: Module, contents: Sequence[Bytes], added: Sequence[float] = ()) -> Meaning:
        """Of any kernel that takes the test's arguments, and then the `added` numbers."""
        storages = zip(self.trial.workload.storages, contents, strict=True)
        allocations = [Allocation(storage.name, data.copy(), storage.writable) for storage, data in storages]
        arguments = [*self.arguments, *(Argument("", "INPUT", 1, number) for number in added)]
        kernel, grid = Kernel.uncompiled(_signature(module)), self.trial.workload.steps[0].grid
        launch = replace(prepare_launch(kernel, arguments, allocations, grid, ""), module=module)
        return Interpreter(self.target).run(launch, self.trial.conditions()).meaning

    def results(self, contents: Sequence[Bytes]) -> list[Bytes] | None:
        """Of the compiled kernel. None if its launch is stopped."""
        device = self.host.device_for(self.target)
        kernels = [self.host.compiler.compile(self.request, self.options.timeout, locate=False)]
        self.trial.lowered = interpreted_by(device, self.host, [self.request], kernels)
        with suppress(Failure):
            return self.trial.execute(kernels, device, contents)[0]
        return None
