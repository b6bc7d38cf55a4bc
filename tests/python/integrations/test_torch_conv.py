"""voxnear.torch.conv and pool."""

import importlib

import pytest

import voxnear


@pytest.fixture
def vt(torch):
    return importlib.import_module("voxnear.torch")


def make_sites(torch, device, rows=40, side=5, seed=0):
    """Some of the rows repeat a voxel."""
    generator = torch.Generator().manual_seed(seed)
    indices = torch.randint(side, (rows, 4), generator=generator)
    indices[:, 0] %= 2
    return voxnear.Sites(indices.to(device), 2)


def parameters(torch, device, rows, taps, ins, outs, dtype=None):
    torch.manual_seed(1)
    shapes = (rows, ins), (taps, ins, outs), (outs,)
    return [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("kind", ["submanifold", "strided", "transposed"])
def test_conv_passes_gradcheck_twice(torch, vt, torch_device, kind):
    sites = make_sites(torch, torch_device, 24, 3)
    assert sites.grid.num_voxels < len(sites)
    plan = (
        sites.conv_plan((1, 3, 3), output=sites) if kind == "submanifold" else sites.conv_plan(2, 2)
    )
    rows = plan.output.num_voxels if kind == "transposed" else len(sites)
    plan = plan.transposed() if kind == "transposed" else plan
    inputs = parameters(torch, torch_device, rows, plan.taps, 2, 3, torch.float64)

    def layer(x, weight, bias):
        return vt.conv(x, weight, plan, bias)

    assert torch.autograd.gradcheck(layer, inputs)
    assert torch.autograd.gradgradcheck(layer, inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_pool_passes_gradcheck(torch, vt, torch_device, reduce):
    plan = make_sites(torch, torch_device).conv_plan(3, 2)
    x = parameters(torch, torch_device, 40, 1, 3, 1, torch.float64)[0]
    assert torch.autograd.gradcheck(lambda x: vt.pool(x, plan, reduce), [x])


def test_operators_pass_opcheck(torch, vt, torch_device):
    plan = make_sites(torch, torch_device).conv_plan(3, 2)
    x, weight, bias = parameters(torch, torch_device, 40, 27, 4, 6)
    ops, how = torch.ops.voxnear, (*plan._operands, False, False)
    y = vt.conv(x, weight, plan).detach().requires_grad_()
    torch.library.opcheck(ops.conv, (x, weight, bias, *how))
    torch.library.opcheck(ops.conv_input_gradient, (y, weight, *how))
    torch.library.opcheck(ops.conv_weight_gradient, (y, x, weight.detach(), *how))
    torch.library.opcheck(ops.pool, (x, *plan._operands, "max"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_conv_follows_autocast_with_float32_gradients(torch, vt, torch_device, dtype):
    sites, dtype = make_sites(torch, torch_device), getattr(torch, dtype)
    plan = sites.conv_plan(3, output=sites)
    inputs = x, weight, bias = parameters(torch, torch_device, 40, 27, 6, 10)
    with torch.autocast(x.device.type, dtype):
        y = vt.conv(x, weight, plan, bias)
        assert vt.conv(x.double(), weight.double(), plan).dtype == torch.float64
        assert vt.conv(x.half(), weight.half(), plan, bias.bfloat16()).dtype == dtype
        assert vt.pool(y, sites.conv_plan(2, 2)).dtype == dtype
    assert y.dtype == dtype
    exact = vt.conv(x, weight, plan, bias)
    found, expected = (
        torch.autograd.grad(each.float().square().sum(), inputs) for each in (y, exact)
    )
    for a, b in zip((y, *found), (exact, *expected), strict=True):
        assert (a - b).norm() < 0.02 * b.norm()
    assert {each.dtype for each in found} == {torch.float32}


class Plans:
    def __init__(self, sites):
        self.there = sites.grid.conv_plan(3, 2)
        self.back = self.there.transposed()


def down_and_up(vt, x, weight, bias, plans):
    return vt.pool(vt.conv(x, weight, plans.there, bias).relu(), plans.back, "mean")


def test_one_compiled_graph_serves_new_plans(torch, vt, torch_device):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    compiled = torch.compile(down_and_up, backend=backend, fullgraph=True, dynamic=True)
    for rows in (300, 400, 700):
        plans = Plans(make_sites(torch, torch_device, rows, 20))
        inputs = parameters(torch, torch_device, plans.there.input.num_voxels, 27, 4, 6)
        found, expected = (each(vt, *inputs, plans) for each in (compiled, down_and_up))
        assert torch.equal(found, expected)
        gradients = (torch.autograd.grad(each.sum(), inputs) for each in (found, expected))
        torch.testing.assert_close(*gradients)
    assert len(graphs) == 1


def test_a_step_replays_in_cuda_graphs(torch, vt, cuda):
    plans = Plans(make_sites(torch, cuda, 3000, 20))
    inputs = parameters(torch, cuda, plans.there.input.num_voxels, 27, 72, 72, torch.float16)

    def step(forward=down_and_up):
        y = forward(vt, *inputs, plans)
        return y, *torch.autograd.grad(y, inputs, torch.ones_like(y))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = [each.detach() for each in step()]
    torch._dynamo.reset()
    compiled = torch.compile(down_and_up, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        inputs[0].detach().normal_()
        graph.replay()
        expected = step()
        assert all(map(torch.equal, captured, expected))
        assert all(map(torch.equal, step(compiled)[:3], expected))


def test_a_plan_serves_other_streams(torch, vt, cuda):
    sites = make_sites(torch, cuda, 50_000, 40)
    x, weight, _ = parameters(torch, cuda, 50_000, 27, 8, 8)
    expected = vt.conv(x, weight, sites.conv_plan(3, output=sites))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        late = sites.conv_plan(3, output=sites)
    assert torch.equal(vt.conv(x, weight, late), expected)


def test_a_plan_from_inference_mode_trains_and_survives_offloading(torch, vt, torch_device):
    with torch.inference_mode():
        plan = make_sites(torch, torch_device).conv_plan(3, 2)
    x, weight, _ = parameters(torch, torch_device, 40, 27, 4, 6)
    expected = torch.autograd.grad(vt.conv(x, weight, plan).sum(), [x, weight])
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        y = vt.conv(x, weight, plan)
    assert all(map(torch.equal, torch.autograd.grad(y.sum(), [x, weight]), expected))


def test_the_plain_calls_warn_that_they_drop_gradients(torch, vt):
    plan = make_sites(torch, "cpu").conv_plan(2, 2)
    x, weight, _ = parameters(torch, "cpu", 40, 8, 2, 2)
    with pytest.warns(UserWarning, match=r"voxnear\.torch\.conv"):
        voxnear.conv(x.detach(), weight, plan)


def test_errors_name_the_argument(torch, vt, torch_device):
    plan = make_sites(torch, torch_device).conv_plan(2, 2)
    x, weight, _ = parameters(torch, torch_device, 40, 8, 2, 2)
    with pytest.raises(TypeError, match="weight must be a tensor"):
        vt.conv(x, [1], plan)
    with pytest.raises(TypeError, match="plan must be a ConvPlan"):
        vt.pool(x, None)
    with pytest.raises(ValueError, match="in = 1, the width of features"):
        vt.conv(x[:, :1], weight, plan)
    if torch_device != "cpu":
        with pytest.raises(ValueError, match="features is on cpu, but the plan is on cuda:0"):
            vt.conv(x.cpu(), weight.cpu(), plan)
        with pytest.raises(ValueError, match="weight is on cpu"):
            vt.conv(x, weight.cpu(), plan)
