"""The module that changes nothing."""

from typing import Any

from torch import nn


class Identity(nn.Module):
    """Gives its input back."""

    def forward(self, input: Any) -> Any:
        return input
