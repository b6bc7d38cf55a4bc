"""In inference, a convolution does the batch norm and the ReLU that follow it."""

import pytest


@pytest.fixture
def x(torch, sp, torch_device):
    torch.manual_seed(0)
    dense = torch.randn(2, 8, 9, 10, 4) * (torch.rand(2, 8, 9, 10, 1) < 0.3)
    return sp.SparseConvTensor.from_dense(dense.to(torch_device))


@pytest.fixture
def model(torch, sp, torch_device):
    nn = torch.nn
    layers = sp.SparseSequential(
        *(sp.SubMConv3d(4, 40, 3), nn.BatchNorm1d(40, eps=0.1), nn.ReLU()),
        *(sp.SparseConv3d(40, 8, 2, 2, indice_key="down"), nn.BatchNorm1d(8), nn.Tanh()),
        *(sp.SparseInverseConv3d(8, 5, 2, "down", bias=False), nn.SyncBatchNorm(5)),
    )
    for norm in (layers[1], layers[4], layers[7]):
        for tensor in (norm.weight, norm.bias, norm.running_mean):
            nn.init.normal_(tensor)
        nn.init.uniform_(norm.running_var, 0.2, 2)
    return layers.to(torch_device).eval()


@pytest.fixture
def norm_calls(torch, monkeypatch):
    calls, batch_norm = [], torch.nn.functional.batch_norm

    def counted(input, *args, **kwargs):
        calls.append(input.shape[1])
        return batch_norm(input, *args, **kwargs)

    monkeypatch.setattr(torch.nn.functional, "batch_norm", counted)
    return calls


@pytest.mark.parametrize(
    ("dtype", "autocast", "tolerance"),
    [
        ("float64", False, 1e-13),
        ("float32", False, 2e-6),
        ("float16", False, 3e-3),
        ("bfloat16", True, 3e-2),
    ],
)
def test_folded_layers_give_the_result_of_separate_ones(
    torch, model, x, norm_calls, dtype, autocast, tolerance
):
    kind = getattr(torch, dtype)
    if not autocast:
        model, x = model.to(kind), x.replace_feature(x.features.to(kind))
    with torch.autocast(x.features.device.type, torch.bfloat16, autocast):
        separate = model(x)
        assert norm_calls == [40, 8, 5]
        with torch.no_grad():
            folded = model(x)
    assert norm_calls == [40, 8, 5]
    assert folded.features.dtype == separate.features.dtype == kind
    assert torch.equal(folded.indices, separate.indices)
    expected = separate.features.detach().double()
    assert (folded.features - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("hooked", [0, 1, 2])
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook"])
def test_a_hook_still_sees_its_module(torch, model, x, hooked, kind):
    seen = []
    getattr(model[hooked], f"register_{kind}")(lambda module, *values: seen.append(module))
    with torch.no_grad():
        model(x)
    assert seen == [model[hooked]]


def test_a_hook_on_all_modules_sees_each(torch, model, x):
    seen = []
    register = torch.nn.modules.module.register_module_forward_hook
    with register(lambda module, *values: seen.append(module)), torch.no_grad():
        model(x)
    assert seen == [*model.children(), model]


def test_a_norm_that_is_not_a_fixed_map_runs_by_itself(torch, sp, x, norm_calls):
    class Doubled(torch.nn.BatchNorm1d):
        def forward(self, input):
            return 2 * super().forward(input)

    norms = [
        torch.nn.BatchNorm1d(3).train(),
        torch.nn.BatchNorm1d(3, track_running_stats=False).eval(),
        torch.nn.BatchNorm1d(3, affine=False).eval(),
        Doubled(3).eval(),
    ]
    for norm in norms:
        with torch.no_grad():
            sp.SparseSequential(sp.SubMConv3d(4, 3, 3), norm).to(x.features.device)(x)
    assert norm_calls == [3] * 4


def test_a_norm_of_another_width_raises_its_own_error(torch, sp, x):
    model = sp.SparseSequential(sp.SubMConv3d(4, 3, 3), torch.nn.BatchNorm1d(5))
    with torch.no_grad(), pytest.raises(RuntimeError, match="running_mean"):
        model.to(x.features.device).eval()(x)


def test_a_norm_of_other_axes_raises_its_own_error(torch, sp, x):
    model = sp.SparseSequential(sp.SubMConv3d(4, 3, 3), torch.nn.BatchNorm2d(3))
    with torch.no_grad(), pytest.raises(ValueError, match="expected 4D input"):
        model.to(x.features.device).eval()(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("place", [1, 2])
def test_a_frozen_module_may_follow(torch, model, x, place):
    expected = model(x).features
    frozen = torch.jit.freeze(torch.jit.script(model[place]))
    model.add_module(str(place), frozen)
    with torch.no_grad():
        torch.testing.assert_close(model(x).features, expected)


def test_a_parametrized_weight_is_computed_once(torch, model, x):
    calls, identity = [], torch.nn.Identity()
    torch.nn.utils.parametrize.register_parametrization(model[0], "weight", identity)
    identity.register_forward_hook(lambda *_: calls.append(1))
    with torch.no_grad():
        model(x)
    assert len(calls) == 1


def test_the_profiler_sees_each_folded_convolution(torch, model, x, norm_calls):
    on_host = [torch.profiler.ProfilerActivity.CPU]
    with torch.no_grad(), torch.profiler.profile(activities=on_host) as profile:
        model(x)
    assert [event.name for event in profile.events()].count("voxnear::conv") == 3
    assert norm_calls == []
