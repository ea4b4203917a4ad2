// Everything that depends on the CPU, as one constant table.
//
// To add a CPU: fill a struct arch in a new folder, translate its instructions to struct insn,
// and list it in arch.c. Registers go by their DWARF numbers throughout.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/insn.h"
#include "arch/syscalls.h"

enum { MAX_REGISTERS = 16, MAX_SAVED_REGISTERS = 6, MAX_ARGUMENTS = 6 };

struct registers {
	uint64_t pc;
	uint64_t value[MAX_REGISTERS];
	uint32_t known; // a bit for each value
	// Known only after a stop.
	bool has_flags;
	struct flags flags;
	uint64_t thread_pointer;
};

static inline bool register_known(const struct registers *registers, int number)
{
	return registers->known >> number & 1;
}

static inline void register_set(struct registers *registers, int number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= 1U << number;
}

// A system call that a thread is in.
struct syscall_state {
	long number; // -1 when it is in none
	enum syscall_id id;
	uint64_t args[MAX_ARGUMENTS];
};

struct stopped_state {
	struct registers registers;
	struct syscall_state call;
	int64_t call_result;
};

enum { CALL_REACH = 4 };

struct arch {
	const char *name;
	uint16_t elf_machine;
	unsigned pointer_size;
	unsigned red_zone; // bytes below the stack pointer that a function may use

	int stack_pointer, frame_pointer, return_value, program_counter;
	int register_count;
	int saved_count; // registers that a call preserves, besides the stack pointer
	int saved[MAX_SAVED_REGISTERS];
	int arguments[MAX_ARGUMENTS];
	int syscall_arguments[MAX_ARGUMENTS];
	int syscall_number;	   // the register that selects the call
	uint32_t syscall_clobbers; // a bit for each register

	enum syscall_id (*syscall_id)(long number);
	// The call that the code ending at a syscall instruction loads, or CALL_OTHER.
	enum syscall_id (*syscall_in_code)(const uint8_t *bytes, size_t size);
	// Whether a stop can end the call with a short count, which no restart mends.
	bool (*moves_data_in_pieces)(const struct syscall_state *call);
	// The call that a thread is about to make, or that has just failed with EINTR; that one is
	// CALL_RESTART. bytes is the code for CALL_REACH on either side of its pc.
	bool (*call_around)(const uint8_t *bytes, const struct registers *registers,
			    struct syscall_state *ret);
	bool (*is_signal_return)(const uint8_t *bytes, size_t size);
	// Where a signal frame keeps each register, from its stack pointer.
	uint16_t signal_frame_slot[MAX_REGISTERS], signal_frame_pc;

	// From the registers in a core's NT_PRSTATUS note. False if there are too few bytes.
	bool (*read_dumped)(const void *bytes, size_t size, struct stopped_state *ret);

	// These two act on a thread in a ptrace stop.
	bool (*read_stopped)(pid_t tid, struct stopped_state *ret);
	bool (*set_call_result)(pid_t tid, int64_t result);

	uint8_t call_lengths[8]; // likeliest first, ending in 0
	struct decoder *(*decoder_create)(void);
	void (*decoder_destroy)(struct decoder *decoder);
	// Gives INSN_UNKNOWN for bytes that it cannot decode.
	void (*decode)(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		       struct insn *ret);
};

extern const struct arch arch_x86_64;

const struct arch *arch_for_elf(unsigned machine, bool is_64_bit); // NULL when unsupported
