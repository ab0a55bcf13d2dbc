import pytest


@pytest.fixture(params=[False, True], ids=["fixed", "symbolic"])
def symbolic(request):
    return request.param


@pytest.fixture(params=[8, 16])
def block(request, monkeypatch):
    """Tune as if for a processor with this many channels in a block."""
    monkeypatch.setattr("ortops.converter.passes.cpu.costs.block_size", lambda: request.param)
    return request.param


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    """The costs follow the machine, and the tests should not."""
    monkeypatch.setattr("ortops.converter.passes.cpu.costs.core_count", lambda: 2)


@pytest.fixture
def avx2(monkeypatch):
    monkeypatch.setattr("ortops.converter.passes.cpu.costs.block_size", lambda: 8)
