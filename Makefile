# The everyday commands. Each sets up whatever it needs, and says what it installs.
#
#   make demo [FILES="a.ply b.las"]   grids, neighbours and a cleaned survey, on the best device present
#   make test [SYCL=1] [REQUIRE=cuda] the C++ and Python tests; REQUIRE fails if a device is absent
#   make bench [PATTERN=knn]          the benchmarks, beside the peers that can be installed
#   make sanitize                     the CPU's C++ tests under ASan and UBSan
#   make wheel                        a wheel for every GPU from sm_75; CUDAARCHS=90 for fewer
#   make reference                    the Python and C++ reference, in build/reference
#   make lint | format | check-install | check-architectures | clean

PYTHON ?= python3
JOBS ?= $(shell nproc)
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/voxnear
CMAKE_FLAGS ?=

BUILD := build/dev
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
PY := $(BIN)/python
SOURCES = $$(git ls-files '*.h' '*.cpp' '*.cu')

# One cache serves every checkout, and a miss does not run the preprocessor twice.
export CCACHE_BASEDIR ?= $(CURDIR)
export CCACHE_NOHASHDIR ?= 1
export CCACHE_DEPEND ?= 1
# ccache tells compilers apart by name, and pip would take Python's g++ where CMake takes c++.
ifeq ($(origin CXX),default)
export CXX := c++
endif
export VOXNEAR_REQUIRE ?= $(REQUIRE)

ifeq ($(SYCL),1)
SYCL_ROOT ?= $(CACHE)/sycl-2025.3.2
VOXNEAR_REQUIRE := $(VOXNEAR_REQUIRE),sycl
# The CPU device vanishes if the system's libstdc++ or oneTBB loads first.
RUN := LD_LIBRARY_PATH="$(SYCL_ROOT)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" SYCL_CACHE_PERSISTENT=1
endif

# The kernels that the demo's first part does not run. It builds them after it has shown that part.
NOT_IN_DEMO := algorithms/|hash/|search/(cells|gemm|kd_tree)/|grid/nanovdb/kernels/read$(if $(FILES),,|grid/mesh/)
HAS_GPU = $(if $(shell nvidia-smi -L 2>/dev/null | grep '^GPU'),AUTO,OFF)

# Makes the environment import voxnear from a build folder.
import_from = echo "$(CURDIR)/$(1)/python" >"$$("$(PY)" -c 'import site; print(site.getsitepackages()[0])')/voxnear.pth"

build_demo = cmake --preset demo --log-level=NOTICE -DPython_EXECUTABLE="$(PY)" -DVOXNEAR_CUDA=$(HAS_GPU) \
  -DVOXNEAR_SYCL_ROOT="$(SYCL_ROOT)" -DVOXNEAR_LEAVE_OUT='$(1)' $(CMAKE_FLAGS) >/dev/null && \
  cmake --build build/quick -j $(JOBS) --target voxnear_python

.PHONY: demo test sanitize bench reference lint format wheel check-install check-architectures clean build configure system peers
.NOTPARALLEL:

demo: $(VENV)/.build $(if $(SYCL_ROOT),$(SYCL_ROOT)/bin/icpx)
	@$(call build_demo,$(if $(wildcard build/quick/whole),,$(NOT_IN_DEMO)))
	@$(call import_from,build/quick)
	$(RUN) "$(PY)" examples/demo.py --only search $(FILES)
	@test -f build/quick/whole || printf '\nBuilding the other operations\n'
	@{ $(call build_demo,); } >build/quick/log || { cat build/quick/log; false; }
	@touch build/quick/whole
	$(RUN) "$(PY)" examples/demo.py --only survey $(FILES)

test: build $(VENV)/.test
	ctest --preset dev -j $(JOBS)
	@grep -hE '^(skipped|[0-9]+ passed)' $(BUILD)/Testing/Temporary/LastTest.log
	$(RUN) "$(PY)" -m pytest -n $(JOBS)

sanitize: system
	@scripts/install-packages.sh clang-22 libclang-rt-22-dev
	@cmake --preset sanitize --log-level=NOTICE >/dev/null
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)

bench: CMAKE_FLAGS += -DVOXNEAR_BENCHMARKS=ON
bench: $(VENV)/.bench peers build
	$(RUN) "$(PY)" benchmarks/run.py '$(PATTERN)'

reference: $(VENV)/.reference
	@scripts/install-packages.sh doxygen
	"$(PY)" -m mkdocs build --strict --config-file docs/reference/mkdocs.yml
	doxygen docs/reference/Doxyfile

lint: build $(VENV)/.lint
	@scripts/install-packages.sh clang-22 clang-format-22 clang-tidy-22
	clang-format-22 --dry-run --Werror $(SOURCES)
	"$(PY)" -m ruff format --check .
	"$(PY)" -m ruff check .
	"$(PY)" scripts/check_layers.py
	cd $(BUILD)/python && "$(PY)" -m mypy --config-file "$(CURDIR)/pyproject.toml" -p voxnear
	"$(PY)" scripts/tidy.py --jobs $(JOBS)

format: $(VENV)/.lint
	@scripts/install-packages.sh clang-format-22
	clang-format-22 -i $(SOURCES)
	"$(PY)" -m ruff format .

# pip skips the tools that PYTHON has already, so patchelf may be among that Python's programs.
wheel: $(VENV)/.build $(VENV)/.wheel
	rm -rf build/unrepaired build/wheel/CMakeCache.txt dist
	CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  "$(PY)" -m pip wheel --no-deps --no-build-isolation -w build/unrepaired \
	  --config-settings=cmake.define.VOXNEAR_PORTABLE=ON .
	PATH="$(BIN):$$("$(PYTHON)" -c 'import sysconfig; print(sysconfig.get_path("scripts"))'):$$PATH" \
	  "$(PY)" -m auditwheel repair -w dist build/unrepaired/*.whl

# For one architecture, the one that `make test` has left in the compiler's cache.
check-install: export CUDAARCHS ?= 90
check-install: wheel
	PYTHON="$(PY)" scripts/check-install.sh

check-architectures: configure
	cmake --build $(BUILD) -j $(JOBS) --target voxnear_architectures

clean:
	rm -rf build dist $(VENV)

build: configure
	cmake --build $(BUILD) -j $(JOBS)
	@$(call import_from,$(BUILD))

peers:
	@scripts/install-packages.sh libbenchmark-dev libnanoflann-dev
	@for peer in libboost1.81-dev libopenvdb-dev; do scripts/install-packages.sh $$peer || echo "Leaving out $$peer"; done
	@test -d "$(CACHE)/nanovdb/usr" || scripts/get-nanovdb.sh "$(CACHE)/nanovdb" || echo "Leaving out NanoVDB"

configure: $(VENV)/.build $(if $(SYCL_ROOT),$(SYCL_ROOT)/bin/icpx)
	@cmake --preset dev --log-level=NOTICE -DPython_EXECUTABLE="$(PY)" -DVOXNEAR_SYCL_ROOT="$(SYCL_ROOT)" \
	  $(CMAKE_FLAGS) >/dev/null

system:
	@scripts/install-packages.sh g++ cmake ninja-build ccache git python3 python3-venv python3-dev \
	  libtbb-dev libhwy-dev zlib1g-dev libblosc-dev libgtest-dev libgmock-dev

# It sees the packages of PYTHON too, such as PyTorch, and imports voxnear from the build tree.
$(VENV)/pyvenv.cfg: | system
	@echo "Creating a Python environment in $(VENV)"
	"$(PYTHON)" -m venv --system-site-packages $(VENV)
	"$(PY)" -m pip install --quiet 'pip>=25.1'
	@printf '#!/bin/sh\nexec "$$(dirname "$$0")/python" -m voxnear "$$@"\n' >$(VENV)/bin/voxnear
	@chmod +x $(VENV)/bin/voxnear

# One stamp for each dependency group of pyproject.toml.
$(VENV)/.%: pyproject.toml $(VENV)/pyvenv.cfg
	@"$(PY)" scripts/install_group.py $*
	@touch $@

$(CACHE)/sycl-%/bin/icpx: | $(VENV)/.conda
	"$(PY)" scripts/install_toolchain.py sycl "$(CACHE)/sycl-$*"
