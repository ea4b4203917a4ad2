#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "arch/aarch64/encoding.h"

// The kernel's user_pt_regs.
struct dumped {
	uint64_t x[SP + 1], pc, state;
};

static long number_in_code(const uint8_t *bytes, size_t size)
{
	for (size_t end = size; end >= INSN_BYTES; end -= INSN_BYTES) {
		uint32_t word;
		memcpy(&word, bytes + end - INSN_BYTES, INSN_BYTES);
		if ((word & 0x7fe0001f) == 0x52800008) // mov x8 or w8, #number
			return word >> 5 & 0xffff;
	}
	return -1;
}

static bool is_svc(const uint8_t *bytes)
{
	return memcmp(bytes, "\x01\x00\x00\xd4", INSN_BYTES) == 0;
}

// A call that has failed is beyond recall, since its result took the place of its first argument.
static bool call_around(const uint8_t *bytes, const struct registers *registers,
			struct syscall_state *ret)
{
	if (!is_svc(bytes + CALL_REACH))
		return false;
	*ret = arch_call(&arch_aarch64, (int32_t)registers->value[X8], registers);
	return true;
}

// Before a stop or a dump, the kernel forgets the call's number and backs up to the svc of a call
// that it will restart. We describe such a thread as /proc does: just past the svc.
static void recall_call(const uint8_t *bytes, struct stopped_state *state)
{
	struct registers *registers = &state->registers;
	if (call_around(bytes, registers, &state->call)) {
		registers->pc += INSN_BYTES;
		state->call_result = -ERESTARTSYS;
		return;
	}
	if (!is_svc(bytes + CALL_REACH - INSN_BYTES))
		return;
	struct syscall_state call =
		arch_call(&arch_aarch64, (int32_t)registers->value[X8], registers);
	call.args[0] = UINT64_MAX;
	if (call.id == CALL_YIELD ||
	    (state->call_result == -EINTR && syscall_traits(call.id)->stop == STOP_BREAKS))
		state->call = call;
}

// perf gives x0 to x30, sp and pc, and no flags.
static struct registers read_sampled(const uint64_t *values)
{
	struct registers registers = {.pc = values[MAX_REGISTERS], .known = UINT32_MAX};
	memcpy(registers.value, values, sizeof(registers.value));
	return registers;
}

static bool read_dumped(const void *bytes, size_t size, struct stopped_state *ret)
{
	struct dumped r;
	if (size < sizeof(r))
		return false;
	memcpy(&r, bytes, sizeof(r));
	*ret = (struct stopped_state){.registers = {.pc = r.pc,
						    .known = UINT32_MAX,
						    .has_flags = true,
						    .flags = {.sign = r.state >> 31 & 1,
							      .zero = r.state >> 30 & 1,
							      .carry = !(r.state >> 29 & 1),
							      .overflow = r.state >> 28 & 1}},
				      .call = {.number = -1},
				      .call_result = (int64_t)r.x[X0]};
	memcpy(ret->registers.value, r.x, sizeof(r.x));
	return true;
}

// Fails on another host, whose register sets have other sizes or do not exist.
static bool transfer(enum __ptrace_request request, pid_t tid, long set, void *bytes, size_t size)
{
	struct iovec buffer = {bytes, size};
	return ptrace(request, tid, set, &buffer) == 0 && buffer.iov_len == size;
}

static bool read_stopped(pid_t tid, struct stopped_state *ret)
{
	struct dumped r;
	return transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &r, sizeof(r)) &&
	       read_dumped(&r, sizeof(r), ret) &&
	       transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, &ret->registers.thread_pointer,
			sizeof(uint64_t));
}

static bool rewind_call(pid_t tid, uint64_t first_argument)
{
	struct dumped r;
	if (!transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &r, sizeof(r)))
		return false;
	r.x[X0] = first_argument;
	r.pc -= INSN_BYTES;
	return transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &r, sizeof(r));
}

// There is no pause call here: libc polls nothing, with no timeout.
static void unwrap_call(struct syscall_state *call)
{
	if (call->id == CALL_POLL && !call->args[1] && !call->args[2])
		call->id = CALL_PAUSE;
}

const struct arch arch_aarch64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.pointer_size = 8,
	.stack_pointer = SP,
	.frame_pointer = X29,
	.return_value = X0,
	.program_counter = PC,
	.link_register = X30,
	.code_address_mask = (1ULL << 52) - 1,
	.thread_record_precedes = true,
	.tid_offsets = {0xd0, 0x20, 0x38},
	.register_count = 32,
	.saved_count = 11,
	.saved = {X19, X19 + 1, X19 + 2, X19 + 3, X19 + 4, X19 + 5, X19 + 6, X19 + 7, X19 + 8, X28,
		  X29},
	.arguments = {X0, X1, X2, X3, X4, X5},
	.syscall_arguments = {X0, X1, X2, X3, X4, X5},
	.syscall_number = X8,
	.syscall_clobbers = 1 << X0,
	.unwrap_call = unwrap_call,
	.syscalls = BY_AARCH64,
	.number_in_code = number_in_code,
	.call_around = call_around,
	.recall_call = recall_call,
	// mov x8, #SYS_rt_sigreturn; svc #0. The registers follow a siginfo and a ucontext's head.
	.signal_returns = {{{0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}, 8, 128 + 184}},
	.signal_frame_slot = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
			      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
	.signal_frame_pc = PC,
	.read_dumped = read_dumped,
	.perf_registers = (2ULL << MAX_REGISTERS) - 1,
	.read_sampled = read_sampled,
	.thread_pointer_note = NT_ARM_TLS,
	.read_stopped = read_stopped,
	.rewind_call = rewind_call,
	.call_lengths = {INSN_BYTES},
	.decode = aarch64_decode,
};
