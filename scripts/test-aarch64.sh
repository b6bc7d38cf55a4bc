#!/bin/bash
# Cross-builds the CPU back end for 64-bit Arm, and runs a sample of the C++ tests under QEMU: on a
# processor with NEON alone, and on one with SVE. For Debian.
#
#   scripts/test-aarch64.sh [PART ...]    parts as in test_<part>; by default those below
#
# Of the search's tests it runs every eighth. EVERY=1 runs all.
# The Arm libraries are unpacked under build/aarch64, with package lists of their own.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$PWD/build/aarch64
root=$build/root
libraries=$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu
parts=("$@")
[ $# -gt 0 ] || parts=(core primitives hash search conv farthest neighborhoods)

scripts/install-packages.sh g++-aarch64-linux-gnu qemu-user cmake ninja-build ccache

if [ ! -d "$root" ]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  chmod 755 "$work"
  mkdir -p "$work/lists/partial" "$work/cache" "$build"
  arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none \
      -o Dir::State::lists="$work/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work/cache" "$@"
  }
  arm_apt update
  (cd "$work" && arm_apt download libtbb-dev libtbb12 libtbbmalloc2 libtbbbind-2-5 libhwy-dev libhwy1 \
    zlib1g-dev zlib1g libblosc-dev libblosc1 liblz4-1 libsnappy1v5 libzstd1 libgtest-dev libgmock-dev)
  for package in "$work"/*.deb; do dpkg -x "$package" "$work/root"; done
  # Some links name a path from the root of the system that they were meant for.
  find "$work/root" -type l -lname '/*' -exec sh -c 'ln -sfr "$1$(readlink "$2")" "$2"' - "$work/root" {} \;
  mv "$work/root" "$root"
fi

cmake -S . -B "$build" -G Ninja --toolchain cmake/aarch64.cmake --log-level=NOTICE \
  -DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$libraries" \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DVOXNEAR_CUDA=OFF -DVOXNEAR_TESTS=ON >/dev/null
cmake --build "$build" -j "${JOBS:-$(nproc)}" --target "${parts[@]/#/test_}"

export VOXNEAR_TEST_SMALL=1
unset VOXNEAR_TEST_DATA
for processor in cortex-a72 max,sve256=on; do
  for part in "${parts[@]}"; do
    echo "== test_$part on $processor"
    every=1
    [ "$part" != search ] || every=${EVERY:-8}
    GTEST_TOTAL_SHARDS=$every GTEST_SHARD_INDEX=0 \
      qemu-aarch64 -cpu "$processor" -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" \
      "$build/bin/test_$part" --gtest_filter="${GTEST_FILTER:--*/cuda:*/sycl*}"
  done
done
