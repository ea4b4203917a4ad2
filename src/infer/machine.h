// A thread's registers and memory as they would be if it ran on, with gaps where we cannot know.
// Nothing here touches the target: writes go to an overlay.
#pragma once

#include "process/state.h"

// What a value, known or not, was computed from.
enum origin {
	FROM_SHARED = 1,    // memory that another thread may change
	FROM_LOCK = 2,	    // the word of the lock in question
	FROM_DOUBT = 4,	    // something that has a value already, which we have lost
	FROM_MISSING = 8,   // a register that only a stop would give us
	FROM_COUNTING = 16, // adding to the word, or subtracting from it
};

struct value {
	uint64_t bits;
	uint8_t known; // how many of the low bytes
	uint8_t origin;
};

static inline struct value value_of(uint64_t bits)
{
	return (struct value){bits, 8, 0};
}

static inline struct value value_unknown(unsigned origin)
{
	return (struct value){0, 0, (uint8_t)origin};
}

// What an allocation will return: no lock that exists now, and nothing that can be read.
enum { NEW_OBJECTS = 0x3a000000, NEW_OBJECTS_SIZE = 1 << 24 };

static inline struct value value_new_object(uint64_t site)
{
	return value_of(NEW_OBJECTS + site % (NEW_OBJECTS_SIZE >> 12) * 4096);
}

static inline bool value_is(struct value value, uint64_t bits)
{
	return value.known == 8 && value.bits == bits;
}

static inline uint64_t low_bytes(uint64_t bits, unsigned size)
{
	return size >= 8 ? bits : bits & ((1ULL << 8 * size) - 1);
}

struct cell {
	uint64_t address;
	struct value value;
	uint8_t size;
};

enum { MAX_CELLS = 96, MAX_PHASES = 4 };

// What an exclusive store would do. Being interrupted makes it fail.
enum reservation { STORE_FAILS, STORE_WRITES, STORE_IS_DONE };

struct machine {
	struct world *world;
	uint64_t pc;
	struct value registers[MAX_REGISTERS];
	struct flags flags;
	bool flags_known;
	uint8_t flags_origin;
	uint8_t phase; // the question's own state; machines in different phases never merge
	uint8_t reservation;
	bool in_tail_call; // so a return address lies before any arguments on the stack
	bool overflowed;   // a cell was dropped, so the real stack can no longer be trusted
	// Counters that tell a loop worth unrolling from one that is not.
	uint32_t guesses, releases_seen;
	uint64_t last_lock;
	size_t cell_count;
	struct cell cells[MAX_CELLS];
};

enum { LINE_SIZE = 256, LINE_COUNT = 32 };

// The real memory beneath the overlay.
struct world {
	const struct task *task;
	struct code *code;
	const struct arch *arch;
	uint64_t stack_start, stack_end; // the part in use, red zone included
	size_t frame;			 // the real one in which the machine last resumed
	uint64_t thread_pointer;
	bool has_thread_pointer; // or has found none
	uint64_t parked_on;	 // a futex whose protocol we do not know, or 0

	// The lock's word, which keeps one value in each phase whatever is written to it.
	uint64_t word;
	unsigned word_size;
	uint64_t word_value[MAX_PHASES];
	unsigned long word_loads;

	struct line {
		uint64_t address;
		uint8_t bytes[LINE_SIZE];
	} lines[LINE_COUNT];
};

// A write to memory that an instruction makes or, for a compare-exchange, tries to make.
struct write {
	const struct insn *insn;
	struct value address, before, after; // for a compare-exchange, before is what it expects
	unsigned size;
};

// What one instruction did, besides changing the machine.
struct effect {
	bool writes, reads;
	struct write write;
	struct value read_address;
	unsigned read_size;
	struct value compared[2];
};

void world_init(struct world *world, const struct task *task);
// Gives the lock's word that value in every phase.
void world_pin_word(struct world *world, uint64_t address, unsigned size, uint64_t value);
bool world_is_stack(const struct world *world, uint64_t address);
bool world_hits_word(const struct world *world, struct value address, unsigned size);
// Whether it uses any variable but the word and the thread's locals.
bool touches_other_data(const struct world *world, const struct effect *effect);

void machine_copy(struct machine *to, const struct machine *from);
// Keeps in into only what holds for both. False if that changes nothing.
bool machine_merge(struct machine *into, const struct machine *other);

struct value machine_load(const struct machine *machine, uint64_t address, unsigned size);
void machine_store(struct machine *machine, uint64_t address, unsigned size, struct value value);
void machine_drop_dead_stack(struct machine *machine);

// operands.c

struct value value_narrow(struct value value, unsigned size); // zero-extends the low bytes
struct value machine_address(const struct machine *machine, const struct operand *operand);
struct value machine_register(const struct machine *machine, const struct operand *operand);
struct value machine_operand(const struct machine *machine, const struct operand *operand);
// Of the call that the machine is about to make.
struct value machine_argument(const struct machine *machine, int index);
// Makes that call, or that tail call, to function.
void machine_enter(struct machine *machine, uint64_t function, bool is_tail);
// For a machine at the first instruction of a function.
void machine_set_argument(struct machine *machine, int index, struct value value);
// The aftermath of a call that we do not follow.
void machine_skip_call(struct machine *machine);

// execute.c

// Runs an instruction that does not transfer control.
struct effect machine_execute(struct machine *machine, const struct insn *insn);
// Whether a branch is taken.
struct value machine_branches(const struct machine *machine, const struct insn *branch);
// Whether it is a branch that the lock's word decides.
bool machine_tests_word(const struct machine *machine, const struct insn *insn);
