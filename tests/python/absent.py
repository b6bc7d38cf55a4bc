"""What is absent skips its tests, and says why. VOXNEAR_REQUIRE=cuda,sycl,torch fails them."""

import os

import pytest


def unavailable(what, reason):
    if what in os.environ.get("VOXNEAR_REQUIRE", "").split(","):
        pytest.fail(reason)
    pytest.skip(reason)
