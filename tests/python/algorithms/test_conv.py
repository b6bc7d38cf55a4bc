"""Plans, convolution and pooling on arrays, against PyTorch's dense layers in float64."""

import copy
import pickle

import numpy as np
import pytest

import voxnear

SHAPE = (9, 8, 7)
WINDOWS = [
    (3, 1, 1, 1),
    (2, 2, 0, 1),
    (3, 2, 2, 2),
    (1, 2, 0, 1),
    ((3, 1, 4), (2, 1, 3), (0, 1, 2), (1, 1, 2)),
]


def random_grid(device, density=0.2):
    return voxnear.GridBatch.from_dense(
        np.random.default_rng(0).random((2, *SHAPE)) < density, device=device
    )


def indices_of(grid):
    members = np.repeat(np.arange(len(grid)), np.diff(grid.row_splits))
    return np.column_stack([members, grid.coords()])


def to_dense(torch, grid, features, shape=SHAPE):
    dense = np.zeros((len(grid), *shape, features.shape[1]))
    dense[tuple(indices_of(grid).T)] = features
    return torch.from_numpy(dense).movedim(-1, 1)


def at(grid, dense):
    return dense.movedim(1, -1).numpy()[tuple(indices_of(grid).T)]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_conv_and_its_transpose_are_the_dense_ones(device, torch, window):
    rng, grid = np.random.default_rng(1), random_grid(device)
    size, *rest = window
    plan = grid.conv_plan(*window, shape=SHAPE)
    x, bias = rng.normal(size=(grid.num_voxels, 3)), rng.normal(size=5)
    weight = rng.normal(size=(plan.taps, 3, 5))
    kernel = torch.from_numpy(weight.reshape(*np.broadcast_to(size, 3), 3, 5)).permute(
        4, 3, 0, 1, 2
    )

    dense = to_dense(torch, grid, x).requires_grad_()
    expected = torch.nn.functional.conv3d(dense, kernel, torch.from_numpy(bias), *rest)
    reached = torch.nn.functional.conv3d(
        (dense != 0).double(), torch.ones_like(kernel), None, *rest
    )
    assert sorted(indices_of(plan.output).tolist()) == reached[:, 0].nonzero().tolist()
    y = voxnear.conv(x, weight, plan, bias)
    np.testing.assert_allclose(y, at(plan.output, expected.detach()), atol=1e-12)

    expected.backward(to_dense(torch, plan.output, y, expected.shape[2:]))
    back = voxnear.conv(y, weight.transpose(0, 2, 1), plan.transposed())
    np.testing.assert_allclose(back, at(grid, dense.grad), atol=1e-11)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_grids_and_kernel_maps_take_the_same_options(device, window):
    grid = random_grid(device)
    plan = grid.conv_plan(*window, shape=SHAPE)
    coarse = grid.conv_grid(*window, shape=SHAPE)
    np.testing.assert_array_equal(indices_of(coarse), indices_of(plan.output))
    rows = np.arange(1.0, grid.num_voxels + 1)[:, None]
    by_tap = voxnear.conv(rows, np.eye(plan.taps)[:, None], plan) - 1
    np.testing.assert_array_equal(grid.kernel_map(coarse, *window, shape=SHAPE), by_tap)
    assert len(grid.kernel_map(coarse, *window, pairs=True).pairs) == (by_tap >= 0).sum()

    size, stride, padding, dilation = (np.broadcast_to(each, 3) for each in window)
    offsets = np.argwhere(np.ones(size)) * dilation - padding
    reached = {
        (member, *(stride * ijk + offset))
        for member, *ijk in indices_of(coarse)
        for offset in offsets
    }
    assert set(map(tuple, indices_of(coarse.conv_transpose_grid(*window)))) == reached
    inside = {
        site for site in reached if all(0 <= i < n for i, n in zip(site[1:], SHAPE, strict=True))
    }
    assert set(map(tuple, indices_of(coarse.conv_transpose_grid(*window, shape=SHAPE)))) == inside


def test_an_output_voxel_lies_at_its_middle_tap():
    grid = voxnear.GridBatch.from_coords([[5, 5, 5]], voxel_size=0.5, origin=(1, 2, 3))
    for window in [(3, 1, 0, 1), (3, 1, 4, 2), (3, 2, 0, 1)]:
        coarse = grid.conv_grid(*window)
        assert grid.centers()[0].tolist() in coarse.centers().tolist()
        fine = coarse.conv_transpose_grid(*window)
        np.testing.assert_array_equal(fine.origin, grid.origin)


def test_sites_keep_the_callers_order(device):
    rng, grid = np.random.default_rng(2), random_grid(device)
    order = rng.permutation(grid.num_voxels)
    sites = voxnear.Sites(indices_of(grid)[order], 2, device=device)
    assert len(sites) == sites.grid.num_voxels == grid.num_voxels
    assert repr(sites) == f"Sites(rows={grid.num_voxels}, members=2, device={device!r})"
    x, weight = (
        rng.normal(size=(len(sites), 4)).astype("f"),
        rng.normal(size=(27, 4, 4)).astype("f"),
    )
    plan = sites.conv_plan(3, output=sites)
    assert plan.input is plan.output is sites
    expected = voxnear.conv(x, weight, grid.conv_plan(3, output=grid))
    np.testing.assert_array_equal(voxnear.conv(x[order], weight, plan), expected[order])
    np.testing.assert_array_equal(
        voxnear.pool(x[order], sites.conv_plan(2, 2)), voxnear.pool(x, grid.conv_plan(2, 2))
    )


def test_pool_is_the_dense_one_over_active_voxels(device, torch):
    grid = random_grid(device)
    plan = grid.conv_plan(3, 2, shape=SHAPE)
    x = np.random.default_rng(3).normal(size=(grid.num_voxels, 5))
    dense, pools = to_dense(torch, grid, x), torch.nn.functional
    maxima = pools.max_pool3d(dense.masked_fill(dense == 0, -np.inf), 3, 2, 1)
    np.testing.assert_array_equal(voxnear.pool(x, plan, "max"), at(plan.output, maxima))
    means = pools.avg_pool3d(dense, 3, 2, 1) / pools.avg_pool3d((dense != 0).double(), 3, 2, 1)
    np.testing.assert_allclose(voxnear.pool(x, plan, "mean"), at(plan.output, means))


def test_a_plan_describes_itself_and_is_shared_by_copies():
    grid = random_grid("cpu")
    plan = grid.conv_plan(2, 2)
    assert (plan.input, plan.transposed().output, plan.taps, plan.device) == (grid, grid, 8, "cpu")
    assert (
        repr(plan)
        == f"ConvPlan({grid.num_voxels} rows to {plan.output.num_voxels}, 8 taps, on cpu)"
    )
    assert copy.deepcopy(plan) is plan
    with pytest.raises(TypeError, match="store what it was made from"):
        pickle.dumps(plan)


def test_errors_name_the_argument(device):
    grid = random_grid(device)
    plan, x = grid.conv_plan(3), np.zeros((grid.num_voxels, 2))
    for call, error, words in [
        (lambda: voxnear.conv(x, np.zeros((27, 2, 2)), grid), TypeError, "plan must be a ConvPlan"),
        (lambda: voxnear.conv(x.astype(int), np.zeros((27, 2, 2)), plan), TypeError, "features"),
        (
            lambda: voxnear.conv(x, np.zeros((27, 2, 2)), plan.transposed()),
            ValueError,
            "plan's inputs",
        ),
        (lambda: voxnear.pool(x, plan, "sum"), ValueError, "reduce must be one of 'max', 'mean'"),
        (lambda: grid.conv_plan(3, output=plan), TypeError, "output must be a GridBatch or Sites"),
        (lambda: grid.conv_plan(3, output=grid[0]), ValueError, "output must have 2 members"),
        (lambda: grid.conv_plan(3, shape=8), ValueError, "extent 8 they run from 0 to 8"),
        (lambda: grid.kernel_map(grid, 3, shape=8), ValueError, "inside the shape"),
        (lambda: voxnear.Sites([[0, 1, 2, 3, 4]]), ValueError, "indices must have shape"),
        (voxnear.ConvPlan, TypeError, "conv_plan"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_a_plan_on_another_device_is_refused(sycl):
    with pytest.raises(ValueError, match="output must be on sycl:0"):
        random_grid(sycl).conv_plan(3, output=random_grid("cpu"))
