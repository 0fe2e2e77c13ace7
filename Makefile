# A thin front for CMake and scripts/. Each target installs the Debian packages that it lacks.
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
CMAKE_FLAGS ?=
PREFIX ?= /usr/local
DESTDIR ?=
# Not every shell expands the ~ in PREFIX=~/.local.
INSTALL_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
MAKEFLAGS += --no-print-directory
export VIGIL_BUILD := $(abspath $(BUILD))

.PHONY: all configure demo test unit system browser corpus corpus-quick soak soak-inject soak-service cpython fuzz sanitize lint format bench test-old-glibc test-cuda-releases test-python-releases test-go-releases test-kernels aarch64 test-aarch64 test-aarch64-64k package-aarch64 verify-cuda install uninstall package clean

all: configure
	@cmake --build $(BUILD) -j $(JOBS)

configure:
	@scripts/need build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS) >/dev/null

demo: all
	@scripts/need demo
	$(BUILD)/bin/vigil run -- sqlite3 :memory: '.read examples/orders.sql'

test: unit system browser corpus-quick

unit: all
	@scripts/need test
	@cmake --build $(BUILD) -j $(JOBS) --target unit-tests
	@cd $(BUILD) && ctest -j $(JOBS) --output-on-failure

system: all
	@scripts/need test
	$(PYTHON) -m pytest -q -n $(JOBS) --dist loadfile tests/system

browser: all
	@scripts/need test
	@scripts/need-node
	node --test tests/browser/*.test.mjs

CORPUS = $(PYTHON) -m pytest -q --tb=short -n $(JOBS) --dist loadgroup tests/corpus

corpus-quick: all
	@scripts/need test
	@scripts/unpack test-unpacked $(BUILD)/unpacked
	$(CORPUS) --quick

corpus: all
	@scripts/need test
	@scripts/need corpus
	@scripts/unpack test-unpacked $(BUILD)/unpacked
	@scripts/unpack corpus-unpacked $(BUILD)/unpacked
	$(CORPUS) --only "$(ONLY)"
	$(if $(ONLY),,$(PYTHON) -m pytest -q tests/slow/test_hosts.py)

soak: all
	@scripts/need test
	$(PYTHON) tests/soak/soak.py $(RUNS)

soak-inject: all
	@scripts/need test
	VIGIL_INJECTIONS=1000 $(PYTHON) -m pytest -q tests/system/test_inject.py

soak-service: all
	@scripts/need test
	$(PYTHON) tests/soak/service.py $(MINUTES)

cpython: all
	@scripts/need test
	@scripts/need cpython
	$(PYTHON) tests/soak/cpython.py $(ONLY)

fuzz: all
	@scripts/need test
	@scripts/need fuzz
	@CC=clang $(MAKE) configure BUILD=$(BUILD)-fuzz CMAKE_FLAGS=-DVIGIL_SANITIZE=address,undefined,fuzzer-no-link
	@cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers
	$(PYTHON) tests/fuzz/fuzz.py $(BUILD)-fuzz $(ONLY)

# The unit tests under ASan and UBSan, and the ring's under TSan.
sanitize:
	@$(MAKE) unit BUILD=$(BUILD)-sanitize CMAKE_FLAGS=-DVIGIL_SANITIZE=address,undefined
	$(CC) -O1 -g -fsanitize=thread -D_GNU_SOURCE -Isrc tests/unit/ring.c src/wire/ring_*.c -lcmocka -o $(BUILD)-sanitize/ring-threads
	setarch -R $(BUILD)-sanitize/ring-threads

lint: all
	@scripts/lint $(FILES)

format:
	@scripts/lint --fix $(FILES)

bench: all
	@scripts/need bench
	@cmake --build $(BUILD) -j $(JOBS) --target benchmarks
	$(PYTHON) bench/run.py $(ONLY)

# Fetches glibc 2.17 and 2.28 from conda-forge, with micromamba.
test-old-glibc: all
	@scripts/need test
	$(PYTHON) -m pytest -q tests/slow/test_old_glibc.py tests/slow/test_tarball.py

# Fetches three releases of CUPTI from conda-forge, with micromamba.
test-cuda-releases: all
	@scripts/need test
	$(PYTHON) -m pytest -q tests/slow/test_cuda_releases.py

# Fetches each CPython that Vigil knows from conda-forge, with micromamba.
test-python-releases: all
	@scripts/need test
	$(PYTHON) -m pytest -q tests/slow/test_python_releases.py

# Fetches each Go that Vigil is tested with from conda-forge, with micromamba.
test-go-releases: all
	@scripts/need test
	@cmake --build $(BUILD) -j $(JOBS) --target unit-tests-go_layout
	$(PYTHON) -m pytest -q tests/slow/test_go_releases.py

# Boots Debian's kernels under qemu.
test-kernels: all
	@scripts/need test
	@scripts/need kernels
	$(PYTHON) -m pytest -q tests/slow/test_kernels.py -k "$(ONLY)"

# A cross build, against Debian's arm64 packages.
ARM_BUILD = $(abspath $(BUILD)-aarch64)

aarch64:
	@scripts/need aarch64
	@scripts/fetch-root bookworm arm64 aarch64-root $(ARM_BUILD)/root
	@$(MAKE) BUILD=$(ARM_BUILD) CMAKE_FLAGS="$(CMAKE_FLAGS) -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DCMAKE_SYSROOT=$(ARM_BUILD)/root"

test-aarch64: aarch64
	@scripts/need test
	@scripts/need kernels
	@scripts/need aarch64-test
	VIGIL_BUILD=$(ARM_BUILD) PYTHONPATH=tests/slow $(PYTHON) -m pytest -q -p on_aarch64 tests/slow/test_aarch64.py tests/system -k "$(ONLY)"

test-aarch64-64k:
	@scripts/need aarch64
	@scripts/need aarch64-64k
	@scripts/build-kernel tests/slow/64k.config $(ARM_BUILD)/kernels/64k-arm64
	VIGIL_KERNEL=64k $(MAKE) test-aarch64

package-aarch64: aarch64
	@scripts/need package
	@VIGIL_BUILD=$(ARM_BUILD) scripts/package $(BUILD)/packages

# Needs an NVIDIA GPU. It builds nothing, so the tree may come from another machine.
verify-cuda:
	@$(PYTHON) scripts/verify_cuda.py

# The loader finds libraries in /usr/local/lib only through its cache.
REFRESH_LOADER = [ "$(DESTDIR)$(PREFIX)" != /usr/local ] || [ "$$(id -u)" != 0 ] || ldconfig

install: all
	@umask 022 && DESTDIR="$(DESTDIR)" cmake --install $(BUILD) --prefix "$(INSTALL_PREFIX)" >/dev/null
	@$(REFRESH_LOADER)
	@echo "Installed $(DESTDIR)$(INSTALL_PREFIX)/bin/vigil"

uninstall:
	@scripts/uninstall "$(DESTDIR)$(INSTALL_PREFIX)"
	@$(REFRESH_LOADER)

package: all
	@scripts/need package
	@scripts/package

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-fuzz $(ARM_BUILD)
