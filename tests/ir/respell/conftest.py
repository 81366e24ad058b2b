import functools

import pytest

from tools.drift.oracle import Oracle
from tools.drift.releases import folder_of


@pytest.fixture(scope="session")
def triton():
    """Gives the Oracle of a release."""
    started = []

    @functools.cache
    def start(release):
        started.append(Oracle(folder_of(release)))
        return started[-1]

    yield start
    for oracle in started:
        oracle.close()
