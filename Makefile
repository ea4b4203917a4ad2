BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3
PYTEST_FLAGS ?= -n auto --maxprocesses 4
BENCH_FLAGS ?=
MATRIX_FLAGS ?=
SOAK_FLAGS ?=
CORPUS_FLAGS ?=
RIG_FLAGS ?=

WARNINGS = -Wall -Wextra -Wconversion -Wshadow
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread -Isrc -I. \
	$(addprefix -isystem ,$(wildcard $(UNPACKED)/include $(UNPACKED)/include/*-linux-gnu*))
# The shared libarchive loads libxml2, ICU and libstdc++, which would slow the start of every dump.
ARCHIVE = $(if $(wildcard /usr/lib/*/libarchive.a),-l:libarchive.a -llz4,-larchive)
# Loading Capstone's tables for other CPUs takes 3 MiB. Giving their names values leaves them out.
OTHER_CPUS = AArch64 ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x XCore
X86_ALONE = $(foreach cpu,$(OTHER_CPUS),-Wl,--defsym=$(cpu)_global_init=0,--defsym=$(cpu)_option=0)
CAPSTONE = $(if $(wildcard /usr/lib/*/libcapstone.a),$(X86_ALONE) -l:libcapstone.a,-lcapstone)
LIBS = $(ARCHIVE) -lunwind-ptrace -lunwind-generic -ldw -lelf $(CAPSTONE) -liberty -ljansson \
	-lunistring -lseccomp -lncursesw -ltinfo -lz -llzma -ldeflate -lzstd -lm
LIB_DIRS = $(addprefix -L,$(wildcard $(UNPACKED)/lib/*-linux-gnu*))
# Where packaging/install puts a library that conflicts with an installed package.
UNPACKED = build/deps/usr
SANITIZE = -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

SOURCES = $(sort $(shell find src ui arch -name '*.c'))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o)
MAIN = $(BUILD)/obj/src/cli/main.o
UNIT_TESTS = $(patsubst tests/%.c,$(BUILD)/%,$(sort $(wildcard tests/unit/test_*.c)))
# Any other C file in tests/unit is support code, linked into every unit test.
UNIT_SUPPORT = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/unit/*.c))
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(LIB_DIRS) $(LIBS)

# Options for a make that starts after packages are installed: every CPU, unless -j was given.
AGAIN = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all deps demo test test-matrix unit e2e sanitize lint bench soak corpus rig clean
all: $(BUILD)/lockwatch

$(BUILD)/libraries-found: packaging/check-libraries
	@$< $(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(LDFLAGS) $(LIB_DIRS) $(LIBS)
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# The assembler embeds these, which -MMD does not see.
$(BUILD)/obj/src/report/html.o: $(wildcard src/report/html/*)

# Everything but main(), so that unit tests link only what they use.
$(BUILD)/liblockwatch.a: $(filter-out $(MAIN),$(OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/lockwatch: $(MAIN) $(BUILD)/liblockwatch.a
	$(LINK) -o $@

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o \
		$(UNIT_SUPPORT:%.c=$(BUILD)/obj/%.o) $(BUILD)/liblockwatch.a
	@mkdir -p $(@D)
	$(LINK) -lcmocka -o $@

$(BUILD)/bank: tests/demo/bank.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -O2 -g -pthread $(WARNINGS) $< -o $@

deps:
	@packaging/install build

demo: deps
	@echo "Building $(BUILD)/lockwatch"
	@$(MAKE) $(AGAIN) -s all $(BUILD)/bank
	@tests/demo/run $(BUILD)/lockwatch $(BUILD)/bank

test:
	@packaging/install build test
	@$(MAKE) $(AGAIN) all unit
	@$(MAKE) $(AGAIN) e2e

unit: $(UNIT_TESTS)
	@$(MAKE) $(AGAIN) -k -Otarget $(^:%=run/%)

run/%: %
	$<

e2e: $(BUILD)/lockwatch
	LOCKWATCH=$(abspath $<) $(PYTHON) -m pytest $(PYTEST_FLAGS) tests/e2e

# Other versions of glibc, oneTBB and Python. tests/harness/conda.py says how to add one.
test-matrix:
	@command -v micromamba >/dev/null || { echo "make test-matrix needs micromamba to get" \
		"other versions of glibc and Python: install it and put it on PATH." \
		"make test does not need it." >&2; exit 1; }
	@packaging/install build test
	@$(MAKE) $(AGAIN) all
	LOCKWATCH=$(abspath $(BUILD)/lockwatch) \
		$(PYTHON) -m pytest $(PYTEST_FLAGS) $(MATRIX_FLAGS) tests/e2e/matrix

# A sanitizer's usual exit status, 1, would pass for one of lockwatch's own.
sanitize:
	ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 \
		$(MAKE) $(AGAIN) test BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)' \
		PYTEST_FLAGS='$(PYTEST_FLAGS) --one-case-in=7 -m "not unsanitized"'

lint:
	@packaging/install build lint
	@$(MAKE) $(AGAIN) -k -Otarget -f Makefile -f .ci/lint.mk linters

bench:
	@packaging/install build bench
	@$(MAKE) $(AGAIN) -s all
	LOCKWATCH=$(abspath $(BUILD)/lockwatch) PYTHONPATH=tests \
		$(PYTHON) tests/bench/bench.py $(BENCH_FLAGS)

soak:
	@packaging/install build test
	@$(MAKE) $(AGAIN) -s all
	LOCKWATCH=$(abspath $(BUILD)/lockwatch) PYTHONPATH=tests:tests/bench:tests/corpus \
		$(PYTHON) tests/soak/soak.py $(SOAK_FLAGS)

corpus:
	@packaging/install build test
	@$(MAKE) $(AGAIN) -s all
	LOCKWATCH=$(abspath $(BUILD)/lockwatch) PYTHONPATH=tests \
		$(PYTHON) tests/corpus/score.py $(CORPUS_FLAGS)

rig:
	@packaging/install build test rig
	@$(MAKE) $(AGAIN) -s all
	LOCKWATCH=$(abspath $(BUILD)/lockwatch) PYTHONPATH=tests $(PYTHON) tests/rig/trials.py $(RIG_FLAGS)

include packaging/ship.mk
-include tests/vm/aarch64.mk tests/fuzz/fuzz.mk # a build needs nothing from tests/

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d)
