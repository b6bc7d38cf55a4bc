"""spconv's layers on voxnear's convolution: `import voxnear.spconv.pytorch as spconv`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

from voxnear.spconv import constants
from voxnear.spconv.core import ConvAlgo

__all__ = ["ConvAlgo", "constants", "install"]

# The release of spconv whose behaviour this follows. Models compare it with their needs.
__version__ = "2.3.8"


def install() -> None:
    """Makes `import spconv` find this package, for code that is not to be edited.

    Call it before that code is imported, in every process that imports it.

    Raises:
        RuntimeError: spconv itself has been imported already.
    """
    if sys.modules.get("spconv", sys.modules[__name__]) is not sys.modules[__name__]:
        raise RuntimeError("spconv is imported already; call voxnear.spconv.install() before that")
    for name in ("pytorch", "utils"):
        importlib.import_module(f"{__name__}.{name}")
    for name, module in list(sys.modules.items()):
        if name == __name__ or name.startswith(f"{__name__}."):
            sys.modules[name.removeprefix("voxnear.")] = module
    # Users of spconv's CPU voxel generator wrap their arrays with this module of its companion.
    cumm = module_from_spec(ModuleSpec("cumm", None, is_package=True))
    sys.modules["cumm.tensorview"] = vars(cumm)["tensorview"] = sys.modules[
        f"{__name__}.tensorview"
    ]
    sys.modules["cumm"] = cumm
