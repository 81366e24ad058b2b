"""Refuses an `EXPECT` that no variant could fail: it selects nothing, or compares a launch with itself."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ttlit.base.errors import BadTest
from ttlit.header.model import Expect
from ttlit.header.scope import Scope
from ttlit.header.variants import declared_scopes
from ttlit.workload.evaluate import Workload, evaluate_workload, twin_case

# Triton reads these only while it traces Python, or only on the way from TTIR to TTGIR.
_FRONT_END_OPTIONS = (
    *("default_dot_input_precision", "allowed_dot_input_precisions", "max_num_imprecise_acc_default"),
    *("sanitize_overflow", "supported_fp8_dtypes", "deprecated_fp8_dot_operand_dtypes"),
)
_TTIR_OPTIONS = ("num_stages", "maxnreg")


def require_bite(scope: Scope, workload: Workload) -> None:
    for expect in workload.idle:
        has_elements = scope.lookup(expect.output).numel() > 0
        if has_elements and not _in_some_variant(scope, expect, _selects):
            raise BadTest(
                f"`{expect.subject}` selects no element, in any variant; fix its index, or remove the line",
                expect.line,
            )
    for expect in (twin.expect for twin in workload.twins):
        if not any(_in_some_variant(scope, expect, test) for test in (_compiles_anew, _launches_anew)):
            names = " and ".join(f"`{name}`" for name, _ in expect.keywords)
            idle = [name for name, _ in scope.case.file.options if name in _idle_options(scope)]
            hint = f"; `{idle[0]}` does nothing to a .{scope.case.file.stage} file" if idle else ""
            raise BadTest(
                f"in no variant does overriding {names} change what is compiled or launched, so `same` would "
                f"compare the test with itself{hint}; use the name in the IR, OPTIONS, GRID or an argument, "
                "and keep a variant with another value",
                expect.line,
            )


def _in_some_variant(own: Scope, expect: Expect, test: Callable[[Scope, Expect], bool]) -> bool:
    """What depends on the machine or the release may hold elsewhere, so it counts as possible."""
    if test(own, expect):
        return True
    for scope in declared_scopes(own.case.file, own.host, own.case.target, own.seed):
        with suppress(BadTest):  # which is that variant's to report
            if test(scope, expect) or scope.asked_host:
                return True
    return False


def _selects(scope: Scope, expect: Expect) -> bool:
    return bool(scope.evaluate(expect.subject, expect.line).numel())


def _idle_options(scope: Scope) -> tuple[str, ...]:
    file = scope.case.file
    return _FRONT_END_OPTIONS + (() if file.stage == "ttir" or file.passes else _TTIR_OPTIONS)


def _twin(scope: Scope, expect: Expect) -> Scope:
    return Scope(twin_case(scope, expect), scope.host, scope.seed)


def _compiles_anew(scope: Scope, expect: Expect) -> bool:
    def given(side: Scope) -> list[Any]:
        options = (side.options(call).items() for call in side.case.file.calls or (None,))
        used = [{name: value for name, value in each if name not in _idle_options(side)} for each in options]
        return [side.ir(), side.passes(), used]

    return given(scope) != given(_twin(scope, expect))


def _launches_anew(scope: Scope, expect: Expect) -> bool:
    def shape(side: Workload) -> list[Any]:
        given = [argument for step in side.steps for argument in step.arguments]
        views = [a.view and (a.view.storage, a.view.shape, a.view.strides, a.view.offset) for a in given]
        values = [(repr(a.scalar), a.padding, a.round_f32_to_tf32) for a in given]
        grids = [step.grid for step in side.steps]
        return [grids, views, values, [storage.is_empty for storage in side.storages]]

    ours, theirs = evaluate_workload(scope), evaluate_workload(_twin(scope, expect))
    pairs = zip(ours.storages, theirs.storages, strict=False)
    return shape(ours) != shape(theirs) or not all(np.array_equal(a.data, b.data) for a, b in pairs)
