"""One variant, compiled and ready to be launched again and again."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

from ttlit.base.errors import CannotJudge
from ttlit.base.waivers import Waiver
from ttlit.compiler.model import SOURCE_STEM, Kernel
from ttlit.devices.device import Conditions
from ttlit.devices.interpreter.launching import interpret
from ttlit.devices.interpreter.meaning import Meaning
from ttlit.devices.interpreter.tasks import UNOBSERVED, Observers
from ttlit.header.model import Case
from ttlit.header.scope import Scope
from ttlit.ir.model import Module
from ttlit.ir.respell import Respelled
from ttlit.launch.launch import Launch
from ttlit.running.options import Options
from ttlit.running.run import compile_request, host_for
from ttlit.running.trial import Trial
from ttlit.triage.each_pass import reader

# Runs that are only about values go past these.
WAIVED: frozenset[Waiver] = frozenset(("race", "uninitialized"))


class Bench:
    def __init__(self, case: Case, options: Options) -> None:
        if case.file.calls:
            raise CannotJudge("values are watched in one launch at a time")
        host = host_for(options)
        self.case, self.options, self.compiler = case, options, host.compiler
        self.device = host.device_for(case.target)
        self.scope = Scope(case, host, options.seed)
        self.request = compile_request(self.scope, options)
        self.kernel = self.compiler.compile(self.request, options.timeout)
        self.trial = Trial(self.scope, replace(options, save=True))
        self.contents, self.conditions = self.trial.initial_contents(), self.trial.conditions()
        (step,) = self.trial.workload.steps
        self.grid, self.program_count = step.grid, math.prod(step.grid)
        self.read = reader(self.compiler, self.request.ir)

    @functools.cached_property
    def written(self) -> Module:
        return self.compiler.read_written(self.request)

    @functools.cached_property
    def lowered(self) -> Module:
        """The last TTGIR, with the user's lines and names."""
        is_last = self.request.stage == "ttgir" and not self.request.passes
        return self.written if is_last else self.read(self.kernel.stages["ttgir"])

    def launch(self, kernel: Kernel | None = None) -> Launch:
        return self.trial.launch(kernel or self.kernel, self.contents)

    def program_number(self, position: tuple[int, int, int]) -> int:
        (x, y, z), (width, height, _) = position, self.grid
        return x + width * (y + height * z)

    def lenient(self) -> Conditions:
        return replace(self.conditions, allow=self.conditions.allow | WAIVED)

    def interpret(self, module: Module, observers: Observers = UNOBSERVED) -> Meaning:
        return interpret(module, self.launch(), self.conditions, self.case.target, observers)

    def _parsable(self, text: str) -> str:
        """Some releases print what they cannot parse."""
        return adapted.text if isinstance(adapted := self.compiler.translate(text), Respelled) else text

    def compile(self, ttgir: Module, *, trace: bool) -> tuple[Kernel, str]:
        """Goes on from an edited last TTGIR, as from the kernel's own. Also gives its text."""
        text = self.compiler.reprint(self._parsable(ttgir.text(f"{SOURCE_STEM}.{self.request.stage}")))
        if text is None:
            raise CannotJudge("the TTGIR does not verify with probes in it")
        later = {name for run in self.kernel.passes if run.stage == "llir" for name in (run.name, run.id)}
        request = replace(
            self.request,
            ir=(text := self._parsable(text)),
            stage="ttgir",
            frontend_passes=False,
            passes=(),
            respell=False,
            trace=trace,
        )
        kernel = self.compiler.compile(
            replace(request, skip_passes=request.skip_passes & later), self.options.timeout, locate=False
        )
        # Its signature is the TTGIR's, in which descriptors may have become pointers.
        return replace(kernel, signature=self.kernel.signature, descriptors=self.kernel.descriptors), text
