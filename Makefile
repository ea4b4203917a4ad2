BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS = -Wall -Wextra -Wconversion -Wshadow
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -pthread -Isrc -I.
LIBS = -lunwind-ptrace -lunwind-generic -ldw -lelf -lcapstone -liberty -ljansson \
	-lncursesw -ltinfo -lz -llzma -lm

SOURCES = $(sort $(shell find src ui arch -name '*.c'))
OBJECTS = $(SOURCES:%.c=$(BUILD)/obj/%.o)
MAIN = $(BUILD)/obj/src/cli/main.o

.PHONY: all clean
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

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
