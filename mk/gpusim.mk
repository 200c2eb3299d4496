# The GPU simulator, which all builds share. tests/gpusim/README.md describes it.

SIMULATOR := build/gpusim
SIMULATOR_SOURCES := $(wildcard tests/gpusim/driver/*.cpp tests/gpusim/ptx/*.cpp)
STAND_IN_SOURCES := $(if $(CUDNN_PROBLEM)$(NCCL_PROBLEM),,$(wildcard tests/gpusim/vendor/*.cpp tests/gpusim/vendor/*/*.cpp))
# Simulated arithmetic must round exactly as written, hence no contraction.
SIMULATOR_FLAGS = -std=c++20 -O2 -fPIC $(WARNINGS) -Itests/gpusim -ffp-contract=off -fno-math-errno -fno-trapping-math \
  -fno-strict-aliasing -fwrapv $(if $(shell grep -m1 -w avx2 /proc/cpuinfo),-mavx2 -mfma -mf16c -mbmi -mpopcnt)
simulator_objects = $(patsubst tests/gpusim/%.cpp,$(SIMULATOR)/%.o,$1)

.PHONY: gpusim
gpusim: $(SIMULATOR)/libcuda.so $(if $(STAND_IN_SOURCES),$(SIMULATOR)/libgpusim_vendor.so)

$(SIMULATOR)/%.o: tests/gpusim/%.cpp
	@mkdir -p $(@D)
	$(call say,compile $<) $(CACHE) g++ $(SIMULATOR_FLAGS) $(FILE_FLAGS) -MMD -MP -c $< -o $@
$(call simulator_objects,$(SIMULATOR_SOURCES)): FILE_FLAGS = -fvisibility=hidden
$(call simulator_objects,$(STAND_IN_SOURCES)): FILE_FLAGS = $(CUDNN_FLAGS) $(NCCL_FLAGS)

$(SIMULATOR)/libcuda.so: $(call simulator_objects,$(SIMULATOR_SOURCES))
	$(call say,link $@) g++ -shared -pthread -Wl,-soname,libcuda.so.1,-z,nodelete $^ -o $@ && ln -sf libcuda.so $@.1

$(SIMULATOR)/libgpusim_vendor.so: $(call simulator_objects,$(STAND_IN_SOURCES)) $(SIMULATOR)/libcuda.so
	$(call say,link $@) g++ -shared $^ -Wl,-rpath,'$$ORIGIN',--no-undefined -ldl -o $@

-include $(wildcard $(SIMULATOR)/*/*.d $(SIMULATOR)/*/*/*.d)
