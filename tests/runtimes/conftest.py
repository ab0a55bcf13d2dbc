import os

import pytest
from runtimes.toolchains import IN_CI, TOOLCHAINS


@pytest.fixture
def toolchain(request):
    """The toolchain that an indirect parameter names. Outside CI it may be missing."""
    wanted = TOOLCHAINS[request.param]
    if not wanted.installed:
        missing = f"{request.param} is not installed; see tests/runtimes/install.sh"
        is_required = request.param in IN_CI and os.getenv("ORTOPS_REQUIRE_TOOLCHAINS")
        (pytest.fail if is_required else pytest.skip)(missing)
    return wanted


@pytest.fixture(scope="package", autouse=True)
def _stop_workers():
    yield
    for each in TOOLCHAINS.values():
        each.stop()
