// What the tables of the two x86 modes share.
#pragma once

#include "arch/arch.h"

static inline struct flags x86_flags(uint64_t eflags)
{
	return (struct flags){.carry = eflags & 1,
			      .zero = eflags >> 6 & 1,
			      .sign = eflags >> 7 & 1,
			      .overflow = eflags >> 11 & 1};
}

// The last number that the code moves into eax, or -1.
long x86_number_in_code(const uint8_t *bytes, size_t size);
// call_around for a mode that enters the kernel with this two-byte instruction.
bool x86_call_around(const struct arch *arch, const char *instruction, const uint8_t *bytes,
		     const struct registers *registers, struct syscall_state *ret);

// For a thread in either mode. Both fail on another host.
bool x86_read_stopped(pid_t tid, struct stopped_state *ret);
bool x86_set_call_result(pid_t tid, int64_t result);
