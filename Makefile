BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3
PYTEST_FLAGS ?= -n auto --maxprocesses 4

WARNINGS = -Wall -Wextra -Wconversion -Wshadow
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread -Isrc -I.
LIBS = -lunwind-ptrace -lunwind-generic -ldw -lelf -lcapstone -liberty -ljansson \
	-lncursesw -ltinfo -lz -llzma -ldeflate -lzstd -lm

SOURCES = $(sort $(shell find src ui arch -name '*.c'))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o)
MAIN = $(BUILD)/obj/src/cli/main.o
UNIT_TESTS = $(patsubst tests/%.c,$(BUILD)/%,$(sort $(wildcard tests/unit/test_*.c)))
# Any other C file in tests/unit is support code, linked into every unit test.
UNIT_SUPPORT = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/unit/*.c))

.PHONY: all unit e2e clean
all: $(BUILD)/lockwatch

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# Everything but main(), so that unit tests link only what they use.
$(BUILD)/liblockwatch.a: $(filter-out $(MAIN),$(OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/lockwatch: $(MAIN) $(BUILD)/liblockwatch.a
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o \
		$(UNIT_SUPPORT:%.c=$(BUILD)/obj/%.o) $(BUILD)/liblockwatch.a
	@mkdir -p $(@D)
	$(CC) -pthread $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -lcmocka -o $@

unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do echo "$$test"; $$test || failed=1; done; exit $$failed

e2e: $(BUILD)/lockwatch
	LOCKWATCH=$(abspath $<) $(PYTHON) -m pytest $(PYTEST_FLAGS) tests/e2e

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d)
