"""`pytest --ttlit`. Every pytest loads this module, so it imports nothing until the flag is given."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ttlit", "Triton IR files as tests")
    group.addoption("--ttlit", action="store_true", help="collect each variant of each IR file as a test")
    group.addoption(
        "--ttlit-param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="as lit's --param, such as device=emu or triton=3.7.1",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("ttlit"):
        from ttlit.lit.under_pytest import Suites

        config.pluginmanager.register(Suites(config.getoption("ttlit_param")), "ttlit-suites")
