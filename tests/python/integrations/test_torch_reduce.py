import pytest

torch = pytest.importorskip("torch")

import voxnear.torch  # noqa: E402

REDUCTIONS = ["mean", "sum", "min", "max"]


def inputs(device, dtype=torch.float64, size=40, width=3, count=9):
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(size, width, generator=generator).to(device, dtype).requires_grad_()
    rows = torch.randint(-1, count - 1, (size,), generator=generator).to(device)
    return features, rows, count


def with_gradient(function, features, *arguments):
    result = function(features, *arguments)
    weights = torch.arange(result.numel(), device=result.device).view_as(result) % 7 - 3
    return result, *torch.autograd.grad(result, features, weights.to(result.dtype))


def reduce_slowly(features, rows, count, reduce):
    def of(own):
        if len(own) == 0:
            return own.sum(0)
        return getattr(own, reduce)(0) if reduce in ("mean", "sum") else getattr(own, reduce)(0)[0]

    return torch.stack([of(features[rows == row].double()) for row in range(count)])


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("width", [1, 6, 32])
def test_values_and_gradients_in_every_type(torch_device, reduce, dtype, width):
    features, rows, count = inputs(torch_device, dtype, 3000, width)
    ours = with_gradient(voxnear.torch.reduce_rows, features, rows, count, reduce)
    theirs = with_gradient(reduce_slowly, features.cpu(), rows.cpu(), count, reduce)
    again = with_gradient(voxnear.torch.reduce_rows, features, rows, count, reduce)
    for found, expected, repeated in zip(ours, theirs, again, strict=True):
        step = torch.finfo(dtype).eps
        torch.testing.assert_close(found.cpu(), expected.to(dtype), rtol=2 * step, atol=2e-5)
        assert torch.equal(found, repeated)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_opcheck_and_two_derivatives(torch_device, reduce):
    features, rows, count = inputs(torch_device, size=12, width=2, count=5)
    torch.library.opcheck(torch.ops.voxnear.reduce_rows, (features, rows, count, reduce, True))

    def function(features):
        return voxnear.torch.reduce_rows(features, rows, count, reduce)

    assert torch.autograd.gradcheck(function, features)
    assert torch.autograd.gradgradcheck(function, features)


def test_features_may_start_anywhere_in_their_memory(torch_device):
    features, rows, count = inputs(torch_device, torch.float16, width=8)
    shifted = torch.cat([features.new_zeros(1), features.flatten()])[1:].view_as(features)
    found = voxnear.torch.reduce_rows(shifted, rows, count, "max")
    assert torch.equal(found, voxnear.torch.reduce_rows(features, rows, count, "max"))


def test_it_takes_what_autocast_gives(torch_device):
    features, rows, count = inputs(torch_device, torch.float32)
    layer = torch.nn.Linear(3, 8, device=torch_device)
    with torch.autocast(torch.device(torch_device).type, torch.bfloat16):
        pooled = voxnear.torch.reduce_rows(layer(features), rows, count)
    pooled.sum().backward()
    assert pooled.dtype == torch.bfloat16
    assert layer.bias.grad.tolist() == pytest.approx([count - 1] * 8, rel=0.02)


def test_it_compiles_whole_and_once_for_all_sizes(torch_device):
    def function(features, rows, count):
        return voxnear.torch.reduce_rows(features * 2, rows, count, "max")

    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for size, count in [(40, 9), (70, 12)]:
            arguments = inputs(torch_device, size=size, count=count)
            expected = with_gradient(function, *arguments)
            assert all(map(torch.equal, with_gradient(compiled, *arguments), expected))


def test_both_directions_can_be_captured(torch_device):
    if torch_device == "cpu":
        pytest.skip("graphs are CUDA's")
    features, rows, count = inputs(torch_device, torch.float16, 5000, 16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = with_gradient(voxnear.torch.reduce_rows, features, rows, count)
    rows.copy_(rows.flip(0))
    graph.replay()
    expected = with_gradient(voxnear.torch.reduce_rows, features.clone(), rows, count)
    assert all(map(torch.equal, captured, expected))


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="must be tensors, but are Tensor and list"):
        voxnear.torch.reduce_rows(torch.ones(2), [0, 0], 1)
    with pytest.raises(ValueError, match="but is 1 at position 1"):
        voxnear.torch.reduce_rows(torch.ones(2), torch.arange(2), 1)
