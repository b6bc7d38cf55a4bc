#!/bin/bash
# Runs the CUDA tests under compute-sanitizer, on a machine with a GPU, after `make test`.
#
#   [GTEST_FILTER='Tree.*/cuda'] scripts/sanitize-cuda.sh [TOOL ...]
#
# Leave racecheck the machine to itself: it uses every core, and its kernels hold the GPU meanwhile.
set -euo pipefail
cd "$(dirname "$0")/.."
(($# > 0)) || set -- memcheck initcheck synccheck racecheck

export GTEST_FILTER="${GTEST_FILTER:-*/cuda}"
export VOXNEAR_REQUIRE=cuda
export VOXNEAR_TEST_NO_JUNK=1 # junk would count as initialised
status=0
for tool in "$@"; do
  for part in core cuda grid io search hash; do
    program="build/dev/bin/test_$part"
    tests=$("$program" --gtest_list_tests)
    [[ -n $tests ]] || continue # the sanitizer fails a program that never uses CUDA
    echo "== $tool: $part"
    # Tests ask for more memory than there is, on purpose.
    compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
      "$program" --verbose || status=1
  done
done
exit $status
