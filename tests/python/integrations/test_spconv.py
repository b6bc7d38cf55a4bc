"""voxnear.spconv where it goes beyond spconv or differs from it, and as frameworks use it."""

import copy
import os
import pickle
import runpy
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

from voxnear import _core

PROCESSES = Path(__file__).with_name("spconv_processes.py")
UNET = Path(__file__).parents[3] / "benchmarks/algorithms/conv/unet.py"


@pytest.fixture
def x(torch, sp, torch_device):
    torch.manual_seed(0)
    dense = torch.randn(3, 8, 9, 10, 4) * (torch.rand(3, 8, 9, 10, 1) < 0.3)
    dense[1] = 0
    return sp.SparseConvTensor.from_dense(dense.to(torch_device))


def afresh(sp, x):
    return sp.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, x.batch_size)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_same_step_twice_gives_equal_bytes(torch, sp, torch_device, dtype):
    make_unet = runpy.run_path(str(UNET))["make_unet"]
    torch.manual_seed(0)
    model = make_unet(sp, widths=(8, 16, 72, 24, 72, 16, 8, 8), blocks=(1,) * 8).to(torch_device)
    side = 24 if torch_device == "cpu" else 96
    indices = (torch.rand(2, side, side, side) < 0.05).nonzero().int().to(torch_device)
    features = torch.randn(len(indices), 6, device=torch_device)

    def step():
        with torch.autocast(features.device.type, getattr(torch, dtype), dtype != "float32"):
            y = model(sp.SparseConvTensor(features, indices, [side + 96] * 3, 2))
        assert y.dtype == getattr(torch, dtype)
        return y, *torch.autograd.grad(y.float().square().mean(), [*model.parameters()])

    first = step()
    assert all(each.isfinite().all() and each.any() for each in first)
    assert all(map(torch.equal, first, step()))


def test_eval_mode_has_a_bias_gradients_and_autocast(torch, sp, x, torch_device):
    layer = sp.SubMConv3d(4, 5, 3).to(torch_device)
    expected = layer(x).features
    assert torch.equal(layer.eval()(x).features, expected)
    with torch.autocast(expected.device.type, torch.bfloat16):
        y = layer(x).features
    assert (y.dtype, y.requires_grad) == (torch.bfloat16, True)
    assert torch.equal(layer(x, x.replace_feature(expected)).features, 2 * expected)


def test_layers_share_plans_whatever_their_keys(sp, x, torch_device):
    layers = [
        sp.SubMConv3d(4, 4, 3, indice_key=key).to(torch_device) for key in ("a", None, "b", "a")
    ]
    y = layers[0](x)
    before = _core.counters()
    y = sp.SparseSequential(*layers[1:])(y)
    launches, waits = np.subtract(_core.counters(), before)
    assert (launches, waits) == (6, 0)
    assert (list(x.indice_dict), list(y.indice_dict)) == ([], ["a", "b"])
    assert y.find_indice_pair("a") is not None


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_changed_indices_leave_no_stale_plan(torch, sp, x, torch_device, in_place, inference):
    layer = sp.SubMConv3d(4, 4, 3, indice_key="a").to(torch_device)
    with torch.inference_mode(inference):
        for y in (layer(afresh(sp, x)), layer(sp.SparseMaxPool3d(2)(x))):
            stale = layer(y).features
            y.spatial_shape = [20] * 3
            if not in_place:
                y.indices = y.indices.clone()
            y.indices[:, 1:] *= 2
            assert torch.equal(layer(y).features, layer(afresh(sp, y)).features)
            assert not torch.equal(layer(y).features, stale)


def test_a_wrapper_may_rebuild_the_tensor_and_set_its_private_fields(torch, sp, x, torch_device):
    layer = sp.SubMConv3d(4, 4, 3, indice_key="a", algo=sp.ConvAlgo.Native).to(torch_device)
    y = layer(x)
    shape = list(y.indices.max(0)[0][1:] + 1)
    other = sp.SparseConvTensor(y.features, y.indices, shape, 3, y.grid, y.voxel_num, y.indice_dict)
    other._features = y.features.reshape(-1, 2, 2)
    for name in (
        "benchmark",
        "benchmark_record",
        "thrust_allocator",
        "_timer",
        "force_algo",
        "int8_scale",
    ):
        setattr(other, name, getattr(y, name))
    assert other.dense().shape == (3, 2, 2, 8, 9, 10)
    before = _core.counters()
    found = layer(other.replace_feature(y.features)).features
    assert _core.counters()[1] == before[1]  # the key spared it a new grid
    assert torch.equal(found, layer(y).features)


def test_repeated_sites_are_read_once_or_summed(torch, sp, torch_device):
    indices = torch.tensor([[0, 1], [0, 2], [0, 1]], dtype=torch.int32, device=torch_device)
    x = sp.SparseConvTensor(indices.new_tensor([[1], [2], [4]]).float(), indices, [4], 1)
    layers = sp.SubMConv1d(1, 1, 3, bias=False), sp.SparseConv1d(1, 1, 3, bias=False)
    for layer in layers:
        layer.to(torch_device).weight.detach()[0, :, 0] = torch.tensor([100, 10, 1])
    assert layers[0](x).features.flatten().tolist() == [12, 120, 42]
    assert layers[1](x).dense().flatten().tolist() == [52, 520]


def test_no_rows_and_lost_rows_give_empty_tensors(torch, sp, torch_device):
    model = sp.SparseSequential(
        sp.SparseConv3d(2, 3, 2, 2, indice_key="a"),
        torch.nn.BatchNorm1d(3),
        sp.SubMConv3d(3, 3, 3),
        sp.SparseInverseConv3d(3, 4, 2, "a"),
    ).to(torch_device)
    for rows in (0, 1):
        indices = torch.tensor([[0, 4, 4, 4]], dtype=torch.int32, device=torch_device)[:rows]
        y = model(
            sp.SparseConvTensor(torch.ones(rows, 2, device=torch_device), indices, [5] * 3, 1)
        )
        assert torch.equal(y.features, model[-1].bias.expand(rows, 4))
        y.features.sum().backward()
        assert not model[0].weight.grad.any()


def test_an_inverse_of_kernel_one_restores_the_sites(torch, sp, x, torch_device):
    down, up = sp.SparseConv3d(4, 4, 1, 2, indice_key="a"), sp.SparseInverseConv3d(4, 2, 1, "a")
    y = down.to(torch_device)(x)
    back = up.to(torch_device)(y)
    assert torch.equal(back.indices, x.indices)
    kept = (x.indices[:, 1:] % 2 == 0).all(1)
    inner = x.features[kept] @ down.weight.flatten(1).T + down.bias
    torch.testing.assert_close(back.features[kept], inner @ up.weight.flatten(1).T + up.bias)


def test_mean_and_global_pools(torch, sp, x):
    features = x.features.requires_grad_()
    y = sp.SparseAvgPool3d(2)(x)
    dense, pool = x.dense(), torch.nn.functional.avg_pool3d
    expected = pool(dense, 2) / pool((dense != 0).float(), 2).clamp_min(1e-9)
    torch.testing.assert_close(y.dense(), expected)
    gradients = (
        torch.autograd.grad(each.square().sum(), features) for each in (y.features, expected)
    )
    torch.testing.assert_close(*gradients)
    members = [features[x.indices[:, 0] == member] for member in (0, 2)]
    for layer, reduce in (
        (sp.SparseGlobalMaxPool(), torch.amax),
        (sp.SparseGlobalAvgPool(), torch.mean),
    ):
        first, last = (reduce(member, 0) for member in members)
        torch.testing.assert_close(layer(x), torch.stack([first, 0 * first, last]))


def test_containers_and_sums(torch, sp, x, torch_device):
    fork = sp.ConcatTable().add(sp.Identity()).add(sp.SparseSequential(relu=torch.nn.ReLU()))
    model = sp.SparseSequential(OrderedDict(fork=fork))
    model.add(sp.AddTable())
    model.add(sp.ToDense(), "dense")
    model.add(torch.nn.Flatten())
    assert ([name for name, _ in model.named_children()], model[0]) == (
        ["fork", "1", "dense", "3"],
        fork,
    )
    assert torch.equal(model(x), (x.dense() + x.dense().relu()).flatten(1))
    assert torch.equal(sp.JoinTable()(fork(x)).features[:, 4:], sp.SparseReLU()(x).features)
    assert torch.equal(
        (x + x.minus()).dense(False), torch.zeros(3, 8, 9, 10, 4, device=torch_device)
    )
    sp.assign_name_for_sparse_modules(model)
    assert fork._sparse_unique_name == "fork"

    keyed = sp.SubMConv3d(4, 4, 3, indice_key="a").to(torch_device)(x)
    some = sp.SparseConvTensor(x.features[5::3], x.indices[5::3], x.spatial_shape, 3)
    others = sp.SparseConvTensor.from_dense(x.dense(False).flip(1))
    for other, keys in ((some, ["a"]), (others, [])):
        total = sp.functional.sparse_add(other, keyed)
        torch.testing.assert_close(total.dense(), other.dense() + keyed.dense())
        assert list(total.indice_dict) == keys


def test_tensors_and_layers_copy_and_pickle(torch, sp, x, torch_device):
    down = sp.SparseConv3d(4, 4, 2, 2, indice_key="a", record_voxel_count=True).to(torch_device)
    up = sp.SparseInverseConv3d(4, 4, 2, "a").to(torch_device)
    with torch.no_grad():
        y = down(x)
        assert down.get_max_num_voxels().item() == len(y.features)
        assert torch.equal(up(copy.deepcopy(y)).features, up(y).features)
        layer, tensor = pickle.loads(pickle.dumps((down, x)))
        assert torch.equal(layer(tensor).features, y.features)
    stored = pickle.loads(pickle.dumps(y))
    assert (stored.indice_dict, list(copy.copy(y).indice_dict)) == ({}, ["a"])
    assert torch.equal(stored.dense(), y.dense())


def test_a_model_compiles_with_graph_breaks(torch, sp, x, torch_device):
    model = sp.SparseSequential(
        sp.SubMConv3d(4, 4, 3),
        sp.SparseAvgPool3d(2, indice_key="a"),
        torch.nn.ReLU(inplace=True),
        sp.SparseInverseConv3d(4, 2, 2, "a"),
    ).to(torch_device)
    torch._dynamo.reset()
    results = []
    for each in (model, torch.compile(model, backend="aot_eager")):
        y = each(afresh(sp, x)).features
        results.append([y, *torch.autograd.grad(y.square().sum(), [*model.parameters()])])
    torch.testing.assert_close(*results)


def test_layers_are_made_without_memory_and_take_half_features(torch, sp, x, torch_device):
    with torch.device("meta"):
        layers = [sp.SubMConv3d(4, 4, 3), sp.SubMConv3d(4, 4, 1)]
    for layer in layers:
        layer.to_empty(device=torch_device).reset_parameters()
        found = layer(x.replace_feature(x.features.half())).features
        torch.testing.assert_close(found, layer(x).features.half(), atol=1e-2, rtol=1e-2)


def test_tf32_is_used_only_when_its_constant_is_set(torch, sp, cuda, monkeypatch):
    x = sp.SparseConvTensor.from_dense(torch.randn(1, 4, 4, 4, 16, device=cuda))
    layer = sp.SubMConv3d(16, 16, 3).to(cuda)
    exact = copy.deepcopy(layer).double()(x.replace_feature(x.features.double())).features
    assert (layer(x).features - exact).norm() < 1e-6 * exact.norm()
    monkeypatch.setattr("voxnear.spconv.constants.SPCONV_ALLOW_TF32", True)
    if torch.cuda.get_device_capability() >= (8, 0):
        assert 1e-5 < (layer(x).features - exact).norm() / exact.norm() < 1e-3


def test_the_generator_pads_with_means_and_carries_features_back(torch, sp, torch_device):
    generator = sp.utils.PointToVoxel([1, 1, 1], [0, 0, 0, 2, 2, 2], 3, 2, 3, torch_device)
    points = [[0.25, 0, 0], [1.5, 0, 1], [0.75, 0, 0], [np.nan, 0, 0], [0, 1, 0], [1e30, 0, 0]]
    cloud = torch.tensor(points, device=torch_device)
    voxels, indices, counts, ids = generator.generate_voxel_with_id(cloud, empty_mean=True)
    assert voxels[..., 0].tolist() == [[0.25, 0.75, 0.5], [1.5, 1.5, 1.5]]
    assert (indices.tolist(), counts.tolist()) == ([[0, 0, 0], [1, 0, 1]], [2, 1])
    assert sp.utils.gather_features_by_pc_voxel_id(counts, ids, 9).tolist() == [2, 1, 2, 9, 9, 9]
    assert [len(each) for each in generator(cloud[:0])] == [0, 0, 0]


def test_errors_name_their_cause(torch, sp, x, torch_device):
    def run(*layers, on=x):
        return lambda: sp.SparseSequential(*layers).to(torch_device)(on)

    def keyed(kind, size):
        return kind(4, 4, size, indice_key="a")

    small = sp.SparseConvTensor(x.features, x.indices, [8, 9, 9], 3)
    few = sp.SparseConvTensor(x.features, x.indices, [8, 9, 10], 2)
    for call, error, words in [
        (lambda: sp.SubMConv4d(4, 4, 3), NotImplementedError, "SubMConv4d has 4 axes"),
        (lambda: sp.SparseMaxPool4d(2), NotImplementedError, "SparseMaxPool4d"),
        (lambda: sp.SparseConv3d(4, 4, 3, groups=2), ValueError, "groups"),
        (lambda: sp.SparseConv3d(4, 4, (3, 3)), ValueError, "kernel_size must be 1 or 3 integers"),
        (lambda: sp.SparseConv3d(4, 4, 1, padding=1), ValueError, "padding must be 0"),
        (lambda: setattr(x, "features", x.features), ValueError, "replace_feature"),
        (lambda: sp.SparseConvTensor(x.features, x.indices.long(), [9] * 3, 3), TypeError, "int32"),
        (run(sp.SubMConv3d(4, 4, 2)), RuntimeError, "must be odd"),
        (run(sp.SubMConv3d(5, 4, 3)), ValueError, "takes 5 channels"),
        (run(sp.SubMConv2d(4, 4, 3)), ValueError, "has 2 axes"),
        (run(sp.SubMConv3d(4, 4, 3), on=small), ValueError, "extent 9 they run from 0 to 9"),
        (run(sp.SparseConv3d(4, 4, 3), on=small), ValueError, "inside the shape"),
        (run(sp.SparseConvTranspose3d(4, 4, 3), on=small), ValueError, "inside the shape"),
        (run(sp.SubMConv3d(4, 4, 3), on=few), ValueError, "up to batch_size, 2"),
        (
            run(sp.SubMConv3d(4, 4, 3), on=x.replace_feature(x.features[1:])),
            ValueError,
            "a row for each",
        ),
        (run(sp.SparseConv3d(4, 4, 9)), ValueError, "too small"),
        (run(keyed(sp.SubMConv3d, 3), keyed(sp.SubMConv3d, 5)), ValueError, "kernel size"),
        (run(keyed(sp.SparseConv3d, 3), keyed(sp.SparseConv3d, 3)), ValueError, "in use"),
        (run(keyed(sp.SparseInverseConv3d, 3)), ValueError, "'a' is not stored"),
        (run(keyed(sp.SubMConv3d, 3), keyed(sp.SparseInverseConv3d, 3)), ValueError, "submanifold"),
        (
            run(keyed(sp.SparseConv3d, 3), keyed(sp.SparseInverseConv3d, 2)),
            ValueError,
            "kernel size",
        ),
        (
            lambda: sp.utils.PointToVoxel([1, 1, 1], [0, 0, 0, 1, 0, 1], 3, 1, 1),
            ValueError,
            "coors_range",
        ),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_installed_it_serves_frameworks_unedited(torch):
    subprocess.run([sys.executable, PROCESSES, "install"], check=True, timeout=200)


def test_two_distributed_ranks_average_their_gradients(torch, tmp_path):
    ranks = [
        subprocess.Popen(
            [sys.executable, PROCESSES, "train", rank, tmp_path / "rendezvous"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
