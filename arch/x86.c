#include "arch/x86.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

long x86_number_in_code(const uint8_t *bytes, size_t size)
{
	enum { MOV_EAX = 0xb8, LENGTH = 5 };
	for (size_t end = size; end >= LENGTH; end--) {
		uint32_t number;
		memcpy(&number, bytes + end - sizeof(number), sizeof(number));
		if (bytes[end - LENGTH] == MOV_EAX && number < 1024)
			return number;
	}
	return -1;
}

bool x86_call_around(const struct arch *arch, const char *instruction, const uint8_t *bytes,
		     const struct registers *registers, struct syscall_state *ret)
{
	enum { LENGTH = 2 };
	int32_t accumulator = (int32_t)registers->value[arch->syscall_number];
	// Without SA_RESTART the call has failed and its number is lost, as after a restart.
	bool failed = accumulator == -EINTR &&
		      memcmp(bytes + CALL_REACH - LENGTH, instruction, LENGTH) == 0;
	if (!failed && memcmp(bytes + CALL_REACH, instruction, LENGTH) != 0)
		return false;
	*ret = arch_call(arch, failed ? arch->restart_number : accumulator, registers);
	return true;
}

#ifdef __x86_64__

// We are given 64-bit registers whatever the thread's mode. The mode is taken from them, since
// an exec may just have changed it.
bool x86_read_stopped(pid_t tid, struct stopped_state *ret)
{
	enum { CODE_SEGMENT_32 = 0x23 };
	struct user_regs_struct r;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
		return false;
	if (r.cs != CODE_SEGMENT_32)
		return arch_x86_64.read_dumped(&r, sizeof(r), ret);
	const uint64_t wide[] = {r.rbx, r.rcx, r.rdx,	 r.rsi, r.rdi, r.rbp,
				 r.rax, r.ds,  r.es,	 r.fs,	r.gs,  r.orig_rax,
				 r.rip, r.cs,  r.eflags, r.rsp, r.ss};
	uint32_t narrow[sizeof(wide) / sizeof(*wide)];
	for (size_t i = 0; i < sizeof(wide) / sizeof(*wide); i++)
		narrow[i] = (uint32_t)wide[i];
	bool read = arch_i386.read_dumped(narrow, sizeof(narrow), ret);
	ret->registers.thread_pointer = r.gs_base;
	return read;
}

bool x86_set_call_result(pid_t tid, int64_t result)
{
	return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), result) == 0;
}

#else

bool x86_read_stopped(pid_t tid, struct stopped_state *ret)
{
	(void)tid, (void)ret;
	return false;
}

bool x86_set_call_result(pid_t tid, int64_t result)
{
	(void)tid, (void)result;
	return false;
}

#endif
