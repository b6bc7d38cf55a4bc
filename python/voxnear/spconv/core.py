"""Names that need no PyTorch."""

from enum import Enum


class ConvAlgo(Enum):
    """spconv's choice of kernel. Layers accept it, and it has no effect."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
