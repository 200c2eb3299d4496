# The Python package as a wheel holds it: the sources, with the installed program and library in native/.

PACKAGE := $(OUT)/python/$(PROGRAM)/pragmanet
BINDING := $(OUT)/install/$(PROGRAM)/libpragmanet_python.so

$(OUT)/host/python/binding.o: FILE_FLAGS = -O1
$(BINDING): $(OUT)/host/python/binding.o $(STAGE)/$(SONAME)
	$(call say,link $@) $(COMPILER) -shared $^ $(LDFLAGS) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN' -o $@

.PHONY: python
python: $(BINDING) $(STAGED) $(STAGED_LIBRARIES)
	@rm -rf $(PACKAGE) && mkdir -p $(addprefix $(PACKAGE)/native/,bin lib/pragmanet)
	@cp python/pragmanet/*.py python/pragmanet/py.typed $(PACKAGE)
	@cp $(STAGE)/pragmanet $(PACKAGE)/native/bin
	@cp $(BINDING) $(STAGE)/$(SONAME) $(PACKAGE)/native/lib
	$(if $(strip $(STAGED_LIBRARIES)),@cp $(STAGED_LIBRARIES) $(PACKAGE)/native/lib/pragmanet)
	@echo 'the package is $(PACKAGE)'
