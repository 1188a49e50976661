MODULE_big = pg_cbo
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
EXTENSION = pg_cbo
DATA = $(wildcard pg_cbo--*.sql)
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
PG_CPPFLAGS = -I$(srcdir)/src
PG_CFLAGS = -Wno-declaration-after-statement

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
