"""Hypothesis's settings: a few seeded examples, or as many random ones as VOXNEAR_EXAMPLES says."""

import os

SETTINGS = {
    "max_examples": int(os.environ.get("VOXNEAR_EXAMPLES", "300")),
    "deadline": None,
    "database": None,
    "derandomize": "VOXNEAR_EXAMPLES" not in os.environ,
}
