"""Every operation on seeded random cases, beside its definition in plain NumPy or PyTorch.

A seed picks the sizes, the types, the options and the form of the batch. Points lie on a small
lattice, so distances are exact and ties and copies are common. Some members are empty, and some
points are not finite. Before each case, the device's pool is filled with junk.
"""

import importlib
import itertools
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voxnear
from voxnear import _core
from voxnear._arrays.device import to_device

BLOCK_SIZES = [512, 1024, 1536] + [n << power for power in range(9, 15) for n in (4, 5, 6, 7)]


@pytest.fixture(params=range(12))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def device(device):
    """The device, whose next small blocks hold junk. A read of what nothing wrote then shows."""
    voxnear.release_memory(device)
    place = to_device(device)
    stream = _core.Stream.of(place)
    blocks = [
        _core.copy_of(np.full(size, 0x5B + 61 * copy & 0xFF, np.uint8), place, stream)
        for size in BLOCK_SIZES
        for copy in range(8)
    ]
    blocks.clear()
    stream.synchronize()
    return device


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def sizes_of(random, most):
    return random.permutation([0, random.integers(1, 4), *random.integers(4, most, 2)])


class Batch:
    """Random `members`, and the same as `points` with the arguments `given` that describe them."""

    def __init__(self, random, axes=3, most=150):
        self.dtype = pick(random, np.float32, np.float64)
        side = pick(random, 3, 8, 20)
        self.members = [
            random.integers(-side, side, (size, axes)).astype(self.dtype)
            for size in sizes_of(random, most)
        ]
        for own in self.members:
            own[random.random(len(own)) < 0.05, -1] = pick(random, np.nan, np.inf, -np.inf)
        self.sizes = np.array([len(own) for own in self.members])
        self.form = pick(random, "row_splits", "batch", "lengths")
        self.points = self.joined(self.members, 1)
        self.firsts = np.cumsum([0, *self.sizes])
        descriptions = {
            "row_splits": self.firsts,
            "batch": np.repeat(np.arange(len(self.sizes)), self.sizes),
            "lengths": self.sizes,
        }
        self.given = {self.form: descriptions[self.form]}
        if self.form == "lengths":
            self.firsts = np.arange(len(self.sizes) + 1) * self.sizes.max()

    def joined(self, parts, padding):
        """An array for each member, laid out as the points are."""
        if self.form != "lengths":
            return np.concatenate(parts)
        shape = (len(parts), self.sizes.max(), *parts[0].shape[1:])
        whole = np.full(shape, padding, parts[0].dtype)
        for row, part in zip(whole, parts, strict=True):
            row[: len(part)] = part
        return whole


def finite_rows(points):
    return np.flatnonzero(np.isfinite(points).all(1))


def squares_between(points):
    return np.square(points[:, None].astype(np.float64) - points).sum(2)


def test_farthest_points(device, random):
    batch = Batch(random, pick(random, 1, 2, 3, 5))
    counts = random.integers(0, 60, len(batch.sizes))
    starts = random.integers(0, np.maximum(batch.sizes, 1))
    expected = []
    for points, count, start in zip(batch.members, counts, starts, strict=True):
        rows = finite_rows(points).tolist()
        squares, taken = squares_between(points[rows]), []
        for _ in range(min(count, len(rows))):
            if taken:
                least = squares[taken].min(0)
                least[taken] = -1
                taken.append(least.argmax())
            else:
                taken.append(rows.index(start) if start in rows else 0)
        expected.append([rows[at] for at in taken])
    found = voxnear.farthest_points(
        batch.points, counts, start=starts, batch_size=len(counts), device=device, **batch.given
    )
    assert found.row_splits.tolist() == np.cumsum([0, *map(len, expected)]).tolist()
    if batch.form == "lengths":
        assert found.indices.tolist() == [own + [-1] * (max(counts) - len(own)) for own in expected]
    else:
        rows = [batch.firsts[g] + row for g, own in enumerate(expected) for row in own]
        assert found.indices.tolist() == rows


def test_normals(device, random):
    batch, k, radius = Batch(random), random.integers(3, 40), pick(random, None, 3.5, 9.5)
    toward = random.normal(0, 30, 3)
    expected = []
    for points in batch.members:
        rows, covariances = finite_rows(points), np.full((len(points), 3, 3), np.nan)
        for row, squares in zip(rows, squares_between(points[rows]), strict=True):
            near = np.argsort(squares, kind="stable")[:k]
            if len(near := near[squares[near] <= (radius or np.inf) ** 2]) >= 3:
                covariances[row] = np.cov(points[rows[near]].T, bias=True)
        expected.append(covariances)
    covariances = batch.joined(expected, np.nan)
    known = ~np.isnan(covariances[..., 0, 0])
    found = voxnear.normals(
        batch.points, k, radius=radius, toward=toward, device=device, **batch.given
    )
    assert np.isnan(np.array(found)[:, ~known]).all()
    normals, values = found.normals[known], np.linalg.eigvalsh(covariances[known])
    tolerance = 1e-4 if batch.dtype == np.float32 else 1e-11
    assert_allclose(found.eigenvalues[known], values, rtol=0, atol=tolerance)
    stretched = np.einsum("nij,nj->ni", covariances[known], normals)
    assert_allclose(stretched, values[:, :1] * normals, rtol=0, atol=tolerance)
    assert_allclose(np.linalg.norm(normals, axis=1), 1, tolerance)
    assert (((toward - batch.points[known]) * normals).sum(1) > -tolerance).all()


def test_outliers(device, random):
    batch = Batch(random, pick(random, 1, 3, 6))
    k, sigma = random.integers(2, 40), random.uniform(0.1, 2.5)
    expected = []
    for points in batch.members:
        rows, marks = finite_rows(points), np.ones(len(points), bool)
        scores = np.sqrt(np.sort(squares_between(points[rows]))[:, :k]).sum(1)
        marks[rows] = len(rows) > 1 and scores > scores.mean() + sigma * scores.std(ddof=1)
        expected.append(marks)
    found = voxnear.outliers(batch.points, k, sigma=sigma, device=device, **batch.given)
    assert_array_equal(found, batch.joined(expected, True), strict=True)


def test_dbscan(device, random):
    batch = Batch(random, pick(random, 1, 2, 3, 4))
    radius, min_points = random.integers(1, 6), random.integers(1, 7)
    numbers, expected = itertools.count(), []
    for points in batch.members:
        rows, labels = finite_rows(points), np.full(len(points), -1, np.int32)
        near = squares_between(points[rows]) <= radius**2
        is_core = near.sum(1) >= min_points
        for seed in np.flatnonzero(is_core):
            if labels[rows[seed]] < 0:
                reached = near[seed]
                while (wider := near[reached & is_core].any(0)).sum() > reached.sum():
                    reached = wider
                labels[rows[reached & (labels[rows] < 0)]] = next(numbers)
        expected.append(labels)
    found = voxnear.dbscan(batch.points, radius, min_points, device=device, **batch.given)
    assert_array_equal(found, batch.joined(expected, -1), strict=True)


def test_periodic_pairs(device, random):
    batch, radius = Batch(random, most=12), random.integers(2, 12)
    periodic, half = random.random(3) < 0.75, pick(random, False, True)
    cells = np.eye(3) * random.integers(9, 15, (4, 1, 3)) + np.tril(
        random.integers(-2, 3, (4, 3, 3)), -1
    )
    shifts = np.array(list(itertools.product(*(range(-9, 10) if on else [0] for on in periodic))))
    expected = []
    for points, cell, first in zip(batch.members, cells, batch.firsts, strict=False):
        offsets = shifts @ cell
        for i, j in itertools.product(finite_rows(points), repeat=2):
            lengths = np.linalg.norm(points[j] - points[i] + offsets, axis=1)
            for at in np.flatnonzero(lengths <= radius):
                ahead, here = (j, *shifts[at]), (i, 0, 0, 0)
                if ahead > here or (ahead < here and not half):
                    expected.append([first + i, first + j, *shifts[at], batch.dtype(lengths[at])])
    assert all(max(map(abs, pair[2:5])) < 9 for pair in expected), "the reference needs more shifts"
    found = voxnear.periodic_pairs(
        batch.points, radius, cells, periodic=periodic, half=half, device=device, **batch.given
    )
    assert np.column_stack(found).tolist() == expected


def test_voxel_downsample(device, random):
    batch, size = Batch(random), pick(random, 2.0, 8.0, np.array([4.0, 16.0, 64.0]))
    dtype = pick(random, np.int8, np.uint16, np.int64, np.float16, np.float32)
    values = [random.integers(0, 4, (rows, 2)).astype(dtype) for rows in batch.sizes]
    keep = pick(random, "mean", "first", "lowest")
    ways = {
        "mean": lambda own, _: own.mean(0, dtype=np.float64),
        "sum": lambda own, _: own.sum(0, dtype=np.float64),
        "min": lambda own, _: own.min(0),
        "max": lambda own, _: own.max(0),
        "mode": lambda own, _: [Counter(sorted(each)).most_common(1)[0][0] for each in own.T],
        "first": lambda own, _: own[0],
        "lowest": lambda own, z: own[z.argmin()],
    }
    voxels, inverses, splits = [], [], [0]
    for points, own in zip(batch.members, values, strict=True):
        groups, inverse = {}, np.full(len(points), -1)
        for row in finite_rows(points):
            groups.setdefault(tuple(np.floor((points[row] - 1) / size + 0.5)), []).append(row)
        for rows in groups.values():
            inverse[rows] = len(voxels)
            voxels.append((points[rows], own[rows]))
        inverses.append(inverse)
        splits.append(len(voxels))
    found = voxnear.voxel_downsample(
        batch.points,
        size,
        features=dict.fromkeys(ways, batch.joined(values, 99)),
        reduce={way: way for way in ways},
        keep=keep,
        origin=1,
        batch_size=len(batch.sizes),
        device=device,
        **batch.given,
    )
    assert found.row_splits.tolist() == splits
    assert_array_equal(found.inverse, batch.joined(inverses, -1))
    assert_array_equal(found.points, batch.dtype([ways[keep](at, at[:, 2]) for at, _ in voxels]))
    for way, reduced in found.features.items():
        expected = np.array([ways[way](own, at[:, 2]) for at, own in voxels], reduced.dtype)
        assert_array_equal(reduced, expected, way)


def test_reduce_rows(device, random):
    count, size = random.integers(1, 40), random.integers(0, 3000)
    dtype = pick(random, np.float16, np.float32, np.float64)
    features = random.integers(-4, 5, (size, *pick(random, (), (1,), (8,), (3, 5)))).astype(dtype)
    rows = (random.random(size) ** 6 * count - 1).round().astype(pick(random, np.int32, np.int64))
    for way in ("mean", "sum", "min", "max"):
        expected = np.zeros((count, *features.shape[1:]))
        for row in set(rows) - {-1}:
            expected[row] = getattr(np, way)(features[rows == row].astype(np.float64), 0)
        found = voxnear.reduce_rows(features, rows, count, way, device=device)
        assert found.dtype == dtype
        assert_allclose(found, expected, np.finfo(dtype).eps, err_msg=way)


def random_plan(random, device, array=np.asarray):
    """A plan with a random window on each axis, and its (input row, output row, tap) triples."""
    size, stride, dilation = (random.integers(1, most, 3) for most in (5, 4, 3))
    padding, shape = random.integers(0, 3, 3), random.integers(7, 11, 3)
    inputs = np.argwhere(random.random((3, *shape)) < np.reshape([0.3, 0, 0.02], (3, 1, 1, 1)))
    sites = voxnear.Sites(array(inputs := random.permutation(inputs)), 3, device=device)
    offsets = np.array(list(np.ndindex(*size))) * dilation - padding
    kind = pick(random, "reached", "cut", "submanifold")
    if kind == "submanifold":
        stride, outputs = 1, inputs
        plan = sites.conv_plan(size, stride, padding, dilation, output=sites)
    else:
        plan = sites.conv_plan(size, stride, padding, dilation, shape if kind == "cut" else None)
        places, rests = np.divmod(inputs[:, None, 1:] - offsets, stride)
        fits = ~rests.any(2)
        if kind == "cut":
            ends = (shape + 2 * padding - dilation * (size - 1) - 1) // stride + 1
            fits &= ((places >= 0) & (places < ends)).all(2)
        reached = np.column_stack([inputs[fits.nonzero()[0], 0], places[fits]])
        members = np.repeat(np.arange(3), np.diff(plan.output.row_splits.tolist()))
        outputs = np.column_stack([members, plan.output.coords().tolist()])
        assert sorted(outputs.tolist()) == np.unique(reached, axis=0).tolist()
    assert (plan.input_rows, plan.output_rows) == (len(inputs), len(outputs))
    row_of = {tuple(site): row for row, site in enumerate(inputs.tolist())}
    triples = np.array(
        [
            (row_of[site], row, tap)
            for row, (member, *at) in enumerate(outputs.tolist())
            for tap, place in enumerate((stride * np.array(at) + offsets).tolist())
            if (site := (member, *place)) in row_of
        ]
    )
    return pick(random, (plan, triples), (plan.transposed(), triples[:, [1, 0, 2]]))


def test_plans_conv_and_pool(device, random):
    plan, triples = random_plan(random, device)
    ins, outs = (pick(random, 1, 3, 8, 17, 32) for _ in range(2))
    shapes = (plan.input_rows, ins), (plan.taps, ins, outs), outs
    x, weight, bias = (random.integers(-2, 3, shape).astype(np.float64) for shape in shapes)
    expected = {way: np.zeros((plan.output_rows, ins)) for way in ("max", "mean")}
    sums = np.tile(bias, (plan.output_rows, 1))
    for row in set(triples[:, 1]):
        sources, _, taps = triples[triples[:, 1] == row].T
        sums[row] += np.einsum("ti,tio->o", x[sources], weight[taps])
        expected["max"][row], expected["mean"][row] = x[sources].max(0), x[sources].mean(0)
    for dtype in (np.float16, np.float32, np.float64):
        found = voxnear.conv(dtype(x), dtype(weight), plan, dtype(bias))
        assert_array_equal(found, dtype(sums), strict=True)
        for way, pooled in expected.items():
            assert_allclose(voxnear.pool(dtype(x), plan, way), pooled, np.finfo(dtype).eps)


@pytest.fixture
def vt(torch):
    return importlib.import_module("voxnear.torch")


def assert_same_with_gradients(torch, random, found, expected, inputs):
    torch.testing.assert_close(found, expected)
    weights = found.new_tensor(random.normal(size=tuple(found.shape)))
    ours, theirs = (
        torch.autograd.grad(each, inputs, weights, retain_graph=True, materialize_grads=True)
        for each in (found, expected)
    )
    torch.testing.assert_close(ours, theirs)


def normal(torch, random, device, *shape):
    return torch.tensor(random.normal(size=shape), device=device, requires_grad=True)


def test_gradients_of_conv_and_pool(torch, vt, torch_device, random):
    plan, triples = random_plan(random, None, lambda at: torch.tensor(at, device=torch_device))
    sources, rows, taps = torch.tensor(triples, device=torch_device).T
    ins, outs = (pick(random, 1, 3, 8, 17) for _ in range(2))
    shapes = (plan.input_rows, ins), (plan.taps, ins, outs), (outs,)
    x, weight, bias = inputs = [normal(torch, random, torch_device, *shape) for shape in shapes]
    terms = torch.einsum("pi,pio->po", x[sources], weight[taps])
    expected = bias.expand(plan.output_rows, outs).index_add(0, rows, terms)
    assert_same_with_gradients(torch, random, vt.conv(x, weight, plan, bias), expected, inputs)
    for ours, theirs in (("max", "amax"), ("mean", "mean")):
        expected = x.new_zeros(plan.output_rows, ins).scatter_reduce(
            0, rows[:, None].expand(-1, ins), x[sources], theirs, include_self=False
        )
        assert_same_with_gradients(torch, random, vt.pool(x, plan, ours), expected, [x])


class Clouds:
    """Two batches of tensors with no ties, in one random form."""

    def __init__(self, torch, random, device):
        axes, self.torch = pick(random, 1, 2, 3, 7), torch
        self.form = pick(random, "row_splits", "batch", "lengths")
        self.a, self.b = (
            [normal(torch, random, device, size, axes) for size in sizes_of(random, 80)]
            for _ in range(2)
        )

    def joined(self, members, padding=float("nan")):
        if self.form == "lengths":
            return self.torch.nn.utils.rnn.pad_sequence(members, True, padding)
        return self.torch.cat(members)

    def given(self, prefix, members):
        sizes = [len(own) for own in members]
        forms = {"row_splits": np.cumsum([0, *sizes]), "batch": np.repeat(range(4), sizes)}
        return {prefix + self.form: forms.get(self.form, sizes), "batch_size": 4}


def test_chamfer(torch, vt, torch_device, random):
    clouds = Clouds(torch, random, torch_device)
    way, norm = pick(random, "mean", "sum", "max"), pick(random, 1, 2)
    single = pick(random, False, False, True)

    def one_way(x, y):
        if len(x) == 0 or len(y) == 0:
            return x.sum() * 0
        return getattr(torch, way)((x[:, None] - y).abs().pow(norm).sum(2).amin(1))

    pairs = zip(clouds.a, clouds.b, strict=True)
    both = torch.stack([torch.stack([one_way(a, b), one_way(b, a)]) for a, b in pairs])
    expected = both[:, 0] if single else both.amax(1) if way == "max" else both.sum(1)
    found = vt.chamfer(
        clouds.joined(clouds.a),
        clouds.joined(clouds.b),
        batch_reduction=None,
        point_reduction=way,
        norm=norm,
        single_directional=single,
        **clouds.given("a_", clouds.a) | clouds.given("b_", clouds.b),
    )
    assert_same_with_gradients(torch, random, found, expected, clouds.a + clouds.b)


def test_interpolate(torch, vt, torch_device, random):
    clouds, k = Clouds(torch, random, torch_device), int(random.integers(1, 9))
    features = [normal(torch, random, torch_device, len(own), 5) for own in clouds.a]
    expected = []
    for own, points, queries in zip(features, clouds.a, clouds.b, strict=True):
        distances, rows = (queries[:, None] - points).norm(dim=2).sort(1)
        weights = 1 / (distances[:, :k, None] + 1e-8)
        expected.append((own[rows[:, :k]] * weights / weights.sum(1, keepdim=True)).sum(1))
    found = vt.interpolate(
        *map(clouds.joined, (features, clouds.a, clouds.b)),
        k,
        **clouds.given("", clouds.a) | clouds.given("query_", clouds.b),
    )
    inputs = features + clouds.a + clouds.b
    assert_same_with_gradients(torch, random, found, clouds.joined(expected, 0), inputs)
