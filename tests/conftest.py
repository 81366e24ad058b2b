import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings

from ttlit.devices.cuda.gpus import find_gpus
from ttlit.running.pool import runner_service
from ttlit.workers.session import session_folder
from ttlit.workers.wire import SESSION_VARIABLE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not any(gpu.target == "sm_90" for gpu in find_gpus()):
        pytest.skip("needs an sm_90 GPU")


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def ttlit():
    """Runs the real command. As under lit, every call shares one set of warm workers."""
    runner_service().start()
    warm = {SESSION_VARIABLE: str(session_folder())}

    def run(*arguments, cwd=None, env=None, timeout=600):
        return subprocess.run(
            ["ttlit", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **warm, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )

    return run
