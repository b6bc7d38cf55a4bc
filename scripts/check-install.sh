#!/bin/bash
# Installs voxnear in each supported way, and runs the main job outside the checkout.
# `make check-install` builds the wheel first.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
unset PYTHONPATH LD_LIBRARY_PATH
export CMAKE_GENERATOR=Ninja CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache

# run_main_job NAME REQUIREMENT [PIP OPTION ...]
run_main_job() {
  mkdir "$away/$1" && cd "$away/$1"
  "${PYTHON:-python3}" -m venv venv
  venv/bin/pip install --quiet --no-compile --disable-pip-version-check "${@:2}"
  venv/bin/python -c 'import numpy; numpy.save("scan.npy", numpy.random.default_rng(0).random((5000, 3)))'
  venv/bin/voxnear voxelize scan.npy scan.npy --voxel-size 0.1 --dilate 1 -o grids.nvdb
  venv/bin/voxnear neighbors scan.npy scan.npy -k 16 -o neighbors.npz
  venv/bin/voxnear denoise scan.npy -o clean.laz
  test -s grids.nvdb && test -s neighbors.npz && test -s clean.laz
  venv/bin/python - <<'PYTHON'
import numpy, voxnear
grid = voxnear.GridBatch.from_coords([[0, 0, 0], [0, 0, 1], [9, 9, 9]])
sums = voxnear.conv(numpy.ones((3, 1)), numpy.ones((27, 1, 1)), grid.conv_plan(3, output=grid))
assert sums[:, 0].tolist() == [2, 2, 1]
PYTHON
}

# run_quick_start NAME [CMAKE OPTION ...]
run_quick_start() {
  cp -r "$root/examples/quick_start" "$away/$1"
  # Beside the other build folders, so that ccache sees the same paths.
  local build="$root/build/$1"
  rm -rf "$build"
  cmake -S "$away/$1" -B "$build" -DCMAKE_BUILD_TYPE=Release --log-level=NOTICE "${@:2}" >/dev/null
  cmake --build "$build" --target quick_start | tail -n 1
  (cd "$away" && "$build/quick_start")
}

echo "== The wheel"
run_main_job wheel "$(echo "$root"/dist/voxnear-*.whl)[cli]"
package=$(echo venv/lib/python*/site-packages/voxnear)
test -f "$package/_core.pyi"
venv/bin/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))' || test -f "$package/_core.abi3.so"
if ldd "$package/libvoxnear.so" | grep -E 'lib(tbb|hwy|blosc)' | grep -v site-packages; then
  echo "The wheel does not carry the libraries above." && exit 1
fi

echo "== pip from git, as if there were no nvcc"
TMPDIR=$away CCACHE_BASEDIR=$away \
  run_main_job git "voxnear[cli] @ git+file://$root" --config-settings=cmake.define.VOXNEAR_CUDA=OFF

echo "== cmake --install, then find_package"
cd "$root"
cmake --preset release --log-level=NOTICE >/dev/null
cmake --build --preset release | tail -n 1
cmake --install build/release --prefix "$away/prefix" >/dev/null
run_quick_start find_package -DCMAKE_PREFIX_PATH="$away/prefix"

echo "== add_subdirectory"
run_quick_start add_subdirectory -DVOXNEAR_SOURCE="$root"
