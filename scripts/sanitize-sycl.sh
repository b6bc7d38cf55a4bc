#!/bin/bash
# Runs the SYCL tests under the device's address sanitizer, after `make test SYCL=1`.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(sed -n 's/^VOXNEAR_SYCL_ROOT:[A-Z]*=//p' build/dev/CMakeCache.txt)
: "${root:?run make test SYCL=1 first}"

cmake --preset dev -B build/sycl-asan --log-level=NOTICE -DVOXNEAR_PYTHON=OFF -DVOXNEAR_CUDA=OFF \
  -DCMAKE_CXX_FLAGS=-DVOXNEAR_SANITIZE -DVOXNEAR_SYCL_ROOT="$root" \
  -DVOXNEAR_SYCL_EXTRA_FLAGS="-g -Xarch_device -fsanitize=address" >/dev/null
# Every test program but test_sycl, which has no cases for each device.
mapfile -t parts < <(ctest --test-dir build/sycl-asan -N 2>/dev/null |
  sed -n 's/^ *Test *#[0-9]*: test_//p' | grep -vx sycl)
: "${parts[0]:?CTest lists no test programs}"
cmake --build build/sycl-asan -j "$(nproc)" --target voxnear_sycl "${parts[@]/#/test_}"

export UR_LAYER_ASAN_OPTIONS=detect_leaks:0 # the pool keeps its blocks until the process ends
status=0
for part in "${parts[@]}"; do
  echo "== $part"
  VOXNEAR_REQUIRE=sycl LD_LIBRARY_PATH="$root/lib" \
    "build/sycl-asan/bin/test_$part" --gtest_filter='*/sycl_in_order' "$@" || status=1
done
exit $status
