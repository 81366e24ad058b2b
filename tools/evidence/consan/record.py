"""A pytest plugin that compiles each test of `test_consan.py` with ConSan off, and keeps its launches unrun.

Each test runs itself again in a child process, and asserts on how that ended. Those assertions are the key.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from tools.evidence.consan.case import Case
from ttlit.devices.device import Conditions, Outcome
from ttlit.devices.emulator.device import Emulator
from ttlit.launch.ptx_launch import PtxLaunch


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--keep", type=Path, required=True, help="the cases' folder; a run resumes from it")


class _AnyComplaint(str):
    """Holds whatever a test looks for in it."""

    def __init__(self) -> None:
        self.sought: list[str] = []

    def __contains__(self, words: object) -> bool:
        self.sought.append(str(words))
        return True


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: Any) -> bool:
    folder, arguments = pyfuncitem.config.getoption("keep"), pyfuncitem.funcargs
    name = f"{pyfuncitem.module.torch.cuda.get_device_capability()[0]}0-{pyfuncitem.name}"
    if "run_wrapper" not in arguments:
        pytest.skip("it tests ConSan's own plumbing")
    if (folder / f"{name}.gz").exists():
        return True
    patch: pytest.MonkeyPatch = arguments["monkeypatch"]
    children: list[Callable[[], None]] = []

    def judge(error: Exception | None, printed: str) -> None:
        def in_child(function: Callable[..., None], given: tuple[Any, ...]) -> SimpleNamespace:
            children.append(lambda: function(*given))
            return SimpleNamespace(exc=error, driver_stderr_output=printed)

        patch.setattr(pyfuncitem.module, "run_in_process", in_child)
        pyfuncitem.obj(**{each: arguments[each] for each in pyfuncitem._fixtureinfo.argnames})

    try:
        judge(None, "")
        complaint = None
    except AssertionError:
        judge(RuntimeError("device-side assert"), printed := _AnyComplaint())
        complaint = next(iter(printed.sought), "Anything")

    launches: list[PtxLaunch] = []

    def keep(_: Emulator, launch: PtxLaunch, conditions: Conditions) -> Outcome:
        launches.append(launch)
        return Outcome()

    patch.setattr(Emulator, "run_ptx", keep)
    patch.setattr(pyfuncitem.module.knobs, "refresh_knobs", lambda: None)  # which would turn ConSan on
    patch.setattr(patch, "setenv", lambda *_: None)
    with suppress(AssertionError):  # of results, which nothing computed
        children[0]()
    assert launches
    folder.mkdir(parents=True, exist_ok=True)
    Case(name, complaint, tuple(launches)).save(folder)
    return True
