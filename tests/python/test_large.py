"""Sizes past 32 bits, with sampled checks. They need 50 GB of a GPU, and VOXNEAR_LARGE=1."""

import importlib
import os

import pytest

from voxnear import GridBatch, NeighborIndex, Sites

pytestmark = pytest.mark.skipif(not os.environ.get("VOXNEAR_LARGE"), reason="needs VOXNEAR_LARGE=1")


@pytest.fixture
def cloud(torch, cuda):
    torch.manual_seed(0)
    yield lambda rows: torch.rand(rows, 3, device=cuda)
    torch.cuda.empty_cache()


def sampled(rows):
    return [0, 1, rows // 3, rows // 2, rows - rows // 50, rows - 2, rows - 1]


def distances_from(points, query):
    return (points - points[query]).square().sum(1).sqrt()


def test_a_radius_search_of_more_than_2_to_the_31_pairs(torch, cloud):
    points, radius = cloud(20_000_000), 0.0113
    indices, distances, splits = NeighborIndex(points).radius(None, radius)
    assert len(indices) == splits[-1] > 2**31
    for query in sampled(len(points)):
        row = slice(*splits[query : query + 2].tolist())
        true = distances_from(points, query)
        assert (
            (true < radius * 0.99999).sum() <= len(indices[row]) <= (true < radius * 1.00001).sum()
        )
        torch.testing.assert_close(distances[row], true[indices[row].long()])
        torch.testing.assert_close(distances[row], true.topk(len(indices[row]), largest=False)[0])


def test_47000_points_all_within_the_radius(torch, cloud):
    rows = 47_000
    found = NeighborIndex(cloud(rows)).radius(None, 2.0, sort=False, return_distances=False)
    assert len(found.indices) == 2_209_000_000
    for query in sampled(rows):
        assert found.indices.view(rows, rows)[query].sort().values.tolist() == list(range(rows))


def test_knn_of_200_million_points(torch, cloud):
    points, k = cloud(200_000_000), 12
    indices, distances = NeighborIndex(points).knn(None, k)
    assert indices.numel() > 2**31
    for query in sampled(len(points)):
        true = distances_from(points, query)
        torch.testing.assert_close(distances[query], true.topk(k, largest=False).values)
        torch.testing.assert_close(distances[query], true[indices[query].long()])


@pytest.mark.parametrize("members", [1, 4000])
def test_a_nanovdb_buffer_of_more_than_4_gb(torch, cloud, members):
    ijk = (cloud(16_000) * 2e9 - 1e9).int()
    grid = GridBatch.from_coords(ijk, torch.arange(members + 1) * (len(ijk) // members))
    buffer = grid.to_nanovdb()
    assert len(buffer) > 2**32
    back = GridBatch.from_nanovdb(buffer)
    assert torch.equal(back.coords(), grid.coords())
    assert torch.equal(back.row_splits, grid.row_splits)
    assert sorted(back.coords().tolist()) == sorted(ijk.tolist())


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_convolution_of_more_than_2_to_the_31_features(torch, cuda, dtype):
    vt, rows, width = importlib.import_module("voxnear.torch"), 17_000_000, 128
    line = torch.zeros(rows, 2, dtype=torch.int32, device=cuda)
    line[:, 1] = torch.arange(rows, device=cuda)
    sites = Sites(line)
    plan = sites.conv_plan((1, 1, 3), output=sites)
    x = torch.randn(rows, width, device=cuda, dtype=getattr(torch, dtype), requires_grad=True)
    weight = torch.randn(3, width, width, device=cuda, requires_grad=True)
    assert x.numel() > 2**31
    y = vt.conv(x, weight, plan)
    gradient = torch.zeros_like(y)
    gradient[-50:].normal_()
    found = y[-50:], *torch.autograd.grad(y, [x, weight], gradient)

    tail = x.detach()[-51:].double().requires_grad_()
    exact = sum(
        torch.nn.functional.pad(tail, (0, 0, 0, 1))[t : t + 50] @ weight[t].double()
        for t in range(3)
    )
    expected = exact, *torch.autograd.grad(exact, [tail, weight], gradient[-50:].double())
    for a, b in zip((found[0], found[1][-51:], found[2]), expected, strict=True):
        assert (a - b).norm() < 1e-3 * b.norm()
    assert torch.equal(vt.pool(x, plan)[-1], x[-2:].amax(0))
