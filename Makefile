# make run            build into .venv, then show the machine and a quick benchmark
# make test           lint, then the C++ tests (native, modelled, under qemu) and the Python tests
# make sanitize       the C++ tests under AddressSanitizer and UndefinedBehaviorSanitizer
# make test-cross     the C++ tests for Arm and RISC-V, under qemu on each kind of CPU
# make test-cuda      every CUDA kernel in the emulator, in both thread orders, and on a GPU if any
# make gpu-check      on a GPU: every CUDA case, then the benchmarks, into build/gpu-check.md
# make test-ascend    every Ascend kernel in the model of the chip, and the model's own tests
# make ascend-check   with CANN: every Ascend case, then the benchmarks, into build/ascend-check.md
# make test-install   install from a wheel, from git and with CMake, and use each
# make test-cluster   as root: bring clusters up, run Linpack across their nodes, take them down
# make test-bbh       the black-hole runs that take minutes: the full case and a ringdown
# make format         rewrite the sources as the formatters want them

export PYTHON ?= python3
export CLANG_FORMAT ?= clang-format-22
export CLANG_TIDY ?= clang-tidy-22
CACHE ?= $(HOME)/.cache/tilewright
JOBS ?= $(shell nproc)

export CCACHE_DIR ?= $(CACHE)/ccache
export CCACHE_BASEDIR := $(CURDIR)
export CMAKE_GENERATOR := Ninja
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
CACHED := $(BIN)/python tools/cached_packages.py $(CACHE)
# One tree gives the Python module and the C++ tests, from the same objects.
INSTALL := $(PIP) --no-build-isolation --editable . -Cbuild-dir=build/release
CHECKED := TILEWRIGHT_TESTS=ON TILEWRIGHT_WERROR=ON CMAKE_CXX_COMPILER_LAUNCHER=ccache
CTEST := ctest --parallel $(JOBS) --output-on-failure --no-tests=error --test-dir
ARCHITECTURES := aarch64 riscv64
TOOLCHAIN = --toolchain cmake/toolchains/$*-linux-gnu.cmake
ON_EMULATOR := TILEWRIGHT_CUDA_LIBRARY=$(CURDIR)/build/release/tests/gpu/libtilewright_emulated.so
CXX_FILES = $(shell find include src programs tests examples -name '*.h' -o -name '*.cpp' \
  -o -name '*.cu' -o -name '*.cuh' -o -name '*.asc')

.NOTPARALLEL:
.PHONY: run test lint test-cpp test-debug test-python sanitize test-install format clean
.PHONY: test-cluster build-tools test-tools build-checked

run: .venv/build-ready
	$(INSTALL) -Ccmake.define.TILEWRIGHT_TESTS=OFF -Ccmake.define.TILEWRIGHT_WERROR=OFF
	$(BIN)/tilewright info
	$(BIN)/tilewright bench --quick

test: lint test-cpp test-debug test-cross-quick test-python

lint: build-checked build-cross
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	$(BIN)/python tools/clang_tidy.py $(CLANG_TIDY) $(CACHE)/clang-tidy build/release \
	  $(ARCHITECTURES:%=build/%)

test-cpp: build-checked
	$(CTEST) build/release --label-exclude slow
	@grep -E '^[a-z0-9-]+: (native|modelled)$$' build/release/Testing/Temporary/LastTest.log | sort -u

# Without inlining, a function that leaks from one level into another leaves a symbol.
# Arguments: the tree, and more options for CMake.
define check-unoptimised-levels
cmake -B $(1) $(CHECKED:%=-D%) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 \
  -DTILEWRIGHT_MODELS=OFF -DTILEWRIGHT_CUDA=OFF -DTILEWRIGHT_EMULATOR=OFF $(2)
cmake --build $(1) --target tilewright_levels
$(CTEST) $(1) --tests-regex '^isolated'
endef

test-debug: test-tools
	$(call check-unoptimised-levels,build/debug)

.PHONY: test-cross test-cross-quick build-cross cross-tools
test-cross: $(ARCHITECTURES:%=test-cross-%)
test-cross-quick: $(ARCHITECTURES:%=quick-cross-%)
build-cross: $(ARCHITECTURES:%=build-cross-%)

test-cross-%: build-cross-%
	cmake --build build/$*
	$(CTEST) build/$*
	$(call check-unoptimised-levels,build/$*-debug,$(TOOLCHAIN))

quick-cross-%: build-cross-%
	$(CTEST) build/$* --tests-regex '^(quick|isolated|inner|no_library)'

build-cross-%: cross-tools
	cmake -B build/$* $(TOOLCHAIN) $(CHECKED:%=-D%)
	cmake --build build/$* --target tilewright_levels native_tests

cross-tools:
	@tools/system-packages.sh cross

# The environment has the newest transformers; tw.patch is also tested on the oldest that it serves.
# That brings an older huggingface_hub, which lacks the pytest plugin that the newer one announces.
test-python: build-checked
	$(BIN)/pytest -q
	$(ON_EMULATOR) $(BIN)/pytest -q tests/python/cuda -k 'not large'
	oldest=$$($(CACHED) path transformers==5.17.0) && \
	  PYTHONPATH=$$oldest $(BIN)/pytest -q --disable-plugin-autoload tests/python/patch/models

sanitize: test-tools
	cmake -B build/sanitize $(CHECKED:%=-D%) -DTILEWRIGHT_SANITIZE=ON \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG='-O1 -g1'
	cmake --build build/sanitize
	$(CTEST) build/sanitize --label-exclude slow

test-install: build-tools
	tests/install/run.sh

test-cluster: build-checked
	@tools/cluster-packages.sh $(BIN)/python
	$(BIN)/pytest -q tests/cluster

.PHONY: test-cuda
test-cuda: build-checked
	$(CTEST) build/release --label-regex cuda
	$(ON_EMULATOR) $(BIN)/pytest -q tests/python/cuda

# Neither needs Python or a network. The kit is a folder that also runs on another machine.
.PHONY: gpu-check gpu-check-kit
gpu-check: gpu-check-kit
	build/gpu-check-kit/run.sh build/gpu-check.md

gpu-check-kit:
	@tools/system-packages.sh gpu-check
	TILEWRIGHT_CUDA=ON CUDAARCHS="$${CUDAARCHS:-80-real;90}" cmake -B build/gpu-check \
	  -DTILEWRIGHT_TESTS=ON -DTILEWRIGHT_MODELS=OFF -DTILEWRIGHT_QEMU=OFF -DTILEWRIGHT_PROGRAMS=AUTO
	cmake --build build/gpu-check --target gpu_check
	cmake --install build/gpu-check --component gpu-check --prefix build/gpu-check-kit

.PHONY: test-ascend ascend-check
test-ascend: build-checked
	$(CTEST) build/release --label-regex ascend

# ASCEND_MODE=cpu runs in CANN's CPU mode, and needs no card. CMake cannot switch a tree's mode.
ASCEND_MODE ?= npu
ascend-check:
	@test -n "$$ASCEND_HOME_PATH" || { echo "ascend-check needs the CANN toolkit, 8.5 or later:" \
	  "install it and source its set_env.sh. Without it, run make test-ascend." >&2; exit 2; }
	@tools/system-packages.sh gpu-check
	cmake -B build/ascend-$(ASCEND_MODE) -DTILEWRIGHT_ASCEND=ON -DCMAKE_ASC_RUN_MODE=$(ASCEND_MODE) \
	  -DTILEWRIGHT_TESTS=ON -DTILEWRIGHT_MODELS=OFF -DTILEWRIGHT_QEMU=OFF -DTILEWRIGHT_PROGRAMS=OFF \
	  -DTILEWRIGHT_CUDA=OFF
	cmake --build build/ascend-$(ASCEND_MODE) --target ascend_check
	programs=build/ascend-$(ASCEND_MODE)/tests/ascend && TILEWRIGHT_CHECK=ascend-check \
	  tests/gpu_check/run.sh build/ascend-check.md $$programs/cann_benchmarks $$programs/cann_*_tests

.PHONY: test-bbh
test-bbh: build-checked
	TILEWRIGHT_LONG_BBH=1 $(BIN)/pytest -q tests/python/bbh/test_conformance.py

format: .venv/test-ready
	$(BIN)/ruff format
	@$(CLANG_FORMAT) -i $(CXX_FILES)

clean:
	rm -rf build .venv

build-checked: .venv/test-ready
	$(INSTALL) $(CHECKED:%=-Ccmake.define.%)

build-tools:
	@tools/system-packages.sh build

test-tools:
	@tools/system-packages.sh test

.venv/build-ready: pyproject.toml | build-tools
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	$(PIP) --group build
	@touch $@

.venv/test-ready: .venv/build-ready | test-tools
	$(PIP) --group test
	$(CACHED) link torch
	@touch $@
