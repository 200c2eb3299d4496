# Installing, and the tarball. No installed file names PREFIX, so the whole can be moved.

PREFIX ?= /usr/local
# Not every shell expands the tilde in PREFIX=~/here.
DESTINATION := $(call quoted,$(DESTDIR)$(if $(filter ~/%,$(PREFIX)),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX)))
OWN_FOLDERS := include/pragmanet lib/pragmanet lib/cmake/pragmanet share/doc/pragmanet
HEADERS := $(wildcard include/pragmanet/*.hpp)
CMAKE_FILES := $(addprefix lib/cmake/pragmanet/,pragmanet-config.cmake pragmanet-config-version.cmake)
PACKAGE_FILES := lib/pkgconfig/pragmanet.pc $(CMAKE_FILES)
INSTALLED_LIBRARIES := lib/pragmanet/libpragmanet_*.so
INSTALLED := bin/pragmanet lib/$(SONAME) lib/libpragmanet.so $(INSTALLED_LIBRARIES) $(HEADERS) $(PACKAGE_FILES) \
  share/doc/pragmanet/LICENSE

.PHONY: install uninstall dist
# The plug-ins of an earlier install go, or this one would find them.
install: $(STAGED) $(STAGED_LIBRARIES)
	@umask 022 && mkdir -p $(addprefix $(DESTINATION)/,bin lib/pkgconfig $(OWN_FOLDERS))
	@rm -f $(DESTINATION)/$(INSTALLED_LIBRARIES)
	@install $(STAGE)/pragmanet $(DESTINATION)/bin
	@install $(STAGE)/$(SONAME) $(DESTINATION)/lib
	@ln -sf $(SONAME) $(DESTINATION)/lib/libpragmanet.so
	$(if $(strip $(STAGED_LIBRARIES)),@install $(STAGED_LIBRARIES) $(DESTINATION)/lib/pragmanet)
	@install -m 644 $(HEADERS) $(DESTINATION)/include/pragmanet
	@install -m 644 LICENSE $(DESTINATION)/share/doc/pragmanet
	@umask 022 && for file in $(PACKAGE_FILES); do \
	  sed 's/@VERSION@/$(VERSION)/; s/@SONAME@/$(SONAME)/' "mk/package/$${file##*/}" > $(DESTINATION)/$$file || exit; \
	done
	@echo 'installed $(PROGRAM) as pragmanet, and its library, in' $(DESTINATION)
	$(if $(and $(filter main,$(PROGRAM)),$(GPU_FALLBACK)),@echo $(call quoted,they were built for the host only: $(GPU_FALLBACK)))

uninstall:
	@rm -fv $(addprefix $(DESTINATION)/,$(INSTALLED))
	@for folder in $(addprefix $(DESTINATION)/,$(OWN_FOLDERS)); do \
	  test ! -d "$$folder" || rmdir --ignore-fail-on-non-empty "$$folder" || exit; \
	done

# With the file COMMIT, a build from the tarball can still say in its results where it came from.
DIST := pragmanet-$(VERSION)
dist:
	$(if $(wildcard .git),,$(error make dist packs what git holds, and this is no clone))
	@mkdir -p build && git describe --always > build/COMMIT
	@git archive --prefix=$(DIST)/ --add-file=build/COMMIT --output=build/$(DIST).tar.gz HEAD
	@git diff --quiet HEAD || echo 'changes that are not committed were left out'
	@echo build/$(DIST).tar.gz

.PHONY: wheel
wheel:
	@mk/wheel.sh build/wheel
