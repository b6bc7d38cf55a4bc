"""A residual U-Net of 39 million weights, for any module that has spconv's layers."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

WIDTHS = (32, 64, 128, 256, 256, 128, 96, 96)
BLOCKS = (2, 3, 4, 6, 2, 2, 2, 2)


def make_unet(
    sp: Any,
    inputs: int = 6,
    classes: int = 20,
    widths: Sequence[int] = WIDTHS,
    blocks: Sequence[int] = BLOCKS,
) -> nn.Module:
    """Four levels down and up again. It takes a sparse tensor, and gives each row's scores."""

    def normed(layer: nn.Module, width: int) -> nn.Module:
        return sp.SparseSequential(layer, nn.BatchNorm1d(width), nn.ReLU())

    class Block(sp.SparseModule):
        def __init__(self, ins: int, outs: int, key: str) -> None:
            super().__init__()
            self.body = sp.SparseSequential(
                sp.SubMConv3d(ins, outs, 3, bias=False, indice_key=key),
                nn.BatchNorm1d(outs),
                nn.ReLU(),
                sp.SubMConv3d(outs, outs, 3, bias=False, indice_key=key),
                nn.BatchNorm1d(outs),
            )
            self.skip = None
            if ins != outs:
                self.skip = sp.SparseSequential(
                    sp.SubMConv3d(ins, outs, 1, bias=False), nn.BatchNorm1d(outs)
                )

        def forward(self, x: Any) -> Any:
            y = self.body(x)
            skipped = x if self.skip is None else self.skip(x)
            return y.replace_feature(torch.relu(y.features + skipped.features))

    def stage(ins: int, outs: int, count: int, level: int) -> nn.Module:
        return sp.SparseSequential(
            *(Block(outs if i else ins, outs, f"level{level}") for i in range(count))
        )

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            kept = (widths[0], *widths[:4])  # the width of each level on the way down
            self.stem = normed(
                sp.SubMConv3d(inputs, kept[0], 5, bias=False, indice_key="stem"), kept[0]
            )
            self.downs, self.ups, self.decoders = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
            for level in range(4):
                ins, outs = kept[level : level + 2]
                down = sp.SparseConv3d(ins, outs, 2, 2, bias=False, indice_key=f"down{level}")
                encoder = stage(outs, outs, blocks[level], level + 1)
                self.downs.append(sp.SparseSequential(normed(down, outs), encoder))
            for i, level in enumerate(reversed(range(4)), 4):
                ins, outs = widths[i - 1 : i + 1]
                up = sp.SparseInverseConv3d(ins, outs, 2, bias=False, indice_key=f"down{level}")
                self.ups.append(normed(up, outs))
                self.decoders.append(stage(outs + kept[level], outs, blocks[i], level))
            self.head = sp.SubMConv3d(widths[-1], classes, 1)

        def forward(self, x: Any) -> Tensor:
            x, skips = self.stem(x), []
            for down in self.downs:
                skips.append(x)
                x = down(x)
            for up, decoder in zip(self.ups, self.decoders, strict=True):
                x = up(x)
                x = decoder(x.replace_feature(torch.cat([x.features, skips.pop().features], 1)))
            return self.head(x).features

    return UNet()


def linear_layers(sp: Any, level_rows: Sequence[int]) -> Any:
    """Stand-ins for the convolutions, each one `nn.Linear`: what a step costs without them.

    `level_rows` has the rows of each level. A stand-in that changes level drops or repeats rows.
    """

    def linear(step: int) -> type:
        class Linear(sp.SparseModule):
            def __init__(self, ins: int, outs: int, *_: Any, bias: bool = True, **__: Any) -> None:
                super().__init__()
                self.linear = nn.Linear(ins, outs, bias)

            def forward(self, x: Any) -> Any:
                if step == 0:
                    return x.replace_feature(self.linear(x.features))
                rows = level_rows[level_rows.index(len(x.features)) + step]
                if step > 0:
                    return x.replace_feature(self.linear(x.features[:rows]))
                y = self.linear(x.features)
                return x.replace_feature(torch.cat([y] * (rows // len(y)) + [y[: rows % len(y)]]))

        return Linear

    changed = {
        "SubMConv3d": linear(0),
        "SparseConv3d": linear(1),
        "SparseInverseConv3d": linear(-1),
    }
    return SimpleNamespace(**vars(sp) | changed)
