# Tests and linters. docs/testing.md says what each covers.

TOOLS := .deps/python/bin
REPORTS := build/reports
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-pass-failed
SOURCES = $(shell find examples include mk python src tests -name '*.[ch]pp')

# $(call stage,name,command): runs it and prints its time.
stage = @start=$$(date +%s); echo '== $1'; $2 && echo "== $1: $$(($$(date +%s) - start)) s"
pytest = $(TOOLS)/python -m pytest --junitxml=$(REPORTS)/$1.xml
# Waiting threads must sleep, or each test would spin against the others.
side_by_side = OMP_WAIT_POLICY=passive $(call pytest,$1) -n $$(nproc) --dist loadgroup
gpu_tests = $(call side_by_side,gpu) tests/gpu tests/gpusim --ignore tests/gpusim/tests/vendor

.PHONY: test test-quick test-full test-gpu test-other-builds test-builds fuzz lint format
test-builds: setup
	$(if $(BUILD),$(error the tests choose their own builds; leave BUILD out))
	$(call stage,builds,$(MAKE) $(SUBMAKE_JOBS) FULL=$(FULL) test-build/default $(if $(FULL),test-build/sanitize test-build/gcc))

other_build = $(MAKE) BUILD=$1 omp-cpu $(if $(FULL),build/$1/unit-tests,SMOKE=1)
test-build/default:
	+@$(MAKE) testable
	+@$(MAKE) python PROGRAM=main-omp-cpu
test-build/gcc:
	+@$(call other_build,gcc) CXX=g++
test-build/sanitize:
	+@$(call other_build,sanitize) MPICXX=none CXXFLAGS='-O1 $(SANITIZE)'

test: test-builds
	$(call stage,unit tests,build/default/unit-tests --gtest_brief=1 --gtest_output=xml:$(REPORTS)/unit.xml)
	$(call stage,program tests,$(call side_by_side,programs) $(if $(FULL),--full,-m 'not other_build') tests/builds tests/python tests/cluster tests/scripts tests/cli)
	$(call stage,GPU tests,$(gpu_tests) $(if $(FULL),,-m 'not slow'))

test-quick: setup
	$(call stage,build,$(MAKE) $(SUBMAKE_JOBS) omp-cpu build/default/unit-tests)
	$(call stage,unit tests,build/default/unit-tests --gtest_brief=1)
	$(call stage,program tests,$(call side_by_side,quick) tests/cli -x -m 'not slow')

test-gpu: setup
	$(call stage,GPU build,$(MAKE) $(SUBMAKE_JOBS) testable)
	$(call stage,GPU tests,$(gpu_tests))

# The tests read what the default build's probes found, so `config` runs those.
test-other-builds: setup
	$(call stage,other builds,$(MAKE) $(SUBMAKE_JOBS) config test-build/sanitize test-build/gcc)
	$(call stage,their tests,$(call side_by_side,other) tests/builds tests/cluster -m other_build)

test-full: FULL := yes
test-full: test
	$(call stage,unit tests with g++,build/gcc/unit-tests --gtest_brief=1)
	$(call stage,unit tests with sanitizers,build/sanitize/unit-tests --gtest_brief=1)
	$(call stage,program tests with g++,$(call side_by_side,gcc) tests/cli --program build/gcc/main-omp-cpu)
	$(call stage,program tests with sanitizers,$(call side_by_side,sanitize) tests/cli --program build/sanitize/main-omp-cpu)
	$(call stage,long runs,$(call pytest,long) tests/long)
	$(call stage,agreement with PyTorch,scripts/compare_pytorch.py --only agreement)
	$(call stage,imports from PyTorch,scripts/compare_pytorch.py --only imports)
	$(call stage,PyTorch modules from Python,.deps/pytorch/bin/python -m pip install -q pytest && .deps/pytorch/bin/python -m pytest tests/pytorch)
	@$(MAKE) fuzz FUZZ_SECONDS=30
	@$(MAKE) lint

FUZZ_SECONDS := 600
READERS := idx cifar npy tfrecord table picture safetensors checkpoint model onnx lbann
READER_TESTS := $(wildcard $(patsubst %,tests/cli/*/test_%.py,idx arrays records tables pictures inference model_files onnx_import onnx_operators lbann limits))

# The corpora grow from run to run. A finding is left in build/fuzz/, and `fuzz-readers --reader=NAME FILE` repeats it.
fuzz: setup
	$(call stage,build for fuzzing,$(MAKE) $(SUBMAKE_JOBS) omp-cpu build/default/fuzz-readers)
	@mkdir -p build/fuzz
	$(call stage,seeds,$(call pytest,seeds) $(READER_TESTS) --basetemp=build/fuzz/tests && \
	  $(TOOLS)/python tests/fuzz/seeds.py build/fuzz/tests build/fuzz)
	@$(MAKE) $(SUBMAKE_JOBS) -k $(addprefix fuzz/,$(READERS))
fuzz/%:
	@OMP_NUM_THREADS=1 build/default/fuzz-readers --reader=$* build/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -max_len=65536 \
	  -timeout=20 -rss_limit_mb=4096 -artifact_prefix=build/fuzz/$*- 2> build/fuzz/$*.log || { tail -n 40 build/fuzz/$*.log; false; }
	@echo "$*: $$(tail -n 1 build/fuzz/$*.log)"

lint: setup
	$(call stage,clang-format,clang-format-19 --dry-run --Werror $(SOURCES))
	$(call stage,shellcheck,shellcheck -x .ci/run mk/*.sh tests/long/*.sh scripts/*.sh tests/gpusim/gpusim)
	$(call stage,ruff,$(TOOLS)/ruff check -q && $(TOOLS)/ruff format -q --check)
	$(call stage,mypy,$(TOOLS)/mypy)
	$(call stage,each file alone,$(MAKE) $(SUBMAKE_JOBS) -k tidy-alone)
	$(call stage,clang-tidy,$(MAKE) $(SUBMAKE_JOBS) -k tidy)

format: setup
	clang-format-19 -i $(SOURCES)
	$(TOOLS)/ruff format -q
