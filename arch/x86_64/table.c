#include <elf.h>
#include <string.h>

#include "arch/x86.h"
#include "arch/x86_64/x86_64.h"

static bool call_around(const uint8_t *bytes, const struct registers *registers,
			struct syscall_state *ret)
{
	return x86_call_around(&arch_x86_64, "\x0f\x05", bytes, registers, ret);
}

static bool read_dumped(const void *bytes, size_t size, struct stopped_state *ret)
{
	struct {
		uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi,
			orig_rax, rip, cs, eflags, rsp, ss, fs_base, gs_base, ds, es, fs, gs;
	} r;
	if (size < sizeof(r))
		return false;
	memcpy(&r, bytes, sizeof(r));
	ret->registers =
		(struct registers){.pc = r.rip,
				   .value = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
					     r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
				   .known = 0xffff,
				   .has_flags = true,
				   .flags = x86_flags(r.eflags),
				   .thread_pointer = r.fs_base};
	ret->call = arch_call(&arch_x86_64, (long)r.orig_rax, &ret->registers);
	ret->call_result = (int64_t)r.rax;
	return true;
}

// The general registers start 40 bytes into a ucontext_t, in the order r8 to r15, rdi, rsi, rbp,
// rbx, rdx, rax, rcx, rsp, rip.
#define CONTEXT(slot) (40 + 8 * (slot))

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.pointer_size = 8,
	.red_zone = 128,
	.stack_pointer = RSP,
	.frame_pointer = RBP,
	.return_value = RAX,
	.program_counter = RIP,
	.link_register = NO_REGISTER,
	.code_address_mask = UINT64_MAX,
	.tid_offsets = {0x2d0, 0x30, 0x38},
	.suits_libunwind = true,
	.register_count = 16,
	.saved_count = 6,
	.saved = {RBX, RBP, R12, R13, R14, R15},
	.arguments = {RDI, RSI, RDX, RCX, R8, R9},
	.syscall_arguments = {RDI, RSI, RDX, R10, R8, R9},
	.syscall_number = RAX,
	.syscall_clobbers = 1 << RAX | 1 << RCX | 1 << R11,
	.syscalls = x86_64_calls,
	.restart_number = 219,
	.number_in_code = x86_number_in_code,
	.call_around = call_around,
	// mov $SYS_rt_sigreturn, %rax; syscall
	.signal_returns = {{{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9, 0}},
	.signal_frame_slot = {CONTEXT(13), CONTEXT(12), CONTEXT(14), CONTEXT(11), CONTEXT(9),
			      CONTEXT(8), CONTEXT(10), CONTEXT(15), CONTEXT(0), CONTEXT(1),
			      CONTEXT(2), CONTEXT(3), CONTEXT(4), CONTEXT(5), CONTEXT(6),
			      CONTEXT(7)},
	.signal_frame_pc = CONTEXT(16),
	.read_dumped = read_dumped,
	.read_stopped = x86_read_stopped,
	.set_call_result = x86_set_call_result,
	.call_lengths = {5, 6, 2, 3, 7, 4, 8},
	.decoder_create = x86_decoder_create,
	.decoder_destroy = x86_decoder_destroy,
	.decode = x86_decode,
};
