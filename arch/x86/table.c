// The tables of x86's two modes.
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "arch/x86/decode.h"
#include "base/memory.h"

enum { SOCKETCALL = 102, IPC = 117 };

// socketcall(operation, arguments)
static void unwrap_socket_call(struct syscall_state *call)
{
	struct syscall_entry entry = syscall_look_up(BY_SOCKETCALL, (uint32_t)call->args[0]);
	if (entry.id == CALL_OTHER)
		return;
	call->id = entry.id;
	call->detail = entry.detail;
	call->args_at = (uint32_t)call->args[1];
	memset(call->args, 0, sizeof(call->args));
	call->args[0] = UINT32_MAX; // no descriptor, should that memory be unreadable
}

// ipc(operation, id, count, flags, pointer, timeout)
static void unwrap_ipc_call(struct syscall_state *call)
{
	enum { SEMOP = 1, SEMTIMEDOP = 4, MSGSND = 11, MSGRCV = 12 };
	const uint64_t *given = call->args;
	uint16_t operation = (uint16_t)given[0]; // the upper half is a version
	if (operation != SEMOP && operation != SEMTIMEDOP && operation != MSGSND &&
	    operation != MSGRCV)
		return;
	call->id = operation == SEMOP	     ? CALL_SEMOP
		   : operation == SEMTIMEDOP ? CALL_SEMTIMEDOP
		   : operation == MSGSND     ? CALL_MESSAGE_SEND
					     : CALL_MESSAGE;
	call->narrow_time = true;
	const uint64_t args[MAX_ARGUMENTS] = {given[1], given[4], given[2],
					      operation == SEMTIMEDOP ? given[5] : given[3]};
	memcpy(call->args, args, sizeof(args));
}

static void unwrap_call(struct syscall_state *call)
{
	if (call->number == SOCKETCALL)
		unwrap_socket_call(call);
	else if (call->number == IPC)
		unwrap_ipc_call(call);
}

static struct flags flags_of(uint64_t eflags)
{
	return (struct flags){.carry = eflags & 1,
			      .zero = eflags >> 6 & 1,
			      .sign = eflags >> 7 & 1,
			      .overflow = eflags >> 11 & 1};
}

// The last number that the code moves into eax.
static long number_in_code(const uint8_t *bytes, size_t size)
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

// For a mode that enters the kernel with this two-byte instruction, and has that number for
// restart_syscall.
static bool call_around(const struct arch *arch, const char *instruction, long restart_number,
			const uint8_t *bytes, const struct registers *registers,
			struct syscall_state *ret)
{
	enum { LENGTH = 2 };
	int32_t accumulator = (int32_t)registers->value[arch->syscall_number];
	// Without SA_RESTART the call has failed and its number is lost, as after a restart.
	bool failed = accumulator == -EINTR &&
		      memcmp(bytes + CALL_REACH - LENGTH, instruction, LENGTH) == 0;
	if (!failed && memcmp(bytes + CALL_REACH, instruction, LENGTH) != 0)
		return false;
	*ret = arch_call(arch, failed ? restart_number : accumulator, registers);
	return true;
}

static bool call_around_64(const uint8_t *bytes, const struct registers *registers,
			   struct syscall_state *ret)
{
	return call_around(&arch_x86_64, "\x0f\x05", 219, bytes, registers, ret);
}

static bool read_dumped_64(const void *bytes, size_t size, struct stopped_state *ret)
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
				   .flags = flags_of(r.eflags),
				   .thread_pointer = r.fs_base};
	ret->call = arch_call(&arch_x86_64, (long)r.orig_rax, &ret->registers);
	ret->call_result = (int64_t)r.rax;
	return true;
}

// After sysenter too, the kernel leaves the thread at the vDSO's int $0x80, with ebp restored.
static bool call_around_32(const uint8_t *bytes, const struct registers *registers,
			   struct syscall_state *ret)
{
	return call_around(&arch_i386, "\xcd\x80", 0, bytes, registers, ret);
}

// perf gives ax, bx, cx, dx, si, di, bp, sp, ip and the flags; and then r8 to r15.
static struct registers read_sampled_64(const uint64_t *r)
{
	struct registers registers = {.pc = r[8],
				      .value = {r[0], r[3], r[2], r[1], r[4], r[5], r[6], r[7]},
				      .known = 0xffff,
				      .has_flags = true,
				      .flags = flags_of(r[9])};
	memcpy(&registers.value[8], &r[10], 8 * sizeof(*r));
	return registers;
}

static struct registers read_sampled_32(const uint64_t *r)
{
	struct registers registers = {.pc = r[8],
				      .value = {r[0], r[2], r[3], r[1], r[7], r[6], r[4], r[5]},
				      .known = 0xff,
				      .has_flags = true,
				      .flags = flags_of(r[9])};
	for (int i = 0; i < 8; i++)
		registers.value[i] &= UINT32_MAX;
	return registers;
}

static bool read_dumped_32(const void *bytes, size_t size, struct stopped_state *ret)
{
	struct {
		uint32_t ebx, ecx, edx, esi, edi, ebp, eax, ds, es, fs, gs, orig_eax, eip, cs,
			eflags, esp, ss;
	} r;
	if (size < sizeof(r))
		return false;
	memcpy(&r, bytes, sizeof(r));
	ret->registers = (struct registers){
		.pc = r.eip,
		.value = {r.eax, r.ecx, r.edx, r.ebx, r.esp, r.ebp, r.esi, r.edi},
		.known = 0xff,
		.has_flags = true,
		.flags = flags_of(r.eflags)};
	ret->call = arch_call(&arch_i386, (int32_t)r.orig_eax, &ret->registers);
	ret->call_result = (int32_t)r.eax;
	return true;
}

#ifdef __x86_64__

// We are given 64-bit registers whatever the thread's mode. The mode is taken from them, since
// an exec may just have changed it.
static bool read_stopped(pid_t tid, struct stopped_state *ret)
{
	enum { CODE_SEGMENT_32 = 0x23 };
	struct user_regs_struct r;
	if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
		return false;
	if (r.cs != CODE_SEGMENT_32)
		return read_dumped_64(&r, sizeof(r), ret);
	const uint64_t wide[] = {r.rbx, r.rcx, r.rdx,	 r.rsi, r.rdi, r.rbp,
				 r.rax, r.ds,  r.es,	 r.fs,	r.gs,  r.orig_rax,
				 r.rip, r.cs,  r.eflags, r.rsp, r.ss};
	uint32_t narrow[ARRAY_SIZE(wide)];
	for (size_t i = 0; i < ARRAY_SIZE(wide); i++)
		narrow[i] = (uint32_t)wide[i];
	bool read = read_dumped_32(narrow, sizeof(narrow), ret);
	ret->registers.thread_pointer = r.gs_base;
	return read;
}

static bool set_call_result(pid_t tid, int64_t result)
{
	return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), result) == 0;
}

#endif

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
	.syscalls = BY_X86_64,
	.number_in_code = number_in_code,
	.call_around = call_around_64,
	// mov $SYS_rt_sigreturn, %rax; syscall. The registers start 40 bytes into a ucontext_t.
	.signal_returns = {{{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9, 40}},
	// They come in the order r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip.
	.signal_frame_slot = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7},
	.signal_frame_pc = 16,
	.read_dumped = read_dumped_64,
	.perf_registers = 0xff03ff,
	.read_sampled = read_sampled_64,
#ifdef __x86_64__
	.read_stopped = read_stopped,
	.set_call_result = set_call_result,
#endif
	.call_lengths = {5, 6, 2, 3, 7, 4, 8},
	.decode = x86_64_decode,
};

const struct arch arch_i386 = {
	.name = "i386",
	.elf_machine = EM_386,
	.pointer_size = 4,
	.stack_pointer = ESP,
	.frame_pointer = EBP,
	.return_value = EAX,
	.program_counter = EIP,
	.link_register = NO_REGISTER,
	.code_address_mask = UINT32_MAX,
	.tid_offsets = {0x68, 0x18, 0x1c},
	.register_count = 8,
	.saved_count = 4,
	.saved = {EBX, EBP, ESI, EDI},
	.arguments_on_stack = true,
	.arguments = {EAX, EDX, ECX},
	.syscall_arguments = {EBX, ECX, EDX, ESI, EDI, EBP},
	.syscall_number = EAX,
	.syscall_clobbers = 1 << EAX,
	.syscalls = BY_I386,
	.unwrap_call = unwrap_call,
	.number_in_code = number_in_code,
	.call_around = call_around_32,
	// pop %eax; mov $SYS_sigreturn, %eax; int $0x80. For SA_SIGINFO, rt_sigreturn and no pop.
	.signal_returns = {{{0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}, 8, 4},
			   {{0xb8, 0xad, 0, 0, 0, 0xcd, 0x80}, 7, 160}},
	// A sigcontext holds four segments, then edi, esi, ebp, esp, ebx, edx, ecx, eax, two words
	// about the trap, and eip.
	.signal_frame_slot = {11, 10, 9, 8, 7, 6, 5, 4},
	.signal_frame_pc = 14,
	.read_dumped = read_dumped_32,
	.perf_registers = 0x3ff,
	.read_sampled = read_sampled_32,
	.thread_pointer_note = NT_386_TLS,
	.thread_pointer_in_note = 4, // the base of the first descriptor, which libc takes for %gs
#ifdef __x86_64__
	.read_stopped = read_stopped,
	.set_call_result = set_call_result,
#endif
	.call_lengths = {5, 6, 2, 3, 7, 4},
	.decode = i386_decode,
};
