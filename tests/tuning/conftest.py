import pytest


@pytest.fixture(params=[False, True], ids=["fixed", "symbolic"])
def symbolic(request):
    return request.param


@pytest.fixture(params=[8, 16])
def block(request, monkeypatch):
    """Tune as if for a processor with this many channels in a block."""
    monkeypatch.setattr("ortops.converter.passes.cpu.costs.block_size", lambda: request.param)
    return request.param
