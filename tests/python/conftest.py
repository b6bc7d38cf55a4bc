"""Fixtures for devices and data."""

import importlib
import os
from pathlib import Path

import pytest
from absent import unavailable

import voxnear


def usable(name):
    try:
        voxnear.describe(name)
    except voxnear.DeviceError as error:
        unavailable(name.split(":")[0], str(error))
    return name


@pytest.fixture(params=["cpu", "cuda:0", "sycl:0"], ids=["cpu", "cuda", "sycl"])
def device(request):
    return usable(request.param)


@pytest.fixture
def cuda():
    return usable("cuda:0")


@pytest.fixture
def sycl():
    return usable("sycl:0")


@pytest.fixture
def torch():
    try:
        return importlib.import_module("torch")
    except ImportError:
        return unavailable("torch", "PyTorch is not installed")


@pytest.fixture(params=["cpu", "cuda:0"], ids=["cpu", "cuda"])
def torch_device(request, torch):
    if usable(request.param) != "cpu" and not torch.cuda.is_available():
        unavailable("cuda", "this PyTorch was built without CUDA")
    return request.param


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("VOXNEAR_TEST_DATA")
    if not folder:
        pytest.skip("VOXNEAR_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def sp(torch):
    return importlib.import_module("voxnear.spconv.pytorch")
