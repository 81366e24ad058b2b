import pytest

from tools.evidence.planted_bugs import plantable_triton


@pytest.fixture(scope="session")
def plantable(tmp_path_factory):
    return plantable_triton(tmp_path_factory.mktemp("plantable"))
