"""One layer, its plan and a whole U-Net, beside spconv and beside a network of `nn.Linear`s."""

import importlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from algorithms.conv.scenes import scene
from harness import Case, Entry

import voxnear

LAYERS = {"voxnear": "voxnear.spconv.pytorch", "spconv": "spconv.pytorch"}
LOSS_SCALE = 1024
"""Keeps float16 gradients from vanishing, as a `GradScaler` would."""
CALLS = 5
"""A layer is called this often in a row, so that the host's time hides behind the GPU's."""


def _layers(implementation: str, device: str) -> tuple[Any, Any]:
    torch = importlib.import_module("torch")
    if device != "cpu" and not torch.cuda.is_available():
        raise ImportError("this PyTorch has no CUDA")
    torch.set_num_threads(voxnear.get_num_threads())
    torch.manual_seed(0)
    return torch, importlib.import_module(LAYERS.get(implementation, LAYERS["voxnear"]))


def layer(implementation: str, device: str, name: str, width: int, dtype: str, train: bool) -> Case:
    torch, sp = _layers(implementation, device)
    indices, shape, members = scene(name)
    indices, kind = torch.as_tensor(indices, device=device), getattr(torch, dtype)
    conv = sp.SubMConv3d(width, width, 3, bias=False, indice_key="map").to(device, kind)
    features = torch.randn(len(indices), width, device=device, dtype=kind)
    gradient = torch.randn_like(features)
    x = conv(sp.SparseConvTensor(features, indices, shape, members))
    leaves = [features.detach().requires_grad_() for _ in range(CALLS)]

    def run() -> Any:
        with torch.set_grad_enabled(train):
            ys = [conv(x.replace_feature(leaf)).features for leaf in leaves]
        if not train:
            return ys[:1]
        # One backward pass, as in a network: each pass has to wake autograd's thread.
        of_weight, *of_features = torch.autograd.grad(
            ys, [conv.weight, *leaves], [gradient] * CALLS
        )
        return ys[0], of_features[0], of_weight / CALLS

    def check(results: Any) -> None:
        splits = torch.searchsorted(
            indices[:, 0].contiguous(), torch.arange(members + 1, device=device)
        )
        grid = voxnear.GridBatch.from_coords(indices[:, 1:], splits)
        voxels = grid.lookup(indices[:, 1:], splits).long()
        rows = torch.cat([voxels.argsort(), voxels.new_tensor([-1])])[
            grid.kernel_map(grid, 3)[voxels].long()
        ]
        padded = torch.cat([features.detach().float(), features.new_zeros(1, width).float()])
        weight = conv.weight.detach().float().reshape(width, 27, width)
        expected = [
            torch.zeros_like(padded[1:]),
            torch.zeros_like(padded),
            torch.empty_like(weight),
        ]
        for tap in range(27):
            gathered = padded[rows[:, tap]]
            expected[0] += gathered @ weight[:, tap].T
            expected[1][rows[:, tap]] += gradient.float() @ weight[:, tap]
            expected[2][:, tap] = gradient.float().T @ gathered
        expected[1] = expected[1][:-1]
        for found, right in zip(results, expected, strict=False):
            error = float((found.detach().reshape(right.shape) - right).norm() / right.norm())
            assert error < 1e-2, f"the relative error is {error}"

    return Case(run, check)


def plan(implementation: str, device: str, name: str) -> Case:
    torch, sp = _layers(implementation, device)
    indices, shape, members = scene(name)
    indices = torch.as_tensor(indices, device=device)

    def expect_pairs(count: Any) -> None:
        grid = voxnear.Sites(indices, members).grid
        assert count == (grid.kernel_map(grid, 3) >= 0).sum()

    if implementation == "spconv":
        make = importlib.import_module("spconv.pytorch.ops").get_indice_pairs_implicit_gemm
        sizes = [3] * 3, [1] * 3, [1] * 3, [1] * 3, [0] * 3
        algo = sp.ConvAlgo.MaskImplicitGemm
        run_peer = partial(make, indices, members, shape, algo, *sizes, subm=True)
        return Case(run_peer, lambda made: expect_pairs((made[2] >= 0).sum()))

    def run() -> voxnear.ConvPlan:
        sites = voxnear.Sites(indices, members)
        return sites.conv_plan(3, shape=shape, output=sites)

    def check(made: voxnear.ConvPlan) -> None:
        ones = torch.ones(len(indices), 1, device=device)
        expect_pairs(voxnear.conv(ones, ones.new_ones(27, 1, 1), made).double().sum())

    return Case(run, check)


def unet(implementation: str, device: str, name: str, train: bool) -> Case:
    torch, sp = _layers(implementation, device)
    models = importlib.import_module("algorithms.conv.unet")
    indices, shape, members = scene(name)
    if implementation == "linear":
        coarse = (np.unique(indices >> [0, level, level, level], axis=0) for level in range(5))
        sp = models.linear_layers(sp, [len(each) for each in coarse])
    # spconv is far slower on six channels than on sixteen.
    inputs = 16 if implementation == "spconv" and device != "cpu" else 6
    kind = torch.float32 if train or device == "cpu" else torch.float16
    model = models.make_unet(sp, inputs).to(device, kind).train(train)
    indices = torch.as_tensor(indices, device=device)
    features = torch.randn(len(indices), inputs, device=device, dtype=kind)
    labels = torch.randint(20, (len(indices),), device=device)
    if device == "cpu" and implementation == "spconv":  # whose CPU build cannot infer with a bias
        model.head.train()

    def run() -> Any:
        with torch.set_grad_enabled(train), torch.autocast("cuda", enabled=train):
            scores = model(sp.SparseConvTensor(features, indices, shape, members))
            loss = torch.nn.functional.cross_entropy(scores, labels) if train else None
        if loss is not None:
            model.zero_grad()
            (LOSS_SCALE * loss).backward()
        return scores.detach()

    def check(scores: Any) -> None:
        assert scores.shape == (len(indices), 20)
        gradients = [each.grad for each in model.parameters()] if train else []
        assert all(each.isfinite().all() for each in [scores, *gradients]), "not finite"
        assert all(each.any() for each in [scores, *gradients]), "all zeros"

    return Case(run, check)


def cases(device: str) -> Iterator[Entry]:
    if device == "cpu":
        for who in LAYERS:
            yield Entry(
                "U-Net inference small room", who, partial(unet, who, device, "small room", False)
            )
    if not device.startswith("cuda"):
        return
    for name in ("rooms", "sweeps"):
        for who in LAYERS:
            yield Entry(f"conv plan {name}", who, partial(plan, who, device, name))
            for dtype in ("float16", "float32") + (("bfloat16",) if who == "voxnear" else ()):
                for width in (32, 64, 128) + ((256,) if dtype != "float32" else ()):
                    for train, passes in ((False, "forward"), (True, "with gradients")):
                        workload = f"{CALLS} convs {name} {dtype} {width} {passes}"
                        yield Entry(
                            workload, who, partial(layer, who, device, name, width, dtype, train)
                        )
    for name in ("rooms", "sweeps", "one room"):
        for train, job in ((True, "training"), (False, "inference")):
            for who in (*LAYERS, "linear"):
                yield Entry(f"U-Net {job} {name}", who, partial(unet, who, device, name, train))
