"""Makes one launch of a test into a test of its own. It runs in a warm worker, which has torch."""

from __future__ import annotations

import keyword
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ttlit.base.arrays import Array
from ttlit.devices.registry import NONE
from ttlit.header.expressions import vocabulary
from ttlit.header.expressions.evaluation import literal_text
from ttlit.header.model import Case, Definition, Expect, Located, Role, TestFile
from ttlit.header.scope import Scope
from ttlit.ir import scanner
from ttlit.launch.arguments import Argument, View
from ttlit.launch.memory import Bytes
from ttlit.running.options import Options
from ttlit.running.run import compile_all, compile_requests, host_for, interpreted_by
from ttlit.running.trial import Trial
from ttlit.verdict import saved
from ttlit.workers.session import session_folder

_DATA = "before_launch.safetensors"


def alone(case: Case, options: Options, index: int) -> Case:
    """It has the file's lines, finds what the launches before it leave, and expects what its IR means."""
    host, file, call = host_for(options), case.file, case.file.calls[index]
    scope = Scope(case, host, options.seed)
    checks = map(scope.resolved, filter(scope.applies, file.checks))
    settings = scope.options(call).items()
    single = TestFile(
        file.path,
        text=_as_text(scanner.only_kernel(scanner.bare(scope.ir()), call.kernel)),
        directives=tuple(d for d in file.directives if d.keyword in ("ALLOW", "FRONTEND-PASSES")),
        options=tuple((name, Located(_literal(value), file.option_line(name))) for name, value in settings),
        passes=tuple(Located(str(each), each.line or 1) for each in scope.passes()),
        checks=tuple(
            replace(c, conditions=(), pattern=_as_text(c.pattern)) for c in checks if options.device == NONE
        ),
        stage=file.stage,
        split=file.split,
        targets=file.targets,
        frontend_passes=file.frontend_passes,
        allow=file.allow,
    )
    if options.device == NONE:
        return replace(case, file=single)

    trial, device = Trial(scope, replace(options, save=True)), host.device_for(case.target)
    contents, steps = trial.initial_contents(), trial.workload.steps
    if requests := compile_requests(scope, options)[:index]:
        kernels = compile_all(host, requests, options.timeout, locate=False)
        trial.lowered = interpreted_by(device, host, requests, kernels)
        contents, _ = trial.execute(kernels, device, contents)
    touched = {a.view.storage for step in steps[:index] for a in step.arguments if a.view}
    empty = {number for number, each in enumerate(trial.workload.storages) if each.is_empty} - touched
    writable = {number for number, each in enumerate(trial.workload.storages) if each.writable}
    header = _Header(steps[index].arguments, contents, empty, writable, taken=set(dict(case.values)))
    definitions = tuple(Definition(role, name, text, call.line) for role, name, text in header.definitions())
    folder = Path(tempfile.mkdtemp(prefix="launch-", dir=session_folder()))
    saved.write(folder / _DATA, {case.label: header.data})
    expects = tuple(
        Expect("interpreted", d.name, d.name, "", (), f"interpreted({d.name})", call.line)
        for d in definitions
        if d.role == "OUTPUT"
    )
    grid = Located(", ".join(map(str, steps[index].grid)), call.line)
    single = replace(single, definitions=definitions, expects=expects, grid=grid, data_beside=folder / _DATA)
    return replace(case, file=single)


def _as_text(text: str) -> str:
    return text.replace("${", '${"$"}{').replace('${"$"}{{', "${{")


def _literal(value: object) -> str:
    return "null" if value is None else literal_text(value) or repr(value)


class _Header:
    def __init__(
        self,
        arguments: Sequence[Argument],
        contents: Sequence[Bytes],
        empty: set[int],
        writable: set[int],
        taken: set[str],
    ) -> None:
        self.arguments, self.contents, self.empty, self.writable = arguments, contents, empty, writable
        self.data: dict[str, Array] = {}
        self._taken = {*taken, *vocabulary.RESERVED, *keyword.kwlist}
        self._bases: dict[int, str] = {}

    def _name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def _source(self, name: str, view: View) -> str:
        """For a view that is all of its storage."""
        if view.storage in self.empty:
            return f"empty({view.shape}, dtype={view.dtype})"
        self.data[name] = view.values(self.contents[view.storage]).copy()
        return f'load("{_DATA}", "{name}")'

    def definitions(self) -> Iterator[tuple[Role, str, str]]:
        storages = [argument.view.storage for argument in self.arguments if argument.view]
        for position, argument in enumerate(self.arguments):
            name = self._name(argument.name if argument.name.isidentifier() else f"argument_{position}")
            if not (view := argument.view):
                yield "INPUT", name, _literal(argument.scalar)
                continue
            data = self.contents[view.storage]
            is_whole = (
                math.prod(view.shape) * view.dtype.size == data.size and view.bits(data).flags.c_contiguous
            )
            if is_whole and storages.count(view.storage) == 1:
                text = self._source(name, view)
            else:
                if view.storage not in self._bases:
                    base = self._bases[view.storage] = self._name(f"{name}_storage")
                    flat = View(view.storage, view.dtype, (data.size // view.dtype.size,), (1,))
                    yield "LET", base, self._source(base, flat)
                place = f"as_strided({view.shape}, {view.strides}, {view.offset})"
                text = f"{self._bases[view.storage]}.view({view.dtype}).{place}"
            if argument.padding:
                padding = ', padding="nan"' if argument.padding == "nan" else ""
                text = f"desc({text}{padding}{', round_f32_to_tf32=True' * argument.round_f32_to_tf32})"
            yield "OUTPUT" if view.storage in self.writable else "INPUT", name, text
