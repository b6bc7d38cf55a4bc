"""farthest_points, chamfer and interpolate in voxnear.torch."""

import pytest

torch = pytest.importorskip("torch")

import voxnear  # noqa: E402
from voxnear.torch import chamfer, farthest_points, interpolate  # noqa: E402

A_SIZES, B_SIZES = [30, 0, 7, 50], [20, 4, 2, 40]


def clouds(sizes, device, seed, width=3, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    made = (torch.randn(size, width, generator=generator) for size in sizes)
    return [each.to(device, dtype).requires_grad_() for each in made]


def joined(members, form):
    """The members as one tensor, and the name and value of their description."""
    sizes = torch.tensor([len(each) for each in members], device=members[0].device)
    if form == "lengths":
        return torch.nn.utils.rnn.pad_sequence(members, True, float("nan")), sizes
    if form == "batch":
        return torch.cat(members), torch.repeat_interleave(sizes)
    return torch.cat(members), torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


def gradients(result, inputs):
    weights = torch.arange(1, result.numel() + 1, device=result.device).view_as(result) % 5
    return torch.autograd.grad((result * weights).sum(), inputs, materialize_grads=True)


def assert_same(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, inputs), gradients(expected, inputs))


@pytest.mark.parametrize("form", ["row_splits", "list", "batch", "lengths"])
@pytest.mark.parametrize("wanted", [{"count": 9}, {"count": [3, 1, 9, 2]}, {"ratio": 0.25}])
def test_farthest_points_are_those_of_the_plain_call(torch_device, form, wanted):
    points, members = joined(clouds(A_SIZES, torch_device, 0), form)
    given = {"row_splits": members.tolist()} if form == "list" else {form: members}
    found = farthest_points(points, start=2, **wanted, **given)
    expected = voxnear.farthest_points(points, start=2, index_dtype="int64", **wanted, **given)
    assert torch.equal(found.indices, expected.indices)
    assert form == "lengths" or torch.equal(found.row_splits, expected.row_splits)


def test_without_a_wait_places_that_cannot_be_filled_are_padded(torch_device):
    line = torch.tensor([[0.0], [torch.nan], [4], [1]], device=torch_device)
    assert farthest_points(line, 9).indices.tolist() == [0, 2, 3, -1]
    batch = torch.tensor([0, 0, 0, 2], device=torch_device)
    found = farthest_points(line, 2, batch=batch, batch_size=3, check=False)
    assert [each.tolist() for each in found] == [[0, 2, -1, -1, 3, -1], [0, 2, 4, 6]]


def test_farthest_points_pass_opcheck(torch_device):
    points = torch.rand(40, 3, device=torch_device)
    splits = torch.tensor([0, 5, 40], device=torch_device)
    fixed, waiting = torch.ops.voxnear.farthest_points_capturable, torch.ops.voxnear.farthest_points
    torch.library.opcheck(fixed, (points, [0, 5, 40], None, None, None, None, [2, 7], None, []))
    torch.library.opcheck(fixed, (points.view(2, 20, 3), *[None] * 5, [4], None, [1]))
    torch.library.opcheck(waiting, (points, None, splits, None, None, None, [], 0.5, []))


def chamfer_slowly(a, b, reduction, norm, single):
    def one_way(x, y):
        if len(x) == 0 or len(y) == 0:
            return x.sum() * 0
        return getattr(torch, reduction)((x[:, None] - y).abs().pow(norm).sum(2).amin(1))

    losses = [[one_way(x, y), one_way(y, x) * (not single)] for x, y in zip(a, b, strict=True)]
    both = torch.stack([torch.stack(pair) for pair in losses])
    return both.amax(1) if reduction == "max" else both.sum(1)


@pytest.mark.parametrize("form", ["row_splits", "batch", "lengths"])
@pytest.mark.parametrize(
    ("reduction", "norm", "single"), [("mean", 2, False), ("sum", 1, True), ("max", 2, False)]
)
def test_chamfer_and_its_gradients(torch_device, form, reduction, norm, single):
    a, b = clouds(A_SIZES, torch_device, 1), clouds(B_SIZES, torch_device, 2)
    (x, of_x), (y, of_y) = joined(a, form), joined(b, form)
    options = {f"a_{form}": of_x, f"b_{form}": of_y, "point_reduction": reduction, "norm": norm}
    options["single_directional"] = single
    expected = chamfer_slowly(a, b, reduction, norm, single)
    weights = x.new_tensor([1, 2, 0, 0.5])
    torch.testing.assert_close(chamfer(x, y, **options), expected.mean())
    torch.testing.assert_close(chamfer(x, y, batch_reduction="sum", **options), expected.sum())
    torch.testing.assert_close(chamfer(x, y, weights=weights, **options), expected @ weights / 3.5)
    assert_same(chamfer(x, y, batch_reduction=None, **options), expected, a + b)


@pytest.mark.parametrize("reduction", ["mean", "sum", "max"])
def test_chamfer_of_equal_members_and_of_one(torch_device, reduction):
    a, b = clouds([30, 30], torch_device, 1), clouds([20, 20], torch_device, 2)
    options = {"point_reduction": reduction, "batch_reduction": None}
    expected = chamfer_slowly(a, b, reduction, 2, False)
    torch.testing.assert_close(chamfer(a[0], b[0], **options), expected[:1])
    assert_same(chamfer(torch.stack(a), torch.stack(b), **options), expected, a + b)
    assert chamfer(a[0][:0], b[0].float(), **options).tolist() == [0]


@pytest.mark.parametrize("points", ["mean", "sum"])
@pytest.mark.parametrize("batch", ["mean", "sum"])
def test_the_usual_chamfer_loss_has_two_derivatives(torch_device, points, batch):
    a, b = clouds([6, 6], torch_device, 1, 2), clouds([4, 4], torch_device, 2, 2)

    def loss(x, y):
        return chamfer(x, y, point_reduction=points, batch_reduction=batch)

    x, y = torch.stack(a), torch.stack(b)
    assert "PlainLoss" in loss(x, y).grad_fn.name()
    expected = getattr(chamfer_slowly(a, b, points, 2, False), batch)()
    assert_same(3 * loss(x, y), 3 * expected, a + b)
    assert torch.autograd.gradgradcheck(loss, (a[0], b[0]), fast_mode=True)
    assert loss(a[0], b[0] * torch.nan).isnan()


def test_chamfer_gives_each_points_term_and_shows_a_nan(torch_device):
    a = torch.tensor([[[0.0], [3], [9]]], device=torch_device)
    b = torch.tensor([[[1.0], [8]]], device=torch_device)
    terms = chamfer(a, b, a_lengths=[2], point_reduction=None, batch_reduction=None)
    assert [each.tolist() for each in terms] == [[[1, 4, 0]], [[1, 25]]]
    assert chamfer(a, b, weights=a.new_zeros(1)) == 0
    a[0, 1] = torch.nan
    assert chamfer(a, b).isnan()


def interpolate_slowly(features, points, queries, k):
    distances, rows = (queries[:, None] - points).norm(dim=2).topk(min(k, len(points)), 1, False)
    weights = torch.nn.functional.normalize(1 / (distances + 1e-8), 1, dim=1)
    return (features[rows] * weights[..., None]).sum(1)


@pytest.mark.parametrize("form", ["row_splits", "batch", "lengths"])
def test_interpolate_and_its_gradients(torch_device, form):
    inputs = [clouds(A_SIZES, torch_device, 3, 5), clouds(A_SIZES, torch_device, 4)]
    inputs.append(clouds(B_SIZES, torch_device, 5))
    (features, _), (points, of_points), (queries, of_queries) = (joined(x, form) for x in inputs)
    found = interpolate(
        features, points, queries, 8, **{form: of_points, f"query_{form}": of_queries}
    )
    expected = [interpolate_slowly(*member, 8) for member in zip(*inputs, strict=True)]
    assert_same(found, joined(expected, form)[0].nan_to_num(), [x for each in inputs for x in each])


def test_a_single_query_drops_the_leading_axis(torch_device):
    (features,), (points,), (queries,) = (clouds([9], torch_device, seed) for seed in range(3))
    expected = interpolate_slowly(features, points, queries, 3)[0]
    assert_same(interpolate(features, points, queries[0]), expected, [features, points, queries])


def test_interpolating_at_the_points_gives_their_features(torch_device):
    (points,) = clouds([50], torch_device, 6, dtype=torch.float32)
    features = torch.randn(50, 2, 4, device=torch_device).half()
    found = interpolate(features, points, points)
    torch.testing.assert_close(found, features)
    assert gradients(found, [points])[0].isfinite().all()


@pytest.mark.parametrize("form", ["row_splits", "lengths"])
def test_an_index_stands_for_a_cloud_that_does_not_change(torch_device, form):
    a, b = clouds(A_SIZES, torch_device, 1), clouds(B_SIZES, torch_device, 2)
    y, of_y = joined([each.detach() for each in b], form)
    index = voxnear.NeighborIndex(y, **{form: of_y})

    def results(other, members):
        x, of_x = joined(a, form)
        loss = chamfer(x, other, **{f"a_{form}": of_x, f"b_{form}": members})
        values = interpolate(y * 2, other, x, **{f"query_{form}": of_x, form: members})
        return loss, values, *gradients(loss + values, a)

    assert all(map(torch.equal, results(index, None), results(y, of_y)))


def network(points, features, target):
    members = torch.arange(points.shape[0], device=points.device)[:, None]
    rows = farthest_points(points, ratio=0.25).indices
    moved = points + interpolate(features[members, rows], points[members, rows], points)
    return chamfer(moved, target)


def network_inputs(device, size):
    made = [clouds([size] * 2, device, seed, dtype=torch.float32) for seed in range(3)]
    points, features, target = (torch.stack(each).detach() for each in made)
    return points, features.requires_grad_(), target.requires_grad_()


def step(function, *inputs):
    loss = function(*inputs)
    return loss.detach(), *torch.autograd.grad(loss, inputs[1:])


def test_a_step_gives_the_same_bytes_twice_and_under_autocast(torch_device):
    inputs = network_inputs(torch_device, 20_000)
    first = step(network, *inputs)
    with torch.autocast(torch.device(torch_device).type, torch.bfloat16):
        assert all(map(torch.equal, step(network, *inputs), first))


def test_the_three_compile_whole(torch_device):
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend="aot_eager")
    inputs = network_inputs(torch_device, 60)
    torch.testing.assert_close(step(compiled, *inputs), step(network, *inputs))
    flat = torch.compile(farthest_points, fullgraph=True, backend="aot_eager")
    arguments = (inputs[0].flatten(0, 1), 9, [0, 4, 120])
    assert all(map(torch.equal, flat(*arguments), farthest_points(*arguments)))


@pytest.mark.parametrize("size", [500, 6000])
def test_the_three_can_be_captured(torch_device, size):
    if torch_device == "cpu":
        pytest.skip("graphs are CUDA's")
    inputs = network_inputs(torch_device, size)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(network, *inputs)
    inputs[0].mul_(inputs[0])
    graph.replay()
    fresh = [each.detach().requires_grad_(each.requires_grad) for each in inputs]
    assert all(map(torch.equal, captured, step(network, *fresh)))


X = torch.zeros(4, 3)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: farthest_points(X), TypeError, "give count or ratio"),
        (lambda: farthest_points(X, -1), ValueError, "count must be 0 or more"),
        (lambda: farthest_points(X, ratio=1.5), ValueError, "ratio must be from 0 to 1"),
        (lambda: farthest_points(X, 2, [0, 5, 4]), ValueError, "row_splits must never fall"),
        (lambda: chamfer(X, X[None]), ValueError, "may differ only in N"),
        (lambda: chamfer(X, X.numpy()), TypeError, "b must be a tensor"),
        (lambda: chamfer(X, X, a_lengths=[2]), ValueError, "^a_lengths needs a of shape"),
        (lambda: chamfer(X, X, b_row_splits=[0, 5]), ValueError, "^b_row_splits must end at"),
        (lambda: chamfer(X, X, a_row_splits=[0, 1, 4]), ValueError, "^a_row_splits .* as b has"),
        (lambda: chamfer(X, X, norm=3), ValueError, "norm must be 1 or 2"),
        (lambda: chamfer(X, X, point_reduction=None), ValueError, "with a batch_reduction"),
        (lambda: chamfer(X, X, weights=X[0]), ValueError, r"weights must have shape \[1\]"),
        (lambda: chamfer(X, voxnear.NeighborIndex(X), norm=1), ValueError, "metric 'l1'"),
        (
            lambda: chamfer(X, voxnear.NeighborIndex(X.clone().requires_grad_())),
            ValueError,
            "requires a gradient",
        ),
        (lambda: interpolate(X[:3], X, X), ValueError, r"start with the points' axes \[4\]"),
        (lambda: interpolate(X.int(), X, X), TypeError, "floating type"),
        (lambda: interpolate(X, X, X, 0), ValueError, "k must be at least 1"),
    ],
)
def test_bad_arguments_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
