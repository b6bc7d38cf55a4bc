#!/bin/bash
# Fuzzes one reader, after `make test`. A finding is left in build/fuzz.
#
#   scripts/fuzz.sh file|buffer|text [SECONDS]
#
# "file" is load_nvdb and "buffer" is from_nanovdb, under libFuzzer, ASan and UBSan. "text" is
# the readers of tables and text meshes, under Hypothesis.
set -euo pipefail
cd "$(dirname "$0")/.."
reader=${1:?give file, buffer or text}
seconds=${2:-1200}

if [ "$reader" = text ]; then
  while ((SECONDS < seconds)); do
    VOXNEAR_EXAMPLES=${VOXNEAR_EXAMPLES:-5000} .venv/bin/python -m pytest -q tests/python/files -m hypothesis
  done
  exit
fi

scripts/install-packages.sh clang-22 libclang-rt-22-dev
cmake --preset fuzz --log-level=NOTICE >/dev/null
cmake --build --preset fuzz --target "fuzz_$reader"
.venv/bin/python tests/fuzz/seeds.py build/fuzz/corpus
"build/fuzz/bin/fuzz_$reader" "build/fuzz/corpus/$reader" -artifact_prefix=build/fuzz/ \
  -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=512 -max_len=1000000
