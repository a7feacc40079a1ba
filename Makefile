# Each target installs the Debian packages that it lacks. See docs/internals/development.md.

JOBS ?= $(shell nproc)
WERROR ?= OFF
CUDA ?= AUTO
FUZZ_SECONDS ?= 300
SOAK_SECONDS ?= 600
export MODEL PROMPT

BUILD_PACKAGES := 'g++ (>= 4:12)' 'cmake (>= 3.25)' ninja-build pkg-config ccache mold \
	ca-certificates 'libboost-dev (>= 1.81) | libboost1.81-dev' \
	libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libgrpc++-dev libpcre2-dev \
	libprotobuf-dev libsimdjson-dev libspdlog-dev libssl-dev libtomlplusplus-dev libutf8proc-dev \
	libxxhash-dev libzip-dev libopenmpi-dev libpq-dev libsqlite3-dev nlohmann-json3-dev \
	prometheus-cpp-dev protobuf-compiler libexif-dev libgif-dev libpng-dev libturbojpeg0-dev libwebp-dev \
	libhwloc-dev libjs-marked libyaml-cpp-dev zlib1g-dev libavformat-dev libavcodec-dev \
	libswresample-dev libjs-highlight.js libjs-katex unixodbc-dev
DEB_PACKAGES := dpkg-dev file
SANITIZER_PACKAGES := 'clang-22 | clang-19' 'libclang-rt-22-dev | libclang-rt-19-dev' \
	'llvm-22 | llvm-19'
TEST_PACKAGES := $(BUILD_PACKAGES) $(DEB_PACKAGES) $(SANITIZER_PACKAGES) \
	'libboost-context-dev (>= 1.81) | libboost-context1.81-dev' libgmock-dev libgtest-dev \
	librapidcheck-dev libsimde-dev 'chromium | chromium-browser' openmpi-bin openssl postgresql \
	python3-venv qemu-user git zsh fish groff-base ffmpeg pocketsphinx-testdata mariadb-server-core \
	mariadb-client-core odbc-mariadb odbc-postgresql
ifeq ($(shell uname -m),x86_64)
TEST_PACKAGES += g++-aarch64-linux-gnu
endif

# These start, hand over and cancel the most objects, so they also run on the sanitized program.
SANITIZED_TESTS := tests/e2e/gateway tests/e2e/api/test_responses.py \
	tests/e2e/worker/test_model_pool.py tests/e2e/operations tests/e2e/fleet/test_fleet_reload.py

configure = cmake --preset $(1) -DTANDEM_WERROR=$(WERROR) -DTANDEM_CUDA=$(CUDA) --log-level=WARNING
compile = $(call configure,$(1)) && cmake --build --preset $(1) --parallel $(JOBS)
pytest = tools/with-venv test python -m pytest
side_by_side = $(pytest) --numprocesses 3 --dist loadgroup
soak = env SOAK_SECONDS=$(SOAK_SECONDS) $(pytest) --capture=no tests/soak

.PHONY: dependencies build run test test-reference test-clients test-agents test-gpu test-races test-kubernetes \
	test-dist soak chaos accuracy latency bench-field bench-threads bench-gateway bench-image bench-speech bench-vision \
	bench-embeddings bench-adapters bench-learn bench-fairness lint \
	fuzz package dist release clean
.NOTPARALLEL:

dependencies:
	@tools/install-packages $(BUILD_PACKAGES)

build: dependencies
	$(call compile,release)

run: dependencies
	$(call compile,local)
	@tools/answer build/bin/tandem

test:
	@tools/stage "test packages" tools/install-packages $(TEST_PACKAGES)
	tools/stage "release build" sh -c '$(call compile,test)'
	tools/stage "unit tests" ctest --preset test --parallel $(JOBS)
	tools/stage "ASan build" sh -c '$(call compile,asan)'
	tools/stage "unit tests under ASan" ctest --preset asan --parallel $(JOBS)
	tools/stage "end-to-end tests" $(side_by_side) tests/e2e
	TANDEM_BIN=build/asan/bin/tandem tools/stage "end-to-end tests under ASan" \
		$(side_by_side) $(SANITIZED_TESTS)

test-reference:
	@tools/install-packages $(TEST_PACKAGES)
	$(call compile,test)
	tools/with-venv reference python -m pytest tests/reference
	tools/with-venv drafts python -m pytest tests/drafts
	tools/with-venv mistral python -m pytest tests/mistral
	tools/with-venv quantizers python -m pytest tests/quantizers

test-clients: build
	tools/with-venv clients python -m pytest tests/clients

test-agents: build
	tools/with-venv agents python -m pytest tests/agents

# It installs nothing, since a machine with a GPU may have no network.
test-gpu:
	python3 tests/gpu/run.py

test-races: SOAK_SECONDS = 60
test-races:
	@tools/install-packages $(TEST_PACKAGES)
	$(call compile,tsan)
	ctest --preset tsan --parallel $(JOBS)
	TANDEM_BIN=build/tsan/bin/tandem $(soak)

test-kubernetes: build
	@tools/install-packages openssl postgresql prometheus
	tools/with-venv kubernetes python -m pytest --capture=no tests/kubernetes

soak: build
	@tools/install-packages python3-venv
	$(soak)

chaos: build
	@tools/install-packages python3-venv iproute2
	$(pytest) --capture=no tests/chaos

accuracy:
	@tools/install-packages $(TEST_PACKAGES)
	$(call compile,test)
	PYTHONPATH=tests/support tools/with-venv test python tests/benchmarks/accuracy.py

latency: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support tools/with-venv test python tests/benchmarks/latency.py $(MODEL)

bench-fairness: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support tools/with-venv test python tests/benchmarks/fairness.py $(MODEL)

bench-field: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support tools/with-venv test python tests/benchmarks/field/race.py $(FIELD)
	python3 tools/draw_chart.py > docs/speed.svg

# Like test-gpu, it installs nothing.
bench-threads:
	python3 tests/gpu/thread_curve.py

bench-gateway: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support tools/with-venv test python tests/benchmarks/gateway.py $(MODEL)

bench-image: build
	PYTHONPATH=tests/support tools/with-venv reference python tests/benchmarks/image.py $(JOBS)

bench-speech: build
	@tools/install-packages ffmpeg asterisk-core-sounds-en asterisk-core-sounds-en-wav
	PYTHONPATH=tests/support tools/with-venv reference python tests/benchmarks/speech.py $(SPEECH)

bench-vision: build
	PYTHONPATH=tests/support:tests/e2e/fixtures tools/with-venv reference python tests/benchmarks/vision.py $(VISION)

bench-adapters: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support:tests/benchmarks/field tools/with-venv test python tests/benchmarks/adapters.py $(ADAPTERS)

bench-learn: build
	@tools/install-packages python3-venv
	PYTHONPATH=tests/support:tests/benchmarks/field tools/with-venv test python tests/benchmarks/learn.py $(LEARN)

bench-embeddings: build
	PYTHONPATH=tests/support tools/with-venv reference python tests/benchmarks/embeddings.py $(JOBS)

lint:
	@tools/stage "lint packages" tools/install-packages $(TEST_PACKAGES) clang-format-19 \
		clang-tidy-22
	$(call configure,lint)
	tools/stage lint tools/with-venv lint python tools/lint.py --jobs $(JOBS) $(FILES)

fuzz:
	@tools/install-packages $(BUILD_PACKAGES) $(SANITIZER_PACKAGES) python3-venv
	$(call compile,fuzz)
	tools/with-venv test tools/fuzz $(FUZZ_SECONDS) $(FUZZERS)

package: build
	@tools/install-packages $(DEB_PACKAGES)
	cpack --config build/CPackConfig.cmake

# It builds without these too, and the console then shows answers as plain text.
dist:
	-@tools/install-packages libjs-marked libjs-highlight.js libjs-katex
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tools/with-venv portable tools/dist

test-dist: dist build
	@tools/install-packages debootstrap debian-archive-keyring git iproute2 procps python3-venv
	$(pytest) --capture=no tests/dist

release:
	@tools/release '$(VERSION)'

clean:
	rm -rf build
