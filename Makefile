# all, install, installcheck, clean and uninstall are those of PGXS.
# demo, test, bench and lint find or fetch a server themselves: see docs/contributing.md.

source_dir := $(dir $(firstword $(MAKEFILE_LIST)))
find_files = $(sort $(patsubst $(source_dir)%,%,$(wildcard $(addprefix $(source_dir),$(1)))))

MODULE_big = pg_cbo
UPKEEP = src/pg_cbo_upkeep
all_objects := $(patsubst %.c,%.o,$(call find_files,src/*.c src/*/*.c))
OBJS := $(filter-out $(UPKEEP).o,$(all_objects))
EXTENSION = pg_cbo
DATA := $(call find_files,pg_cbo--*.sql)
REGRESS := $(basename $(notdir $(call find_files,sql/*.sql)))
ISOLATION := $(basename $(notdir $(call find_files,test/isolation/specs/*.spec)))
ISOLATION_OPTS = --inputdir=$(srcdir)/test/isolation
PG_CPPFLAGS = -I$(srcdir)/src
PG_CFLAGS = -Wno-declaration-after-statement -MMD -MP
EXTRA_CLEAN = $(all_objects:.o=.d) $(UPKEEP).o $(UPKEEP)$(DLSUFFIX) build

PG_CONFIG ?= pg_config
PYTHON ?= python3
DEVELOPER_GOALS = demo test bench lint dist deb

ifneq ($(filter-out $(DEVELOPER_GOALS),$(or $(MAKECMDGOALS),all)),)

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PostgreSQL's server headers are missing: install them, or set PG_CONFIG)
endif

# No LLVM bitcode: the JIT has nothing to gain from a planner, and making it would double the build
# and need the very clang and llvm-lto that built the server.
override with_llvm = no

# The extension itself needs no Python. PGXS sets PYTHON to that of the server's build.
zipapp_python := $(PYTHON)
ifeq ($(shell $(PYTHON) -c 'import sys, zipapp; print(sys.version_info >= (3, 9))' 2>/dev/null),True)
SCRIPTS_built = pg_cbo_compare
else
$(info pg_cbo_compare is left out: it needs Python 3.9 or later)
endif

include $(PGXS)

# The second library, which PGXS links by its rule for a single object.
all: $(UPKEEP).o $(UPKEEP)$(DLSUFFIX)
install: install-upkeep
uninstall: uninstall-upkeep
.PHONY: install-upkeep uninstall-upkeep
install-upkeep: all installdirs
	$(INSTALL_SHLIB) $(UPKEEP)$(DLSUFFIX) '$(DESTDIR)$(pkglibdir)/'
uninstall-upkeep:
	rm -f '$(DESTDIR)$(pkglibdir)/$(notdir $(UPKEEP))$(DLSUFFIX)'

pg_cbo_compare: $(wildcard $(source_dir)compare/*.py)
	rm -rf build/zipapp && $(MKDIR_P) build/zipapp/compare && cp $^ build/zipapp/compare
	printf '%s\n' 'import pathlib, sys, compare.command' \
	    'sys.exit(compare.command.main(pathlib.Path("$(libdir)")))' >build/zipapp/__main__.py
	$(zipapp_python) -m zipapp build/zipapp --python '/usr/bin/env python3' --output $@

# A packaged server names the compiler that built it, which need not be on this machine.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
# Such a server may also have been built against a C library that still had xlocale.h.
override CPPFLAGS += -idirafter build/include
$(all_objects): | build/include/xlocale.h
build/include/xlocale.h:
	$(MKDIR_P) $(@D) && echo '#include <locale.h>' >$@
endif

# For builds outside the source tree. Unlike VPATH, these never pick up its object files.
vpath %.c $(source_dir)
vpath %.control $(source_dir)
object_dirs := $(sort $(dir $(OBJS)))
$(shell mkdir -p $(object_dirs))

-include $(all_objects:.o=.d)
$(OBJS:.o=.bc): %.bc: %.o

endif

.PHONY: $(DEVELOPER_GOALS)

demo:
	@$(PYTHON) -m test.demo $(ARGS)

test:
	@$(PYTHON) -m test.harness $(ARGS) all

bench:
	@$(PYTHON) -m bench $(ARGS)

lint:
	@$(PYTHON) -m test.harness $(ARGS) lint

release = pg_cbo-$(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pg_cbo.control)

# The archive for PGXN, of what is committed, less what .gitattributes leaves out.
dist:
	mkdir -p build/dist
	git archive --format=zip --prefix=$(release)/ --output=build/dist/$(release).zip HEAD

deb:
	@PG_CONFIG='$(PG_CONFIG)' bash packaging/build-deb.sh
