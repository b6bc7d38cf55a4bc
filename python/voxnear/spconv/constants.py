"""The switches that users of spconv set."""

__all__ = ["SPCONV_ALLOW_TF32", "SPCONV_USE_DIRECT_TABLE"]

SPCONV_ALLOW_TF32 = False
"""Lets tensor cores round the factors of float32 convolutions to 10 bits of mantissa."""

SPCONV_USE_DIRECT_TABLE = True
"""Has no effect."""
