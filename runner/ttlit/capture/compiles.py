"""Keeps a test on disk for as long as a compile lasts, so that a crash of any kind leaves it behind."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ttlit.capture.call import Call
from ttlit.capture.code import Code
from ttlit.capture.modes import outside_the_program
from ttlit.capture.recorder import Draft, Recorder
from ttlit.compiler import signature
from ttlit.launch.memory import Bytes


@dataclass
class Pending:
    """The launch that a compile is for."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]
    grid: Any
    types: Mapping[str, Any] = field(default_factory=dict)

    def call(self, code: Code) -> Call:
        declared: inspect.Signature = self.function.signature
        known = {name: value for name, value in self.keywords.items() if name in declared.parameters}
        bound = declared.bind(*self.arguments, **known)
        bound.apply_defaults()
        if callable(self.grid):
            self.grid = self.grid(dict(bound.arguments))
        return Call(code, self.types, list(bound.arguments.values()), self.grid)


class Compilation:
    """Watches the stages of one `triton.compile`."""

    def __init__(self, recorder: Recorder, backend: Any, options: Any, pending: Pending | None) -> None:
        self._recorder, self._backend, self._options, self._pending = recorder, backend, options, pending
        self._draft: Draft | None = None
        self._code: Code | None = None
        self._call: Call | None = None
        self._before: list[Bytes] | None = None

    def run_stage(self, stage: str, make: Callable[..., Any], module: Any, metadata: dict[str, Any]) -> Any:
        with outside_the_program():
            if level := self._level(stage, module):
                self._begin(Code(str(module), level, self._backend, {**metadata, **vars(self._options)}))
        try:
            made = make(module, metadata)
        except Exception as error:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            with outside_the_program():
                self._failed(f"the compile failed while making {stage} ({reason})")
            raise
        if stage == self._backend.binary_ext and self._draft:
            self._draft.files.discard()
        return made

    def _level(self, stage: str, module: Any) -> str | None:
        """The stage of `module`, if the test should now start from it."""
        wanted = self._recorder.plan.stage
        if stage in ("ttir", "glir"):
            return "source"
        if stage == "ttgir":
            is_gluon = module.get_int_attr("ttg.num-warps") is not None
            if self._code is None:
                return "source" if is_gluon else "ttir"
            return None if is_gluon or wanted == "source" else "ttir"
        if stage == "llir":
            is_gluon = self._code is not None and self._code.suffix == "glir"
            return (
                "ttgir"
                if self._code is None or wanted == "ttgir" or (is_gluon and wanted == "ttir")
                else None
            )
        return None

    def _begin(self, code: Code) -> None:
        if not signature.kernels(code.text):
            return
        recorder, kernel = self._recorder, code.signature.name
        self._code = code
        if not recorder.plan.wants(kernel):
            return
        self._draft = self._draft or Draft(recorder, kernel, [])
        # Past the caps, arguments are read only once the compile has failed.
        slots = recorder.ledger.reserve(kernel)
        if isinstance(slots, list):
            for slot in slots:
                slot.unlink()
            self._read_arguments(code)
        self._write("the program ended while this kernel was being compiled")

    def _read_arguments(self, code: Code) -> None:
        self._call = None
        # Whatever is wrong with the arguments, Triton will tell the program itself.
        with suppress(Exception):
            if self._pending:
                call = self._pending.call(code)
                self._before = self._before or self._recorder.snapshot(call)
                self._call = call

    def _write(self, trouble: str) -> None:
        if self._draft and self._code:
            self._draft.write_trouble(self._code, self._call, self._before, trouble)

    def _failed(self, trouble: str) -> None:
        if not self._draft or not self._code:
            return
        self._recorder.ledger.tell("failed", f"{self._code.signature.name}: {trouble}")
        if self._recorder.ledger.is_new(self._code.identity, "failed"):
            self._read_arguments(self._code)
            self._write(trouble)
        else:
            self._draft.files.discard()
