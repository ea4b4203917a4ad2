#include <elf.h>
#include <string.h>

#include "arch/i386/i386.h"
#include "arch/x86.h"
#include "arch/x86_64/x86_64.h"
#include "base/memory.h"

enum { SOCKETCALL = 102, IPC = 117 };

// socketcall(operation, arguments)
static void unwrap_socket_call(struct syscall_state *call)
{
	static const struct syscall_entry operations[] = {
		[3] = {CALL_CONNECT, PLAIN_CALL},	// connect
		[5] = {CALL_ACCEPT, PLAIN_CALL},	// accept
		[9] = {CALL_SEND, SIZE_IN_THIRD},	// send
		[10] = {CALL_RECEIVE, FLAGS_IN_FOURTH}, // recv
		[11] = {CALL_SEND, SIZE_IN_THIRD},	// sendto
		[12] = {CALL_RECEIVE, FLAGS_IN_FOURTH}, // recvfrom
		[16] = {CALL_SEND, PLAIN_CALL},		// sendmsg
		[17] = {CALL_RECEIVE, FLAGS_IN_THIRD},	// recvmsg
		[18] = {CALL_ACCEPT, PLAIN_CALL},	// accept4
		[19] = {CALL_RECEIVE, NARROW_TIME},	// recvmmsg
		[20] = {CALL_SEND, PLAIN_CALL},		// sendmmsg
	};
	uint64_t operation = call->args[0];
	if (operation >= ARRAY_SIZE(operations) || !operations[operation].id)
		return;
	call->id = operations[operation].id;
	call->detail = operations[operation].detail;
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

// After sysenter too, the kernel leaves the thread at the vDSO's int $0x80, with ebp restored.
static bool call_around(const uint8_t *bytes, const struct registers *registers,
			struct syscall_state *ret)
{
	return x86_call_around(&arch_i386, "\xcd\x80", bytes, registers, ret);
}

static bool read_dumped(const void *bytes, size_t size, struct stopped_state *ret)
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
		.flags = x86_flags(r.eflags)};
	ret->call = arch_call(&arch_i386, (int32_t)r.orig_eax, &ret->registers);
	ret->call_result = (int32_t)r.eax;
	return true;
}

// A sigcontext holds four segments, then edi, esi, ebp, esp, ebx, edx, ecx, eax, two words about
// the trap, and eip.
#define CONTEXT(slot) (4 * (slot))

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
	.syscalls = i386_calls,
	.restart_number = 0,
	.unwrap_call = unwrap_call,
	.number_in_code = x86_number_in_code,
	.call_around = call_around,
	// pop %eax; mov $SYS_sigreturn, %eax; int $0x80. For SA_SIGINFO, rt_sigreturn and no pop.
	.signal_returns = {{{0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}, 8, 4},
			   {{0xb8, 0xad, 0, 0, 0, 0xcd, 0x80}, 7, 160}},
	.signal_frame_slot = {CONTEXT(11), CONTEXT(10), CONTEXT(9), CONTEXT(8), CONTEXT(7),
			      CONTEXT(6), CONTEXT(5), CONTEXT(4)},
	.signal_frame_pc = CONTEXT(14),
	.read_dumped = read_dumped,
	.thread_pointer_note = NT_386_TLS,
	.thread_pointer_in_note = 4, // the base of the first descriptor, which libc takes for %gs
	.read_stopped = x86_read_stopped,
	.set_call_result = x86_set_call_result,
	.call_lengths = {5, 6, 2, 3, 7, 4},
	.decoder_create = i386_decoder_create,
	.decoder_destroy = x86_decoder_destroy,
	.decode = x86_decode,
};
