"""voxnear.spconv beside spconv itself: its CPU build, or on a GPU its CUDA build if installed."""

import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from absent import unavailable

UNET = Path(__file__).parents[3] / "benchmarks/algorithms/conv/unet.py"


@pytest.fixture
def both(torch, torch_device):
    try:
        peer = importlib.import_module("spconv.pytorch")
    except ImportError:
        unavailable("spconv", "spconv is not installed")
    if torch_device != "cpu" and importlib.import_module("spconv.cppconstants").CPU_ONLY_BUILD:
        pytest.skip("this spconv is built for the CPU")
    # spconv's CPU build sums wrongly on several threads.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield importlib.import_module("voxnear.spconv.pytorch"), peer
    torch.set_num_threads(threads)


def scene(torch, shape, width, device, density=0.25):
    torch.manual_seed(0)
    indices = (torch.rand(2, *shape) < density).nonzero().int()
    indices = indices[torch.randperm(len(indices))].contiguous()
    return torch.randn(len(indices), width).to(device), indices.to(device), list(shape), 2


def run_both(torch, both, make, arguments):
    """Each library's output, and the gradients of a loss that ignores the order of rows."""
    models = [make(sp).to(arguments[0].device) for sp in both]
    models[0].load_state_dict(models[1].state_dict())
    results = []
    for sp, model in zip(both, models, strict=True):
        features = arguments[0].clone().requires_grad_()
        y = model(sp.SparseConvTensor(features, *arguments[1:]))
        values = y if isinstance(y, torch.Tensor) else y.dense()
        inputs = [features, *model.parameters()]
        gradients = torch.autograd.grad(values.sin().sum(), inputs)
        results.append((y, values, *gradients))
    return results


def expect_close(found, expected, tolerance=1e-5):
    for a, b in zip(found, expected, strict=True):
        assert a.shape == b.shape
        assert (a - b).norm() <= tolerance * b.norm()


def down_and_up(sp, axes, *window):
    down = getattr(sp, f"SparseConv{axes}d")(4, 6, *window, indice_key="a")
    return sp.SparseSequential(down, getattr(sp, f"SparseInverseConv{axes}d")(6, 5, window[0], "a"))


LAYERS = {
    "submanifold": (3, lambda sp: sp.SubMConv3d(4, 6, 3)),
    "ignored stride and padding": (3, lambda sp: sp.SubMConv3d(4, 6, 5, 2, padding=1, bias=False)),
    "dilated flat": (3, lambda sp: sp.SubMConv3d(4, 6, (1, 3, 3), dilation=(1, 2, 3))),
    "1x1 submanifold": (3, lambda sp: sp.SubMConv3d(4, 6, 1, padding=1)),
    "1x1": (3, lambda sp: sp.SparseConv3d(4, 4, 1)),
    "1x1 strided": (3, lambda sp: sp.SparseConv3d(4, 6, 1, 2)),
    "strided": (3, lambda sp: sp.SparseConv3d(4, 6, 3, 2, (0, 1, 1))),
    "growing": (3, lambda sp: sp.SparseConv3d(4, 6, 3, 1, 1)),
    "odd shape": (3, lambda sp: sp.SparseConv3d(4, 6, 2, 2)),
    "one axis strided": (3, lambda sp: sp.SparseConv3d(4, 6, (3, 1, 1), (2, 1, 1))),
    "dilated strided": (3, lambda sp: sp.SparseConv3d(4, 6, 3, 2, 2, 2)),
    "transposed": (3, lambda sp: sp.SparseConvTranspose3d(4, 6, 3, 2, 1)),
    "transposed dilated": (2, lambda sp: sp.SparseConvTranspose2d(4, 6, 3, 2, 0, 2)),
    "inverse": (3, lambda sp: down_and_up(sp, 3, 2, 2)),
    "inverse overlapping": (2, lambda sp: down_and_up(sp, 2, 3, 2, 1)),
    "2d": (2, lambda sp: sp.SubMConv2d(4, 6, (3, 5))),
    "1x1 and its inverse": (3, lambda sp: down_and_up(sp, 3, 1)),
    "1d": (1, lambda sp: down_and_up(sp, 1, 4, 2, 1)),
    "max pool": (3, lambda sp: sp.SparseMaxPool3d(2)),
    "max pool overlapping": (2, lambda sp: sp.SparseMaxPool2d(3, 2, 1)),
}


@pytest.fixture
def peer_backward(torch, monkeypatch):
    """spconv's CPU build asks for the current CUDA stream in its backward pass, and ignores it."""
    if not torch.cuda.is_available():
        monkeypatch.setattr("spconv.pytorch.ops.get_current_stream", lambda: 0)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_the_same_sites_values_and_gradients(
    torch, both, torch_device, peer_backward, name
):
    axes, make = LAYERS[name]
    arguments = scene(torch, (9, 10, 11) if axes == 3 else (21, 30)[:axes], 4, torch_device)
    (ours, *found), (theirs, *expected) = run_both(torch, both, make, arguments)
    assert ours.spatial_shape == list(theirs.spatial_shape)
    assert sorted(ours.indices.tolist()) == sorted(theirs.indices.tolist())
    if torch.equal(theirs.indices, arguments[1]):
        assert torch.equal(ours.indices, arguments[1])
    expect_close(found, expected)


def test_the_unet_loads_its_checkpoint_and_agrees(torch, both, torch_device, peer_backward):
    make_unet = runpy.run_path(str(UNET))["make_unet"]

    def make(sp):
        return make_unet(sp, widths=(8, 16, 24, 40, 40, 24, 12, 12), blocks=(1, 1, 2, 1) * 2)

    arguments = scene(torch, (48, 48, 33), 6, torch_device, 0.03)
    found, expected = run_both(torch, both, make, arguments)
    expect_close(found[:1], expected[:1], 1e-4)
    expect_close(found[2:], expected[2:], 2e-2)  # a few ReLUs fall the other way


def test_parameters_start_alike(torch, both):
    states = []
    for sp in both:
        torch.manual_seed(3)
        states.append(sp.SparseConv3d(3, 5, (2, 3, 1), 2, record_voxel_count=True).state_dict())
    assert list(states[0]) == list(states[1])
    torch.testing.assert_close(*states)


@pytest.mark.parametrize("limits", [(10_000, 50), (60, 3)])
def test_voxel_generators_follow_the_cpu_rule(torch, both, torch_device, limits):
    points = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    points[:40, :3] = np.round(points[:40, :3] / 0.4) * 0.4  # on the borders of cells
    points[0, :3] = 2, 0, 0
    arguments = [0.4, 0.5, 0.8], [-2, -1.5, -0.8, 2, 1.5, 2.4], 4, *limits
    ours, theirs = (importlib.import_module(f"{sp.__name__}.utils").PointToVoxel for sp in both)
    ours, theirs = ours(*arguments, torch.device(torch_device)), theirs(*arguments)
    found = ours.generate_voxel_with_id(torch.from_numpy(points).to(torch_device))
    expected = theirs.generate_voxel_with_id(torch.from_numpy(points))
    torch.testing.assert_close([each.cpu() for each in found], list(expected), rtol=0, atol=0)
    for name in ("grid_size", "vsize", "coors_range"):
        assert getattr(ours, name) == list(getattr(theirs, name))
