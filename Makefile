# `make help` lists the targets and variables. mk/ holds the probes and the rules.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
MAKEFLAGS += --no-print-directory

define HELP
make run            set up, build, and train on real images
make experiment     the paper's run: ./main $$(ARGS), by default $(ARGS)
make                ./main, with OpenMP offload to GPUs
make cudnn          ./main-cudnn: main with the cuDNN back end, which is its default
make omp-cpu        ./main-omp-cpu, for the host only
make kernels        only the GPU kernels, to try a compiler quickly
make host-offload   ./main-host-offload, with offload to LLVM's four x86-64 devices
make bundle         build/default/bundle.tar.xz, for a GPU node that has no Clang
make install        pragmanet, the library and its headers, under $$(DESTDIR)$$(PREFIX); `make uninstall` removes them
make python         the Python package of PROGRAM, under build/; `pip install .` calls this
make wheel          a manylinux wheel for the CPU, in build/wheel/
make dist           a tarball of the sources, as committed
make setup          install everything that the builds and the tests need
make config         what was found, and what will be used
make test           set up, and run the tests that this machine can; test-full adds the long forms
make test-quick     the host's build and its tests, for use between edits
make gpusim         the simulator on which the GPU tests run without a card
make fuzz           libFuzzer on each reader of files, for FUZZ_SECONDS each
make lint           the linters and the type checker; `make format` applies the formatters
make clean          remove what was built

BUILD=name          build under build/name/, to compare compilers and flags
PREFIX=/usr/local   where to install
PROGRAM=main        which build to install: main, main-omp-cpu, main-cudnn or main-host-offload
VARIANTS=file.cpp   kernels of your own (default: those in src/backend/variants/)
GPU_ARCH=sm_80      the cards to build for, with commas between (default: the one found, else sm_80,sm_90)
OFFLOAD_FLAGS=...   replaces Clang's flags for NVIDIA, for another compiler or GPU
TUNED_GPU=0         leaves out the GPU tiles, as the build does itself where they do not compile
CXX, CPPFLAGS, CXXFLAGS, LDFLAGS, MPICXX, CUDA_HOME, CUDNN_ROOT, NCCL_ROOT and PKG_CONFIG_PATH are honoured.
endef

ARGS ?= 60000 10000 8 100 1
OUT := build/$(or $(BUILD),default)
BIN := $(if $(BUILD),$(OUT)/)
PROGRAM := main
VERSION := $(shell sed -n 's/.*kVersion = "\(.*\)";/\1/p' include/pragmanet/version.hpp)
# Its number changes only if a program that was linked with an earlier library would break.
SONAME := libpragmanet.so.1

# Targets that install first must probe afterwards, so they build in a second make.
SUBMAKE_JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
GOALS := $(or $(MAKECMDGOALS),all) $(if $(filter install python,$(MAKECMDGOALS)),$(PROGRAM))
WITHOUT_PROBES := run setup test test-quick test-full test-gpu test-other-builds test-build/% fuzz fuzz/% lint format clean help uninstall dist wheel

# The probes choose a compiler unless the user has.
CHOSEN_CXX := $(if $(filter default,$(origin CXX)),,$(CXX))
quoted = '$(subst ','\'',$1)'
SETTINGS := CXX=$(call quoted,$(CHOSEN_CXX)) $(foreach name,CPPFLAGS CXXFLAGS LDFLAGS PKG_CONFIG_PATH \
  GPU_ARCH CUDA_HOME CUDNN_ROOT NCCL_ROOT MPICXX OFFLOAD_FLAGS TUNED_GPU WERROR,$(name)=$(call quoted,$($(name))))

ifeq ($(filter main main-omp-cpu main-cudnn main-host-offload,$(PROGRAM)),)
$(error PROGRAM must be main, main-omp-cpu, main-cudnn or main-host-offload, not '$(PROGRAM)')
endif
ifneq ($(filter-out $(WITHOUT_PROBES),$(GOALS)),)
include mk/build.mk mk/python.mk
endif
include mk/install.mk mk/test.mk

.PHONY: all cudnn omp-cpu host-offload run experiment setup clean help
all: $(BIN)main
cudnn: $(BIN)main-cudnn
omp-cpu: $(BIN)main-omp-cpu
host-offload: $(BIN)main-host-offload

RUN_PROGRAM = $(BIN)$(if $(wildcard $(BIN)main),main,main-omp-cpu)
run:
	@$(SETTINGS) scripts/setup.sh run
	@$(MAKE) $(SUBMAKE_JOBS) $(RUN_PROGRAM)
	./$(RUN_PROGRAM) train pmam23

experiment: all
	./$(BIN)main $(ARGS)

setup:
	@$(SETTINGS) scripts/setup.sh all

clean:
	rm -rf $(if $(BUILD),$(OUT),build main main-cudnn gpu-probes main-omp-cpu main-host-offload)

help:
	$(info $(HELP))
	@:
