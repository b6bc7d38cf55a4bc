#!/bin/bash
# Runs the CUDA tests under compute-sanitizer, on a machine with a GPU, after `make test`.
#
#   scripts/sanitize-cuda.sh [TOOL ...]
set -euo pipefail
cd "$(dirname "$0")/.."
(($# > 0)) || set -- memcheck racecheck initcheck synccheck

export VOXNEAR_REQUIRE=cuda
export VOXNEAR_TEST_NO_JUNK=1 # junk would count as initialised
status=0
for tool in "$@"; do
  for part in core grid io search hash; do
    echo "== $tool: $part"
    # Tests ask for more memory than there is, on purpose.
    compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
      "build/dev/bin/test_$part" --gtest_filter='*/cuda' || status=1
  done
done
exit $status
