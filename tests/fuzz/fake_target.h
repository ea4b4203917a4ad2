// A process made from an input: one thread, and a small program that is loaded as one piece.
#pragma once

#include "harness.h"
#include "process/state.h"

enum { PROGRAM_AT = 0x400000, DATA_AT = 0x500000, STACK_AT = 0x600000 };
enum { DATA_WORDS = 16, STACK_WORDS = 64 };

// The input starts with this, and the program follows. seeds.py writes both. Values are short, so
// that a blind change gives a useful one: see fake_value().
struct fake_header {
	uint8_t cpu, flags, rule, word_size;
	uint16_t pc, lock, lock_value, unknown_registers;
	uint16_t registers[MAX_REGISTERS];
	uint16_t data[DATA_WORDS], stack[STACK_WORDS]; // each repeats to fill its mapping
};

enum {
	FAKE_BLOCKED = 1,
	FAKE_HAS_FILE = 2, // so it has symbols
	FAKE_LAST_RESORT = 4,
	FAKE_IS_OWNER = 8,
	FAKE_ZERO_FLAG = 16,
	FAKE_IN_CALL = 32,
};

struct fake {
	struct target target;
	struct process_state process;
	struct task *task;
	struct fake_header header;
	const uint8_t *program;
	size_t program_size;
	struct memory_file file; // the program, whatever path is asked for
};

// False if the input is too short. It must outlive the fake.
bool fake_init(struct fake *fake, const uint8_t *data, size_t size);
void fake_deinit(struct fake *fake);
void fake_unwind(struct fake *fake);

// The top two bits choose a number, or an address in the program, the data or the stack.
uint64_t fake_value(uint16_t value);
