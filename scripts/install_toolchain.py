"""Installs the SYCL toolchain or a CPU build of PyTorch from conda-forge, into a folder of its own.

It uses py-rattler, conda's library, so neither conda nor micromamba has to be present.
"""

import argparse
import asyncio
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

# The compiler and the runtime must match. The package without "_impl" would bring its own GCC.
SYCL = ["dpcpp_impl_linux-64=2025.3.2", "intel-opencl-rt=2025.3.2"]
ONEDPL = "onedpl-devel==2022.13.0"  # on PyPI only
TORCH = ["python=3.12", "pytorch-cpu", "numpy", "pip"]


async def install(packages: list[str], prefix: Path) -> None:
    print(f"Installing from conda-forge into {prefix}: {', '.join(packages)}", flush=True)
    records = await rattler.solve(
        ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stdout.isatty())


def install_sycl(prefix: Path) -> None:
    if platform.machine() != "x86_64":
        sys.exit(f"The SYCL toolchain exists for x86-64 only, and this is {platform.machine()}.")
    print("The SYCL toolchain is about 640 MB to download and 3.1 GB on disk.")
    asyncio.run(install(SYCL, prefix))
    print(f"Installing from PyPI: {ONEDPL}", flush=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-installed"]
    subprocess.check_call([*pip, "--prefix", prefix / "onedpl", ONEDPL])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sycl", "torch"])
    parser.add_argument("prefix", type=Path, help="a folder that does not exist yet")
    options = parser.parse_args()
    prefix = options.prefix.resolve()
    if prefix.exists():
        sys.exit(f"{prefix} exists already; remove it to install again.")
    # The path is baked into the files, so they cannot be moved into place when complete.
    try:
        if options.what == "sycl":
            install_sycl(prefix)
        else:
            asyncio.run(install(TORCH, prefix))
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


if __name__ == "__main__":
    main()
