"""Names that need no PyTorch."""

from enum import Enum

__all__ = ["ConvAlgo"]


class ConvAlgo(Enum):
    """spconv's choice of kernel. Layers accept it, and it has no effect."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
