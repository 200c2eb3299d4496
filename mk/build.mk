# Host objects are compiled once and shared by all programs. Only the files with device kernels get offload
# flags, and for each kind of device they form libraries, since every link of device code is slow.

# $(call probe,host): runs a probe and includes the variables that it prints.
probe = $(shell mkdir -p $(OUT) && $(SETTINGS) mk/probe_$1.sh > $(OUT)/$1.$$$$ && mv $(OUT)/$1.$$$$ $(OUT)/$1.mk)$(eval include $(OUT)/$1.mk)
wants = $(filter $1 $(addprefix $(BIN),$1) config testable,$(GOALS))

$(call probe,host)
ifneq ($(and $(PROBLEM),$(filter-out config,$(GOALS))),)
$(error $(PROBLEM))
endif
ifneq ($(call wants,all main kernels experiment cudnn main-cudnn gpu-probes bundle),)
$(call probe,gpu)
endif
ifneq ($(call wants,cudnn main-cudnn gpu-probes bundle gpusim tidy%),)
$(call probe,cudnn)
endif
ifneq ($(call wants,all main experiment cudnn main-cudnn gpusim tidy%),)
$(call probe,nccl)
endif
ifneq ($(call wants,host-offload main-host-offload),)
$(call probe,x86)
endif

LOOPS_SOURCES := $(filter-out %/backend.cpp,$(wildcard src/backend/loops/*.cpp))
TILE_SOURCES := $(wildcard src/backend/tuned/gpu/kernels/*.cpp src/backend/tuned/gpu/kernels/tiles/*.cpp)
PRECISIONS := _fp32 _tf32 _bf16
TILE_PLAN_SOURCES := $(filter-out %/absent.cpp,$(wildcard src/backend/tuned/gpu/*.cpp src/backend/tuned/gpu/tuner/*.cpp))
CUDNN_SOURCES := $(filter-out %/absent.cpp,$(wildcard src/backend/cudnn/*.cpp src/backend/cudnn/*/*.cpp))
CODEC_SOURCES := $(wildcard src/data/images/codec/*.cpp)
MPI_SOURCE := src/cluster/mpi/mpi.cpp
NCCL_SOURCE := src/cluster/nccl/nccl.cpp
CATCHER_SOURCE := src/device/nvidia/regions_llvm.cpp
CPU_TILES := src/backend/tuned/cpu/tiles
API_SOURCES := $(wildcard src/api/*.cpp)
VARIANTS ?= $(wildcard src/backend/variants/*.cpp)
# A folder whose library wasn't found gives only its absent.cpp.
WITHOUT_LIBRARY := $(if $(NVTX_FLAGS),,src/device/nvtx) $(if $(WITH_TABLES),,src/data/formats/table) $(if $(WITH_TFRECORD),,src/data/formats/tfrecord) \
  $(if $(WITH_ONNX),,src/io/onnx) $(if $(WITH_PROTOBUF),,src/io/lbann) $(if $(WITH_ZIP),,src/data/formats/zip) $(if $(WITH_UNICODE),,src/data/unicode)
ALL_SOURCES := $(filter-out $(if $(IS_X86),,$(CPU_TILES)/x86/%) $(if $(IS_ARM),,$(CPU_TILES)/arm/%) \
  $(addsuffix /%,$(WITHOUT_LIBRARY)),$(sort $(shell find src -name '*.cpp')))
SHARED_SOURCES := $(filter-out $(LOOPS_SOURCES) $(TILE_SOURCES) $(TILE_PLAN_SOURCES) $(CUDNN_SOURCES) $(CODEC_SOURCES) \
  $(API_SOURCES) $(MPI_SOURCE) $(NCCL_SOURCE) $(CATCHER_SOURCE) %/absent.cpp src/device/runtime_%.cpp src/backend/variants/%,$(ALL_SOURCES)) $(addsuffix /absent.cpp,$(WITHOUT_LIBRARY))

objects = $(patsubst %.cpp,$(OUT)/$1/%.o,$2)

# Most of a file's time goes on its headers. So a folder, with those inside it, is compiled as one file that includes
# the others. Under this name, Clang's analyser looks into them. `make lint` compiles each alone too.
WHOLE := UnifiedSource.cpp
WHOLE_FOLDERS := $(addprefix src/,api check cli cluster core data device io nn ops report run train \
  backend/cudnn backend/tuned/cpu backend/tuned/gpu) tests/unit
# These stay apart: the program's entry, plug-ins, what has flags of its own, and what changes with every commit or model.
APART := src/cli/main.cpp src/io/built_in_models.cpp src/report/build.cpp %/absent.cpp $(CODEC_SOURCES) $(MPI_SOURCE) $(NCCL_SOURCE) \
  $(CATCHER_SOURCE) src/device/runtime_%.cpp src/device/nvtx/% $(CPU_TILES)/% $(TILE_SOURCES)
parts_of = $(filter-out $(APART),$(filter $1/%,$(ALL_SOURCES) $(wildcard tests/unit/*.cpp tests/gpusim/*/*.cpp)))
# $(call joined,sources,folders)
joined = $(sort $(filter $(APART),$1) $(filter-out $(addsuffix /%,$2),$1) \
  $(foreach folder,$2,$(if $(filter $(call parts_of,$(folder)),$1),$(folder)/$(WHOLE))))
host_objects = $(call objects,host,$(call joined,$1,$(WHOLE_FOLDERS)))
SHARED_OBJECTS := $(call host_objects,$(SHARED_SOURCES))
WITHOUT_CLI := $(filter-out $(OUT)/host/src/cli/%,$(SHARED_OBJECTS))
LIBRARY_OBJECTS := $(call host_objects,$(API_SOURCES)) $(WITHOUT_CLI)
NO_TILES := $(call objects,host,src/backend/tuned/gpu/absent.cpp)
NO_CUDNN := $(call objects,host,src/backend/cudnn/absent.cpp)
NO_CATCHER := $(call objects,host,src/device/nvidia/absent.cpp)
NO_OFFLOAD := $(call objects,host,$(LOOPS_SOURCES) src/device/runtime_host.cpp $(VARIANTS)) $(NO_TILES) $(NO_CATCHER) $(OUT)/variants.stamp
PLUG_INS := $(if $(OPENCV_LIBS),$(OUT)/libpragmanet_images.so) $(if $(MPI_LIBS),$(OUT)/libpragmanet_mpi.so)
GPU_PLUG_INS := $(PLUG_INS) $(if $(NCCL_LIBS),$(OUT)/libpragmanet_nccl.so)
# A program would still find one that an earlier make built.
$(shell rm -f $(if $(MPI_LIBS),,$(OUT)/libpragmanet_mpi.so) $(if $(NCCL_PROBLEM),$(OUT)/libpragmanet_nccl.so))

WARNINGS := -Wall -Wextra -Wno-missing-field-initializers $(if $(WERROR),-Werror)
OPTIMISE := -std=c++20 -O3 -fopenmp
BASE_FLAGS := $(OPTIMISE) $(WARNINGS) -Iinclude -Isrc -I$(OUT) $(LIBRARY_FLAGS) $(CPPFLAGS)
# The library takes the programs' objects. Without the second flag, g++ would inline less in them.
SHAREABLE := -fPIC -fno-semantic-interposition
HOST_FLAGS = $(BASE_FLAGS) $(SHAREABLE) $(NO_OFFLOAD_FLAG) $(FILE_FLAGS) $(CXXFLAGS) $(LAST_FLAGS)
# Not the newer RUNPATH, which LD_LIBRARY_PATH could override with another OpenMP runtime.
LINK_FLAGS := -fopenmp $(CXXFLAGS) $(RUNTIME_LINK_FLAGS) -Wl,--disable-new-dtags $(LDFLAGS)
FIND_OWN_LIBRARIES := -Wl,-rpath,'$$ORIGIN$(if $(BUILD),,/$(OUT))',-rpath,$(call quoted,$(CURDIR)/$(OUT))

# It serves the host's objects. Those with device code it doesn't understand.
CACHE ?= $(shell command -v ccache)
say = $(if $(V),,@echo '  $1';)

# A stamp changes when its text does, so that other flags rebuild what they touch.
.PHONY: always
$(OUT)/%.stamp: always
	@printf %s $(call quoted,$(STAMP)) | cmp -s - $@ || printf %s $(call quoted,$(STAMP)) > $@
$(OUT)/host.stamp: STAMP = $(COMPILER_VERSION) $(COMPILER) $(BASE_FLAGS) $(SHAREABLE) $(LINK_FLAGS) $(LIBRARIES) $(OPENCV_FLAGS) $(NVTX_FLAGS) $(SMOKE)
$(OUT)/variants.stamp: STAMP = $(VARIANTS)

$(OUT)/host/%.o: %.cpp $(OUT)/host.stamp
	@mkdir -p $(@D)
	$(call say,compile $<) $(CACHE) $(COMPILER) $(HOST_FLAGS) -MMD -MP -c $< -o $@

.PRECIOUS: $(OUT)/host/%/$(WHOLE)
$(OUT)/host/%/$(WHOLE): always
	@mkdir -p $(@D) && printf '#include "%s"\n' $(call parts_of,$*) > $@.new && { cmp -s $@.new $@ || cp $@.new $@; }
$(OUT)/host/%/$(WHOLE:.cpp=.o): $(OUT)/host/%/$(WHOLE) $(OUT)/host.stamp
	$(call say,compile $*/) $(CACHE) $(COMPILER) -iquote . $(HOST_FLAGS) -MMD -MP -c $< -o $@

# Or a square root, and a choice between two products, would keep a loop out of vectors.
$(OUT)/host/src/backend/tuned/cpu/%.o: FILE_FLAGS = -fno-math-errno -fno-trapping-math
$(OUT)/host/$(CPU_TILES)/%.o: FILE_FLAGS = -ffp-contract=fast $(INSTRUCTIONS_$(basename $(@F)))
INSTRUCTIONS_avx2 := -mavx2 -mfma
INSTRUCTIONS_avx512 := -mavx512f -mfma
INSTRUCTIONS_bf16 := -mavx512f -mavx512bw -mavx512bf16 -mfma
INSTRUCTIONS_sve256 := -march=armv8.2-a+sve -msve-vector-bits=256
INSTRUCTIONS_emulated := -Wno-psabi
$(foreach kind,host fuzz,$(call objects,$(kind),$(CODEC_SOURCES))): FILE_FLAGS = $(OPENCV_FLAGS)
$(call objects,host,src/device/nvtx/nvtx.cpp): FILE_FLAGS = $(NVTX_FLAGS)
# Nothing in these folders is hot, and their libraries' templates are slow to optimise.
$(addprefix $(OUT)/host/src/,api/%.o cli/%.o io/%.o report/%.o run/%.o): FILE_FLAGS = -O1
# A build that only has to pass `check` and a smoke test. In the unrolled tiles, UBSan's tests of every pointer take
# minutes to compile, and AddressSanitizer still watches each access.
ifdef SMOKE
$(patsubst %,$(OUT)/host/src/%/$(WHOLE:.cpp=.o),api cli cluster core data io nn ops report run train): LAST_FLAGS = -O0
$(OUT)/host/$(CPU_TILES)/%.o: LAST_FLAGS = -fno-sanitize=alignment,null,object-size,pointer-overflow
endif

$(OUT)/host/src/io/built_in_models.o: $(OUT)/built_in_models.inc
$(OUT)/built_in_models.inc: $(wildcard models/*.yaml) models
	@for file in models/*.yaml; do \
	  printf '{"%s", R"yaml(%s\n)yaml"},\n' "$$(basename "$$file" .yaml)" "$$(cat "$$file")"; \
	done > $@

# What every result records of the build.
COMMIT = $(or $(if $(wildcard .git),$(shell git describe --always --dirty 2>/dev/null),$(file <COMMIT)),unknown)
constant = const char* const $1 = R"text($(strip $2))text";
$(OUT)/build.stamp: STAMP = $(call constant,kCommit,$(COMMIT)) $(call constant,kCompiler,$(COMPILER_VERSION)) \
  $(call constant,kFlags,$(OPTIMISE) $(CPPFLAGS) $(CXXFLAGS) $(LDFLAGS))
$(OUT)/host/src/report/build.o: $(OUT)/build.inc
$(OUT)/build.inc: $(OUT)/build.stamp
	@cp $< $@

$(OUT)/libpragmanet_images.so: $(call objects,host,$(CODEC_SOURCES))
	$(call say,link $@) $(COMPILER) -shared $^ $(LINK_FLAGS) $(OPENCV_LIBS) -lz -o $@

# $(call link_rules,mpi,MPI): the plug-in for a library that joins ranks.
define link_rules
$(OUT)/$1.stamp: STAMP = $$($2_FLAGS) $$($2_LIBS)
$(call objects,host,$($2_SOURCE)): FILE_FLAGS = $$($2_FLAGS)
$(call objects,host,$($2_SOURCE)): $(OUT)/$1.stamp
$(OUT)/libpragmanet_$1.so: $(call objects,host,$($2_SOURCE))
	$$(call say,link $$@) $$(COMPILER) -shared $$^ $$(LINK_FLAGS) $$($2_LIBS) $$(FMT_LIBS) -o $$@
endef
$(eval $(call link_rules,mpi,MPI))
$(eval $(call link_rules,nccl,NCCL))

# $(call offload_rules,gpu,GPU): the kernel library for one kind of device, from what its probe found.
define offload_rules
$(OUT)/$1.stamp: STAMP = $$($2_FLAGS) $$($2_LINK_FLAGS) $$($2_CATCH_FLAGS) $$($2_TILE_FLAGS) $$($2_TARGETS) $$($2_TOOLKIT_VERSION) $$($2_NO_TILES)
$(OUT)/$1.stamp: | $1-usable

.PHONY: $1-usable
$1-usable:
	$$(if $$($2_PROBLEM),$$(error $$($2_PROBLEM)))

$(OUT)/$1/%.o: %.cpp $(OUT)/host.stamp $(OUT)/$1.stamp
	@mkdir -p $$(@D)
	$$(call say,compile $$< for $$($2_TARGETS)) $$(COMPILER) $$(BASE_FLAGS) $$($2_FLAGS) $$($2_TILE_FLAGS) $$(CXXFLAGS) -fPIC \
	  -DPRAGMANET_OFFLOAD_TARGETS='"$$($2_TARGETS)"' \
	  -DPRAGMANET_OFFLOAD_FLAGS=$$(call quoted,R"text($$(filter-out --cuda-path=% -W%,$$($2_FLAGS)))text") -MMD -MP -c $$< -o $$@

# A link's time grows with the square of its kernels, so each precision's tiles, and the variants, have a library.
$2_LIBRARIES := $(patsubst %,$(OUT)/libpragmanet_$1%.so,_loops $(if $($2_NO_TILES),,_tiles $(PRECISIONS)) $(if $(VARIANTS),_variants))
$(OUT)/libpragmanet_$1_loops.so: $(call objects,$1,$(LOOPS_SOURCES) src/device/runtime_offload.cpp) \
  $(if $($2_CATCH_FLAGS),$(call objects,host,$(CATCHER_SOURCE)),$(NO_CATCHER))
$(OUT)/libpragmanet_$1_tiles.so: $(call objects,$1,$(filter-out $(foreach name,$(PRECISIONS),%$(name).cpp),$(TILE_SOURCES)))
$(PRECISIONS:%=$(OUT)/libpragmanet_$1%.so): $(OUT)/libpragmanet_$1_%.so: $(OUT)/$1/src/backend/tuned/gpu/kernels/tiles/tiles_%.o
$(OUT)/libpragmanet_$1_variants.so: $(call objects,$1,$(VARIANTS)) $(OUT)/variants.stamp
$$($2_LIBRARIES):
	$$(call say,link $$@) $$(COMPILER) -shared -O3 $$(filter %.o,$$^) $$($2_FLAGS) $$($2_LINK_FLAGS) $$($2_CATCH_FLAGS) $$($2_PLUG_IN_FLAGS) $$(LINK_FLAGS) \
	  -Wl,-soname,$$(@F) -o $$@
	$$(if $$($2_NO_TILES),@echo $$(call quoted,TUNED_GPU=0: $$($2_NO_TILES); devices will run loops))

$2_OFFLOAD := $$($2_LIBRARIES) $(OUT)/variants.stamp $(if $($2_NO_TILES),$(NO_TILES),$(call host_objects,$(TILE_PLAN_SOURCES)))
endef
$(eval $(call offload_rules,gpu,GPU))
$(eval $(call offload_rules,x86,X86))

# Nothing refers to the variants' library, which announces itself.
link_program = $(call say,link $@) $(COMPILER) -Wl,--push-state,--no-as-needed $(filter %.o %.so,$^) -Wl,--pop-state \
  $(NO_OFFLOAD_FLAG) $(LINK_FLAGS) $(FIND_OWN_LIBRARIES) $(LIBRARIES) -o $@

# What sets each program apart.
CUDNN_OBJECTS := $(call host_objects,$(CUDNN_SOURCES))
PARTS_main-omp-cpu := $(NO_OFFLOAD) $(NO_CUDNN)
PARTS_main-host-offload := $(X86_OFFLOAD) $(NO_CUDNN)
PARTS_main := $(OUT)/gpu.stamp $(if $(GPU_FALLBACK),$(NO_OFFLOAD),$(GPU_OFFLOAD)) $(NO_CUDNN)
PARTS_main-cudnn := $(CUDNN_OBJECTS) $(GPU_OFFLOAD)

$(BIN)main-omp-cpu: $(PARTS_main-omp-cpu) $(SHARED_OBJECTS) | $(PLUG_INS)
	$(link_program)

$(BIN)main-host-offload: $(PARTS_main-host-offload) $(SHARED_OBJECTS) | $(PLUG_INS)
	$(link_program)

$(BIN)main: $(PARTS_main) $(SHARED_OBJECTS) | $(GPU_PLUG_INS)
	$(link_program)
	$(if $(GPU_FALLBACK),@echo $(call quoted,$@ was built for the host only: $(GPU_FALLBACK)))

$(OUT)/cudnn.stamp: STAMP = $(CUDNN_FLAGS) $(CUDNN_LIBS)
$(OUT)/cudnn.stamp: | cudnn-usable
.PHONY: cudnn-usable
cudnn-usable:
	$(if $(CUDNN_PROBLEM)$(GPU_FALLBACK),$(error $(or $(CUDNN_PROBLEM),$(GPU_FALLBACK))))

PROBES_OBJECT := $(call objects,host,tests/gpu/probes.cpp)
$(CUDNN_OBJECTS) $(PROBES_OBJECT): FILE_FLAGS = $(CUDNN_FLAGS)
$(CUDNN_OBJECTS) $(PROBES_OBJECT): $(OUT)/cudnn.stamp

BUNDLE := $(OUT)/bundle
$(BIN)main-cudnn $(BUNDLE)/main-cudnn: $(PARTS_main-cudnn) $(SHARED_OBJECTS) | $(GPU_PLUG_INS)
$(BIN)gpu-probes $(BUNDLE)/gpu-probes: $(PROBES_OBJECT) $(PARTS_main-cudnn) $(WITHOUT_CLI)
$(BIN)main-cudnn $(BIN)gpu-probes:
	$(link_program) $(CUDNN_LIBS)

# What `make install` copies. The program and the library look for their own libraries beside themselves, so they
# need no link for another PREFIX.
STAGE := $(OUT)/install/$(PROGRAM)
STAGED := $(STAGE)/pragmanet $(STAGE)/$(SONAME)
STAGED_LIBRARIES := $(filter %.so,$(PARTS_$(PROGRAM))) $(if $(filter main main-cudnn,$(PROGRAM)),$(GPU_PLUG_INS),$(PLUG_INS))
$(STAGE)/pragmanet: $(PARTS_$(PROGRAM)) $(SHARED_OBJECTS)
$(STAGE)/pragmanet: private FIND_OWN_LIBRARIES := -Wl,-rpath,'$$ORIGIN/../lib/pragmanet'
$(STAGE)/$(SONAME): $(PARTS_$(PROGRAM)) $(LIBRARY_OBJECTS) mk/exports.map
$(STAGE)/$(SONAME): private FIND_OWN_LIBRARIES := -Wl,-rpath,'$$ORIGIN/pragmanet'
$(STAGE)/$(SONAME): private LINK_FLAGS += -shared -Wl,-soname,$(SONAME),--version-script=mk/exports.map
$(STAGED):
	@mkdir -p $(@D)
	$(link_program) $(if $(filter main-cudnn,$(PROGRAM)),$(CUDNN_LIBS))

# A bundle's programs look in their own lib/ first, and leave NVIDIA's libraries for the node to find.
# libomp counts devices by asking the next library that can, so it must come before libomptarget.
comma := ,
BUNDLED := $(BUNDLE)/main $(if $(CUDNN_PROBLEM),,$(BUNDLE)/main-cudnn $(BUNDLE)/gpu-probes)
$(BUNDLE)/main: $(GPU_OFFLOAD) $(NO_CUDNN) $(SHARED_OBJECTS)
$(BUNDLE)/main-cudnn $(BUNDLE)/gpu-probes: private LIBRARIES += $(filter-out -Wl$(comma)-rpath%,$(CUDNN_LIBS))
$(BUNDLED): private LINK_FLAGS := -Wl,-rpath,'$$ORIGIN/lib' $(LINK_FLAGS) -lomp -lomptarget
$(BUNDLED): private FIND_OWN_LIBRARIES :=
$(BUNDLED):
	$(if $(GPU_FALLBACK),$(error $(GPU_FALLBACK)))
	@mkdir -p $(@D)
	$(link_program)

.PHONY: kernels
kernels: $(GPU_LIBRARIES)

.PHONY: bundle
bundle: $(BUNDLED)
	$(if $(CUDNN_PROBLEM),@echo $(call quoted,the bundle has no main-cudnn: $(CUDNN_PROBLEM)))
	@$(SETTINGS) mk/bundle.sh $(BUNDLE) $(filter %.so,$(GPU_OFFLOAD))

TEST_OBJECTS := $(call host_objects,$(wildcard tests/unit/*.cpp))
$(TEST_OBJECTS): FILE_FLAGS = -O1 -Wno-psabi
$(OUT)/unit-tests: private LIBRARIES += $(GTEST_LIBS)
$(OUT)/unit-tests: $(TEST_OBJECTS) $(PARTS_main-omp-cpu) $(LIBRARY_OBJECTS)
	$(link_program)

$(OUT)/balance: $(call objects,host,tests/balance/balance.cpp) $(PARTS_main-omp-cpu) $(WITHOUT_CLI)
	$(link_program)

# Only the readers are instrumented for libFuzzer. They come first, so that theirs are the inline functions used.
FUZZED_OBJECTS := $(filter $(addprefix $(OUT)/host/src/,core/% data/% io/% nn/% ops/%),$(filter-out %/built_in_models.o,$(SHARED_OBJECTS)))
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
$(OUT)/fuzz/%/$(WHOLE:.cpp=.o): $(OUT)/host/%/$(WHOLE) $(OUT)/host.stamp
	@mkdir -p $(@D)
	$(call say,compile $*/ for fuzzing) $(COMPILER) -iquote . $(HOST_FLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@
$(OUT)/fuzz/%.o: %.cpp $(OUT)/host.stamp
	@mkdir -p $(@D)
	$(call say,compile $< for fuzzing) $(COMPILER) $(HOST_FLAGS) $(FUZZ_FLAGS) -MMD -MP -c $< -o $@
$(OUT)/fuzz-readers: private LINK_FLAGS += $(FUZZ_FLAGS)
$(OUT)/fuzz-readers: private LIBRARIES += $(OPENCV_LIBS)
$(OUT)/fuzz-readers: $(FUZZED_OBJECTS:$(OUT)/host/%=$(OUT)/fuzz/%) $(call objects,fuzz,tests/fuzz/readers.cpp $(CODEC_SOURCES)) \
  $(filter-out $(FUZZED_OBJECTS),$(WITHOUT_CLI)) $(PARTS_main-omp-cpu) | $(PLUG_INS)
	$(link_program)

include mk/gpusim.mk

TIDY_SOURCES := $(filter-out $(if $(CUDNN_PROBLEM),$(CUDNN_SOURCES) tests/gpu/%) $(if $(MPI_LIBS),,$(MPI_SOURCE)) \
  $(if $(NCCL_LIBS),,$(NCCL_SOURCE)),$(ALL_SOURCES) $(wildcard examples/*.cpp python/*.cpp tests/*/*.cpp)) $(if $(IS_X86),$(SIMULATOR_SOURCES) $(STAND_IN_SOURCES))
run_tidy = @clang-tidy-19 --quiet --config-file=.clang-tidy $< -- -iquote . -Itests/gpusim $(BASE_FLAGS) $(OPENCV_FLAGS) $(CUDNN_FLAGS) \
  $(NVTX_FLAGS) $(MPI_FLAGS) $(NCCL_FLAGS) $(if $(IS_X86),-mavx512f -mavx512bw -mavx512bf16 -mf16c) -fno-caret-diagnostics \
  -DPRAGMANET_OFFLOAD_TARGETS='""' -DPRAGMANET_OFFLOAD_FLAGS='""' -DPRAGMANET_LAUNCH_BOUNDS=1 -DPRAGMANET_TEAM_KIB=48
.PHONY: tidy tidy-alone
tidy: $(addprefix tidy/,$(call joined,$(TIDY_SOURCES),$(WHOLE_FOLDERS) tests/gpusim/driver tests/gpusim/ptx))
tidy/%/$(WHOLE): $(OUT)/host/%/$(WHOLE)
	$(run_tidy)
tidy/%: % $(OUT)/built_in_models.inc $(OUT)/build.inc
	$(run_tidy)

# A file that leans on another's private names, or on its includes, builds only while the two are joined.
tidy-alone: $(patsubst %.cpp,$(OUT)/alone/%.ok,$(filter $(TIDY_SOURCES),$(foreach folder,$(WHOLE_FOLDERS),$(call parts_of,$(folder)))))
$(OUT)/alone/%.ok: %.cpp $(OUT)/host.stamp
	@mkdir -p $(@D) && $(COMPILER) $(HOST_FLAGS) $(CUDNN_FLAGS) -Wno-psabi -fsyntax-only -MMD -MP -MT $@ -MF $(@:.ok=.d) $< && touch $@

# Every program that this toolchain can build, and the unit tests. The GPU's links are the longest, so they start first.
.PHONY: testable
testable: $(if $(GPU_PROBLEM),,all) omp-cpu $(OUT)/unit-tests $(if $(X86_PROBLEM),,host-offload) $(if $(and $(IS_X86),$(GPU_FLAGS)),gpusim) \
  $(if $(GPU_PROBLEM)$(GPU_FALLBACK)$(CUDNN_PROBLEM),,cudnn $(BIN)gpu-probes)

.PHONY: config
config:
	@printf '%-16s%s\n' \
	  'compiler:' $(call quoted,$(COMPILER): $(COMPILER_VERSION)) \
	  'libraries:' $(call quoted,$(or $(PROBLEM),CLI11 and nlohmann-json; $(LIBRARIES))) \
	  'OpenCV:' $(call quoted,$(or $(OPENCV_LIBS),off: it or a picture library was not found; pictures cannot be read (make setup installs it))) \
	  '.npz files:' $(call quoted,$(if $(WITH_ZIP),on,off: minizip was not found (make setup installs it))) \
	  'accents:' $(call quoted,$(if $(WITH_UNICODE),on,off: without utf8proc names match byte by byte (make setup installs it))) \
	  'tables:' $(call quoted,$(if $(WITH_TABLES),on,off: libcsv was not found (make setup installs it))) \
	  'TFRecord:' $(call quoted,$(if $(WITH_TFRECORD),on,off: it needs ISA-L and protobuf (make setup installs them))) \
	  'ONNX:' $(call quoted,$(if $(WITH_ONNX),on,off: it needs protobuf and libonnx-dev (make setup installs them))) \
	  'LBANN files:' $(call quoted,$(if $(WITH_PROTOBUF),on,off: protobuf was not found (make setup installs it))) \
	  'NVTX:' $(call quoted,$(or $(NVTX_FLAGS),off: nvtx3/nvToolsExt.h was not found; set CUDA_HOME to name layers in nsys and ncu)) \
	  'MPI:' $(call quoted,$(or $(MPI_LIBS),off: $(MPI_PROBLEM))) \
	  'NCCL:' $(call quoted,$(or $(NCCL_LIBS),off: $(NCCL_PROBLEM))) \
	  'GoogleTest:' $(call quoted,$(or $(GTEST_LIBS),off: not found (make test installs it))) \
	  'GPU offload:' $(call quoted,$(if $(GPU_PROBLEM)$(GPU_FALLBACK),off: $(GPU_PROBLEM)$(GPU_FALLBACK),$(GPU_FLAGS))) \
	  'CUDA toolkit:' $(call quoted,$(or $(GPU_TOOLKIT_VERSION),none)$(GPU_REJECTED)) \
	  'GPU tiles:' $(call quoted,$(if $(GPU_FLAGS),$(if $(GPU_NO_TILES),off: $(GPU_NO_TILES),on),off: no GPU offload)) \
	  'GPU launches:' $(call quoted,$(if $(GPU_CATCH_FLAGS),queued,standard: queues need Clang 15 or later and an NVIDIA card)) \
	  'cuDNN:' $(call quoted,$(if $(CUDNN_PROBLEM),off: $(CUDNN_PROBLEM),$(CUDNN_LIBS))) \
	  'x86-64 offload:' $(call quoted,$(if $(X86_PROBLEM),off: $(X86_PROBLEM),$(X86_FLAGS)))

-include $(shell find $(OUT) -name '*.d')
