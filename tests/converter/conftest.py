import pytest

from ortops.converter import caffe_layer, darknet_layer
from ortops.core.fingerprints import plugins


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    """What a test registers is gone after it."""
    for registry in (caffe_layer, darknet_layer):
        monkeypatch.setattr(registry, "_rules", dict(registry._rules))
        monkeypatch.setattr(registry, "forks", dict(registry.forks))
    yield
    plugins.clear()
