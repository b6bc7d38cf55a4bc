"""voxnear.torch: results, gradients, and life among PyTorch's compilers, streams and processes."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest

import voxnear


@pytest.fixture
def ops(torch):
    import voxnear.torch

    return voxnear.torch


def clouds(torch, device, points=40, queries=12, **options):
    generator = torch.Generator().manual_seed(points)
    return [
        torch.rand(rows, 3, generator=generator, dtype=torch.float64)
        .to(device)
        .requires_grad_(options.get("grad", False))
        for rows in (points, queries)
    ]


def test_knn_equals_topk_of_cdist(torch, ops, torch_device):
    points, queries = clouds(torch, torch_device, 300, 50)
    indices, distances = ops.knn(points, queries, 5)
    expected = torch.cdist(queries, points).topk(5, largest=False)
    assert torch.equal(indices, expected.indices)
    torch.testing.assert_close(distances, expected.values)


def test_batch_vectors_equal_row_splits_with_empty_members(torch, ops, torch_device):
    points, queries = clouds(torch, torch_device, 6, 4)
    batch, query_batch, splits, query_splits = (
        torch.tensor(values, device=torch_device)
        for values in ([0, 0, 0, 0, 2, 2], [0, 2, 2, 3], [0, 4, 4, 6, 6], [0, 1, 1, 3, 4])
    )
    by_vector = ops.knn(points, queries, 3, batch=batch, query_batch=query_batch)
    by_splits = ops.knn(points, queries, 3, row_splits=splits, query_row_splits=query_splits)
    assert torch.equal(by_vector.indices, by_splits.indices)
    assert by_vector.indices.sort().values[1:].tolist() == [[-1, 4, 5], [-1, 4, 5], [-1, -1, -1]]


@pytest.mark.parametrize(
    ("batch", "options", "words"),
    [
        ([0, 1, 0, 1], {}, "must be sorted, but falls from 1 to 0 at row 2"),
        ([-1, 0, 0, 1], {}, "must not be negative"),
        ([0, 0, 1], {}, r"must have shape \[4\]"),
        ([0, 0, 1, 5], {"batch_size": 2}, "names member 5, but there are only 2"),
        ([0, 0, 1, 1], {"check": False}, "needs batch_size"),
    ],
)
def test_a_bad_batch_vector_is_refused(torch, ops, batch, options, words):
    with pytest.raises(ValueError, match=words):
        ops.knn(torch.rand(4, 3), None, 1, batch=torch.tensor(batch), **options)


def test_graphs_have_pytorch_geometrics_form(torch, ops, torch_device):
    x = torch.tensor([[0.0], [1], [3], [10], [11]], device=torch_device)
    batch = torch.tensor([0, 0, 0, 1, 1], device=torch_device)
    assert ops.knn_graph(x, 1, batch).tolist() == [[1, 0, 1, 4, 3], [0, 1, 2, 3, 4]]
    assert ops.knn_graph(x, 1, batch, flow="target_to_source")[0].tolist() == [0, 1, 2, 3, 4]
    assert torch.equal(ops.knn_graph(x[:, 0], 1, batch), ops.knn_graph(x, 1, batch))
    assert ops.knn_graph(x, 9, batch).shape == (2, 8)
    assert ops.knn_graph(x, 1, batch, loop=True).tolist() == [[0, 1, 2, 3, 4]] * 2
    assert ops.radius_graph(x, 2, batch).tolist() == [[1, 0, 2, 1, 4, 3], [0, 1, 1, 2, 3, 4]]
    assert torch.equal(
        ops.radius_graph(x, 2.0, batch, max_num_neighbors=1), ops.knn_graph(x, 1, batch)
    )


@pytest.mark.parametrize(
    ("metric", "squared"), [("l2", False), ("l2", True), ("l1", False), ("linf", False)]
)
def test_gradcheck(torch, ops, torch_device, metric, squared):
    options = {"metric": metric, "squared": squared}

    def distances(points, queries):
        return (
            ops.knn(points, queries, 3, **options).distances,
            ops.knn(points, None, 2, exclude_self=True, **options).distances,
            ops.radius(points, queries, 0.5, **options).distances,
            ops.hybrid(points, queries, 0.5, 4, **options).distances.nan_to_num(posinf=0),
        )

    inputs = clouds(torch, torch_device, 12, 5, grad=True)
    assert torch.autograd.gradcheck(distances, inputs, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(distances, inputs, nondet_tol=1e-12, fast_mode=True)


def test_gradients_stay_finite_at_duplicates_padding_and_nan_rows(torch, ops):
    points = torch.tensor([[0.0, 0], [0, 0], [3, 4], [float("nan"), 0]], requires_grad=True)
    ops.knn(points, None, 5).distances.backward(torch.ones(4, 5))
    torch.testing.assert_close(
        points.grad, torch.tensor([[-1.2, -1.6], [-1.2, -1.6], [2.4, 3.2], [0, 0]])
    )


@pytest.mark.parametrize("name", ["knn", "radius", "hybrid", "knn_graph", "radius_graph"])
def test_opcheck(torch, ops, torch_device, name):
    points, queries = clouds(torch, torch_device, grad=True)
    batch = torch.arange(40, device=torch_device) // 25
    search = (points, queries, "l2", False, False, None, None, batch, batch[20:32], None, True)
    graph = (points.detach(), "l2", False, True, None, batch, None)
    arguments = {
        "knn": (*search, 3),
        "radius": (*search, 0.4, None),
        "hybrid": (*search, 0.0, torch.full_like(queries[:, 0], 2.0).detach(), 3),
        "knn_graph": (*graph, 3),
        "radius_graph": (*graph, 0.4, None),
    }
    results = torch.library.opcheck(getattr(torch.ops.voxnear, name).default, arguments[name])
    assert set(results.values()) == {"SUCCESS"}


def test_compile_traces_one_graph(torch, ops, torch_device):
    def loss(points, queries):
        return ops.knn(points * 2, queries, 4, squared=True).distances.mean()

    # Inductor on the CPU would spend its time in a C++ compiler, and trace the same graph.
    backend = "aot_eager" if torch_device == "cpu" else "inductor"
    compiled = torch.compile(loss, fullgraph=True, backend=backend)
    inputs = clouds(torch, torch_device, grad=True)
    torch.testing.assert_close(*(torch.autograd.grad(f(*inputs), inputs) for f in (compiled, loss)))


@pytest.mark.parametrize("rows", [300, 50_000])
def test_knn_is_captured_in_a_cuda_graph(torch, ops, cuda, rows):
    points, queries = torch.rand(2, rows, 3, device=cuda)
    splits = torch.tensor([0, rows // 3, rows], device=cuda)
    members = {"row_splits": splits, "query_row_splits": splits}
    index = voxnear.NeighborIndex(points, splits)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        built_outside = index.knn(queries, 8, splits, check=False)
        built_inside = ops.knn(points, queries, 8, check=False, **members)
    for _ in range(2):
        queries.uniform_()
        graph.replay()
        expected = ops.knn(points, queries, 8, **members).indices
        assert torch.equal(built_inside.indices, expected)
        assert torch.equal(built_outside.indices.long(), expected)


def test_an_index_and_its_queries_may_be_dropped_while_another_stream_uses_them(torch, cuda):
    points = torch.rand(100_000, 3, device=cuda)
    queries = points + 0.001
    index = voxnear.NeighborIndex(points)
    expected = index.knn(queries, 4).indices
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(300_000_000)
        found = index.knn(queries, 4).indices
    del index, queries, points
    gc.collect()
    junk = [torch.full((size,), -1.0, device=cuda) for size in (300_000, 400_000, 10_000) * 8]
    torch.cuda.synchronize()
    assert torch.equal(found, expected)
    del junk


@pytest.mark.parametrize("scenario", ["forked_workers", "two_ranks"])
def test_in_other_processes(torch, scenario, tmp_path):
    script = Path(__file__).with_name("torch_processes.py")
    result = subprocess.run(
        [sys.executable, script, scenario, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert result.stdout.strip() == "agreed", result.stderr


def test_lists_as_batches_and_integer_radii(torch, ops):
    points = torch.tensor([[0.0], [1], [2], [3]])
    by_splits = ops.knn(points, None, 2, row_splits=[0, 2, 4])[0]
    assert by_splits.tolist() == [[0, 1], [1, 0], [2, 3], [3, 2]]
    with pytest.raises(ValueError, match="give query_batch too"):
        ops.knn(points, points, 1, batch=[0, 0, 1, 1])
    counts = voxnear.NeighborIndex(points).count(points, torch.tensor([0, 1, 2, 3]))
    assert counts.tolist() == [1, 3, 4, 4]


def test_forward_mode_is_refused_rather_than_zero(torch, ops):
    points = torch.rand(9, 3)
    with pytest.raises(NotImplementedError, match="points has a forward-mode tangent"):
        torch.func.jvp(lambda x: ops.knn(x, None, 2).distances, (points,), (points,))


def test_writing_to_the_points_of_an_index_leaves_the_index(torch, torch_device):
    index = voxnear.NeighborIndex(torch.rand(50, 3, device=torch_device))
    index.points.add_(1)
    assert index.points.max() < 1
    assert index.knn(None, 1).distances.max() == 0


def test_autograd_sees_a_write_to_out(torch):
    weights, out = torch.ones(9, 2, requires_grad=True), torch.ones(9, 2)
    loss = (weights * out).sum()
    voxnear.NeighborIndex(torch.rand(9, 3)).knn(None, 2, out=(None, out))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_graphs_take_no_memory_for_neighbours_that_cannot_exist(torch, ops):
    x = torch.rand(100, 3)
    assert ops.knn_graph(x, 2**40).shape == (2, 9900)
    assert torch.equal(ops.radius_graph(x, 0.3, max_num_neighbors=2**40), ops.radius_graph(x, 0.3))


def test_errors_blame_the_callers_own_argument(torch, ops):
    x = torch.rand(4, 3)
    with pytest.raises(ValueError, match=r"^query_row_splits must end"):
        ops.knn(x, x, 1, row_splits=[0, 4], query_row_splits=[0, 3])
    with pytest.raises(ValueError, match="max_num_neighbors must be at least 1"):
        ops.radius_graph(x, 1.0, max_num_neighbors=-1)
    with pytest.raises(TypeError, match="queries must be a tensor, but is a ndarray"):
        ops.knn(x, x.numpy(), 1)
    with pytest.raises(TypeError, match="x must be a tensor"):
        ops.knn_graph(x.numpy(), 1)


def test_whatever_watches_operators_sees_ours(torch, ops):
    from torch.fx.experimental.proxy_tensor import make_fx

    def nearest(x):
        return ops.knn(x, None, 2).distances

    x = torch.rand(9, 3)
    assert "voxnear.knn" in make_fx(nearest)(x).code
    with torch.profiler.profile() as profile:
        nearest(x)
    assert any(event.name.startswith("voxnear::knn") for event in profile.events())
    assert nearest(x.to("meta")).shape == (9, 2)
    assert torch.equal(torch.vmap(nearest)(torch.stack([x, x]))[1], nearest(x))


def test_one_compilation_serves_every_k(torch, ops):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def nearest(x, k):
        return ops.knn(x, None, k).distances, ops.hybrid(x, None, 0.5, k).indices

    compiled = torch.compile(nearest, dynamic=True, fullgraph=True, backend=backend)
    x = torch.rand(50, 3)
    for k in range(4, 9):
        torch.testing.assert_close(compiled(x, k), nearest(x, k))
    assert len(graphs) == 1


def test_a_module_that_returns_a_named_tuple_is_exported(torch, ops, tmp_path):
    class Nearest(torch.nn.Module):
        def forward(self, x):
            return ops.knn(x, None, 3)

    x = torch.rand(20, 3)
    torch.export.save(torch.export.export(Nearest(), (x,)), tmp_path / "nearest.pt2")
    found = torch.export.load(tmp_path / "nearest.pt2").module()(x)
    assert isinstance(found, voxnear.KnnResult)
    assert torch.equal(found.indices, Nearest()(x).indices)


def test_a_padded_batch_has_local_indices_and_gradients(torch, ops, torch_device):
    points, queries = (
        each.view(2, -1, 3).requires_grad_() for each in clouds(torch, torch_device, 12, 6)
    )
    padding = {
        "lengths": torch.tensor([6, 4], device=torch_device),
        "query_lengths": torch.tensor([2, 3], device=torch_device),
    }
    found = ops.knn(points, queries, 2, **padding).indices
    assert torch.equal(found[1], ops.knn(points[1, :4], queries[1], 2).indices)
    assert found[0, 2].tolist() == [-1, -1]

    def distances(points, queries):
        return (
            ops.knn(points, queries, 2, **padding).distances.nan_to_num(posinf=0),
            ops.hybrid(points, None, 2.0, 2, exclude_self=True).distances,
            ops.radius(points, queries, 0.6, **padding).distances,
            ops.knn(points[0], queries[0, 0], 2).distances,
        )

    assert torch.autograd.gradcheck(distances, (points, queries), nondet_tol=1e-12)
    search = (points, queries, "l2", False, False, None, None, None, None, None, True, 2)
    results = torch.library.opcheck(torch.ops.voxnear.knn.default, (*search, *padding.values()))
    assert set(results.values()) == {"SUCCESS"}
    batch = torch.arange(12, device=torch_device) // 6
    assert torch.equal(ops.knn_graph(points, 2), ops.knn_graph(points.view(12, 3), 2, batch))
    assert ops.radius_graph(points, 9.0, lengths=padding["lengths"]).shape == (2, 30 + 12)
    with pytest.raises(ValueError, match=r"^query_lengths must be 0 to 3"):
        ops.knn(points, queries, 2, query_lengths=[4, 0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_operators_take_what_autocast_makes(torch, ops, torch_device):
    linear = torch.nn.Linear(3, 4, device=torch_device)
    x = torch.rand(30, 3, device=torch_device)
    with torch.autocast(torch_device.split(":")[0], torch.bfloat16):
        y = linear(x)
        edges, found = ops.knn_graph(y, 4), ops.knn(y, y.float(), 4)
    assert torch.equal(edges, ops.knn_graph(y.float(), 4))
    assert torch.equal(found.distances, ops.knn(y.float(), None, 4).distances)
    found.distances.sum().backward()
    assert linear.weight.grad.abs().sum() > 0
    whole = torch.tensor([[0], [3]], device=torch_device)
    assert ops.knn(whole, whole, 2).distances.tolist() == [[0, 3], [0, 3]]


NEVER_WAIT = ["knn", "hybrid", "reduce_rows", "farthest_points", "chamfer", "interpolate"]


@pytest.mark.parametrize("name", [*NEVER_WAIT, "knn_batch", "radius", "knn_graph", "radius_graph"])
def test_reduce_overhead(torch, ops, cuda, name):
    batch = torch.arange(600, device=cuda) // 250
    search = {
        "knn": lambda x: ops.knn(x, None, 4, batch=batch, batch_size=3, check=False),
        "knn_batch": lambda x: ops.knn(x, None, 4, batch=batch),
        "hybrid": lambda x: ops.hybrid(x.view(2, 300, 3), None, 0.2, 4),
        "radius": lambda x: ops.radius(x, None, 0.2),
        "knn_graph": lambda x: (ops.knn_graph(x, 4, batch),),
        "radius_graph": lambda x: (ops.radius_graph(x, 0.2, batch),),
        "reduce_rows": lambda x: (ops.reduce_rows(x, batch, 3),),
        "farthest_points": lambda x: ops.farthest_points(x.view(2, 300, 3), 16)[:1],
        "chamfer": lambda x: (ops.chamfer(*x.view(2, 2, 150, 3)),),
        "interpolate": lambda x: (ops.interpolate(x[:100], x[:100], x[100:]),),
    }[name]

    def step(x):
        return tuple(search(x * 2))

    torch.compiler.reset()
    compiled = torch.compile(step, mode="reduce-overhead")
    for _ in range(4):  # a warm-up, the capture, and replays
        x = torch.rand(600, 3, device=cuda)
        torch.compiler.cudagraph_mark_step_begin()
        launches = voxnear._core.counters()[0]
        found = compiled(x)
        was_replayed = voxnear._core.counters()[0] == launches
        torch.testing.assert_close(found, step(x))
    assert was_replayed == (name in NEVER_WAIT)
