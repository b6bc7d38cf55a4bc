#!/bin/bash
# Runs the CUDA tests under compute-sanitizer, on a machine with a GPU, after `make test`.
#
#   [GTEST_FILTER='Tree.*/cuda'] scripts/sanitize-cuda.sh [TOOL ...]
#
# Run one at a time: a sanitized kernel holds the GPU for long, and racecheck uses every core.
# racecheck takes about 4 ms a launch, so it gets the tests' small sizes.
set -euo pipefail
cd "$(dirname "$0")/.."
(($# > 0)) || set -- memcheck initcheck synccheck racecheck

export GTEST_FILTER="${GTEST_FILTER:-*/cuda}"
export VOXNEAR_REQUIRE=cuda
export VOXNEAR_TEST_NO_JUNK=1 # junk would count as initialised
status=0
for tool in "$@"; do
  # Tests ask for more memory than there is, on purpose.
  sanitize=(compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no)
  if [[ $tool == racecheck ]]; then
    # Without blocking, it hangs in any program where two threads launch on one stream.
    sanitize=(env VOXNEAR_TEST_SMALL=1 "${sanitize[@]}" --force-blocking-launches)
  fi
  for program in build/dev/bin/test_*; do
    tests=$("$program" --gtest_list_tests)
    [[ -n $tests ]] || continue # the sanitizer fails a program that never uses CUDA
    echo "== $tool: ${program##*/}"
    "${sanitize[@]}" "$program" --verbose || status=1
  done
done
exit $status
