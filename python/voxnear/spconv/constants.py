"""The switches that users of spconv set."""

SPCONV_ALLOW_TF32 = False
"""Lets tensor cores round the factors of float32 convolutions to 10 bits of mantissa."""

SPCONV_USE_DIRECT_TABLE = True
"""Has no effect."""
