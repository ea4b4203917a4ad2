// Everything that depends on the CPU, as one constant table.
//
// To add a CPU: fill a struct arch in a new folder, translate its instructions to struct insn,
// give it a column in syscalls.c, and list it in cpus.c. Registers go by their DWARF numbers.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/insn.h"
#include "arch/syscalls.h"

enum { MAX_REGISTERS = 32, MAX_SAVED_REGISTERS = 11, MAX_ARGUMENTS = 6 };

struct registers {
	uint64_t pc;
	uint64_t value[MAX_REGISTERS];
	uint32_t known; // a bit for each value
	// Known only after a stop.
	bool has_flags;
	struct flags flags; // carry means a borrow after a subtraction, on every CPU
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

// A system call that a thread is in. Where one call stands for several, as socketcall and ipc do,
// id and args are those of the call that it stands for. The newer futex waits stand for the old.
// Arguments are zero-extended.
struct syscall_state {
	long number; // -1 when it is in none
	enum syscall_id id;
	uint64_t args[MAX_ARGUMENTS];
	uint8_t detail;	  // enum syscall_detail
	bool narrow_time; // its timespec has 32-bit fields
	uint64_t args_at; // where the arguments are in memory, until target_settle_call reads them
};

// What the kernel has a call return when a stop interrupts it, and it is going to be restarted.
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

struct stopped_state {
	struct registers registers;
	struct syscall_state call;
	int64_t call_result;
	int stop_signal; // that had stopped its process before we came, or 0
};

enum { CALL_REACH = 4 };

// Code that returns from a signal handler, and the frame that the kernel made for it.
struct signal_return {
	uint8_t code[12], size;
	uint16_t context; // from the stack pointer to the saved registers
};

struct arch {
	const char *name;
	uint16_t elf_machine;
	unsigned pointer_size;
	unsigned red_zone; // bytes below the stack pointer that a function may use

	int stack_pointer, frame_pointer, return_value, program_counter;
	// Where a call leaves its return address; NO_REGISTER if it pushes it.
	int link_register;
	// The bits of a code address. Pointer authentication signs return addresses in the others.
	uint64_t code_address_mask;
	// The thread pointer points past libc's record of the thread rather than at its start.
	bool thread_record_precedes;
	uint16_t tid_offsets[3]; // of the thread's id in that record: glibc, musl 1.2, musl 1.1
	bool suits_libunwind;	 // when it is also our own CPU
	int register_count;
	int saved_count; // registers that a call preserves, besides the stack pointer
	int saved[MAX_SAVED_REGISTERS];
	// With arguments_on_stack, only local functions take any in registers, and at most three.
	bool arguments_on_stack;
	int arguments[MAX_ARGUMENTS];
	int syscall_arguments[MAX_ARGUMENTS];
	int syscall_number;	   // the register that selects the call
	uint32_t syscall_clobbers; // a bit for each register

	enum syscall_numbering syscalls;
	// Turns a call that stands for others into the one that it stands for. May be NULL.
	void (*unwrap_call)(struct syscall_state *call);
	// The number that the code ending at a syscall instruction loads, or -1.
	long (*number_in_code)(const uint8_t *bytes, size_t size);
	// The call that a thread is about to make, or that has just failed with EINTR; that one is
	// CALL_RESTART. bytes is the code for CALL_REACH on either side of its pc.
	bool (*call_around)(const uint8_t *bytes, const struct registers *registers,
			    struct syscall_state *ret);
	// Where the kernel forgets the call before a stop, finds it from the same bytes. Or NULL.
	void (*recall_call)(const uint8_t *bytes, struct stopped_state *state);
	struct signal_return signal_returns[3]; // ending in an empty one
	// Which of the saved words is each register.
	uint8_t signal_frame_slot[MAX_REGISTERS], signal_frame_pc;

	// From the registers in a core's NT_PRSTATUS note. False if there are too few bytes.
	bool (*read_dumped)(const void *bytes, size_t size, struct stopped_state *ret);
	// The later note that holds the thread pointer, or 0, and where in it.
	uint32_t thread_pointer_note, thread_pointer_in_note;

	// The registers to ask of a perf event, and how to read them: one value for each bit.
	uint64_t perf_registers;
	struct registers (*read_sampled)(const uint64_t *values);

	// These act on a thread in a ptrace stop.
	bool (*read_stopped)(pid_t tid, struct stopped_state *ret);
	// A CPU has one of these two: the second if its kernel settles restarts earlier.
	bool (*set_call_result)(pid_t tid, int64_t result);
	bool (*rewind_call)(pid_t tid, uint64_t first_argument);

	uint8_t call_lengths[8]; // likeliest first, ending in 0
	// Gives INSN_UNKNOWN for bytes that it cannot decode. On x86, for one thread at a time.
	struct insn (*decode)(const uint8_t *bytes, size_t size, uint64_t address);
};

extern const struct arch arch_x86_64, arch_i386, arch_aarch64;

// A call from its number, which is negative for none, and its argument registers.
struct syscall_state arch_call(const struct arch *arch, long number,
			       const struct registers *registers);
// The call that the code ending at a syscall instruction loads, or CALL_OTHER.
enum syscall_id arch_call_in_code(const struct arch *arch, const uint8_t *bytes, size_t size);
// Whether a stop can end the call with a short count, which no restart repairs.
bool call_moves_data_in_pieces(const struct syscall_state *call);
