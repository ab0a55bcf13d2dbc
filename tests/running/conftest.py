import pytest


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTOPS_CACHE", "on")
    monkeypatch.setenv("ORTOPS_CACHE_DIR", str(folder := tmp_path / "cache"))
    return folder
