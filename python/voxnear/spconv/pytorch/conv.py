"""The convolutions."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from voxnear._arrays.arguments import integer
from voxnear.spconv import constants
from voxnear.spconv.core import ConvAlgo
from voxnear.spconv.pytorch._folding import only_runs, take_finish
from voxnear.spconv.pytorch._layer import Size, WindowLayer
from voxnear.spconv.pytorch._plans import change_sites, keep_sites, restore_sites
from voxnear.spconv.pytorch.core import SparseConvTensor
from voxnear.torch._conv import Finish, autocast_conv


class SparseConvolution(WindowLayer):
    """The base of every convolution. `weight` is `[out, *kernel_size, in]`.

    `algo`, `fp32_accum` and `large_kernel_fast_algo` have no effect: sums are always in float32.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Size = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        counts = record_voxel_count and not subm and not inverse
        super().__init__(ndim, window, indice_key, algo, counts, name)
        if groups != 1:
            raise ValueError(f"groups must be 1, but is {groups}")
        if np.any(output_padding):
            raise ValueError(f"output_padding must be 0, but is {output_padding}")
        self.in_channels = integer(in_channels, "in_channels")
        self.out_channels = integer(out_channels, "out_channels")
        self.groups, self.output_padding, self.fp32_accum = 1, [0] * ndim, fp32_accum
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        unit_stride = subm or math.prod(self.stride) == 1
        self.conv1x1 = math.prod(self.kernel_size) == 1 and unit_stride
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"padding must be 0 for a kernel and a stride of 1, but is {padding}")
        self.weight = nn.Parameter(torch.empty(out_channels, *self.kernel_size, in_channels))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the weight, and then the bias, from within 1 / sqrt(in * taps) of zero."""
        bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """The convolution, plus the features of `add_input` if that is given."""
        out = self._convolve(input)
        return out if add_input is None else out + add_input

    def _call_before(self, input: SparseConvTensor, following: list[Any]) -> Any:
        if (
            torch.is_grad_enabled()
            or torch.compiler.is_compiling()
            or self.conv1x1
            or not only_runs(self, SparseConvolution)
        ):
            return self(input)
        finish = take_finish(self, input._features, following)
        return self(input) if finish is None else self._convolve(input, finish)

    def _convolve(self, input: SparseConvTensor, finish: Finish | None = None) -> SparseConvTensor:
        window, features = self._window(input), input._features
        if features.shape[-1] != self.in_channels:
            raise ValueError(
                f"{type(self).__name__} takes {self.in_channels} channels, "
                f"but the features have shape {list(features.shape)}"
            )
        if self.conv1x1 and not (self.inverse and self.indice_key in input.indice_dict):
            # spconv reads this weight's memory as [in, out], and trained checkpoints depend on it.
            weight = self.weight.reshape(self.in_channels, self.out_channels).to(features.dtype)
            bias = None if self.bias is None else self.bias.to(features.dtype)
            out = input.replace_feature(
                torch.mm(features, weight) if bias is None else torch.addmm(bias, features, weight)
            )
        else:
            if self.subm:
                plan, out = keep_sites(input, window, self.indice_key)
            elif self.inverse:
                plan, out = restore_sites(input, self.kernel_size, self.indice_key)
            else:
                plan, out = change_sites(input, window, self.indice_key, self.transposed)
                self._count(out)
            out._features = autocast_conv(
                features, self.weight, self.bias, plan, True, constants.SPCONV_ALLOW_TF32, finish
            )
        return out

    def extra_repr(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{channels}, {super().extra_repr()}, bias={self.bias is not None}"


class _Strided(SparseConvolution):
    _NDIM: int
    _TRANSPOSED = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size, stride, padding, dilation),
            groups=groups,
            bias=bias,
            transposed=self._TRANSPOSED,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Transposed(_Strided):
    _TRANSPOSED = True


class _Submanifold(SparseConvolution):
    _NDIM: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size, stride, padding, dilation),
            groups=groups,
            bias=bias,
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class _Inverse(SparseConvolution):
    _NDIM: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            *(self._NDIM, in_channels, out_channels, kernel_size),
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SubMConv1d(_Submanifold):
    """A convolution that keeps its input's sites, and ignores stride and padding, in 1D."""

    _NDIM = 1


class SubMConv2d(_Submanifold):
    """A convolution that keeps its input's sites, and ignores stride and padding, in 2D."""

    _NDIM = 2


class SubMConv3d(_Submanifold):
    """A convolution that keeps its input's sites, and ignores stride and padding, in 3D."""

    _NDIM = 3


class SubMConv4d(_Submanifold):
    """Refuses to be made: voxnear has no fourth axis."""

    _NDIM = 4


class SparseConv1d(_Strided):
    """A convolution to every site that its input reaches, in 1D."""

    _NDIM = 1


class SparseConv2d(_Strided):
    """A convolution to every site that its input reaches, in 2D."""

    _NDIM = 2


class SparseConv3d(_Strided):
    """A convolution to every site that its input reaches, in 3D."""

    _NDIM = 3


class SparseConv4d(_Strided):
    """Refuses to be made: voxnear has no fourth axis."""

    _NDIM = 4


class SparseInverseConv1d(_Inverse):
    """A convolution back to the sites that the layer with its `indice_key` left, in 1D."""

    _NDIM = 1


class SparseInverseConv2d(_Inverse):
    """A convolution back to the sites that the layer with its `indice_key` left, in 2D."""

    _NDIM = 2


class SparseInverseConv3d(_Inverse):
    """A convolution back to the sites that the layer with its `indice_key` left, in 3D."""

    _NDIM = 3


class SparseInverseConv4d(_Inverse):
    """Refuses to be made: voxnear has no fourth axis."""

    _NDIM = 4


class SparseConvTranspose1d(_Transposed):
    """A transposed convolution, which makes new sites, in 1D."""

    _NDIM = 1


class SparseConvTranspose2d(_Transposed):
    """A transposed convolution, which makes new sites, in 2D."""

    _NDIM = 2


class SparseConvTranspose3d(_Transposed):
    """A transposed convolution, which makes new sites, in 3D."""

    _NDIM = 3


class SparseConvTranspose4d(_Transposed):
    """Refuses to be made: voxnear has no fourth axis."""

    _NDIM = 4
