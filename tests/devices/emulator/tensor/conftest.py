import pytest


@pytest.fixture(autouse=True)
def cache_without_cubins(monkeypatch, tmp_path_factory):
    """The census compiles no cubins, so it must not write to Triton's usual cache."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "census"))
