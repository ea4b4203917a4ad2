#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "arch/x86_64/x86_64.h"
#include "base/memory.h"

enum { EPOLL_PWAIT2 = 441 }; // newer than some libc headers

static enum syscall_id syscall_id(long number)
{
	static const uint8_t ids[] = {
		[SYS_restart_syscall] = CALL_RESTART,
		[SYS_futex] = CALL_FUTEX,
		[SYS_nanosleep] = CALL_SLEEP,
		[SYS_clock_nanosleep] = CALL_SLEEP,
		[SYS_pause] = CALL_PAUSE,
		[SYS_rt_sigsuspend] = CALL_PAUSE,
		[SYS_poll] = CALL_POLL,
		[SYS_ppoll] = CALL_POLL,
		[SYS_select] = CALL_SELECT,
		[SYS_pselect6] = CALL_SELECT,
		[SYS_epoll_wait] = CALL_EPOLL_WAIT,
		[SYS_epoll_pwait] = CALL_EPOLL_WAIT,
		[EPOLL_PWAIT2] = CALL_EPOLL_WAIT,
		[SYS_rt_sigtimedwait] = CALL_SIGNAL_WAIT,
		[SYS_read] = CALL_READ,
		[SYS_readv] = CALL_READ,
		[SYS_pread64] = CALL_READ,
		[SYS_preadv] = CALL_READ,
		[SYS_preadv2] = CALL_READ,
		[SYS_write] = CALL_WRITE,
		[SYS_writev] = CALL_WRITE,
		[SYS_pwrite64] = CALL_WRITE,
		[SYS_pwritev] = CALL_WRITE,
		[SYS_pwritev2] = CALL_WRITE,
		[SYS_recvfrom] = CALL_RECEIVE,
		[SYS_recvmsg] = CALL_RECEIVE,
		[SYS_recvmmsg] = CALL_RECEIVE,
		[SYS_sendto] = CALL_SEND,
		[SYS_sendmsg] = CALL_SEND,
		[SYS_sendmmsg] = CALL_SEND,
		[SYS_sendfile] = CALL_SEND,
		[SYS_accept] = CALL_ACCEPT,
		[SYS_accept4] = CALL_ACCEPT,
		[SYS_connect] = CALL_CONNECT,
		[SYS_splice] = CALL_SPLICE,
		[SYS_open] = CALL_OPEN,
		[SYS_openat] = CALL_OPEN,
		[SYS_fsync] = CALL_SYNC,
		[SYS_fdatasync] = CALL_SYNC,
		[SYS_wait4] = CALL_WAIT4,
		[SYS_waitid] = CALL_WAITID,
		[SYS_vfork] = CALL_VFORK,
		[SYS_clone] = CALL_CLONE,
		[SYS_clone3] = CALL_CLONE,
		[SYS_flock] = CALL_FLOCK,
		[SYS_fcntl] = CALL_FCNTL,
		[SYS_semop] = CALL_SEMOP,
		[SYS_semtimedop] = CALL_SEMTIMEDOP,
		[SYS_msgrcv] = CALL_MESSAGE,
		[SYS_msgsnd] = CALL_MESSAGE,
		[SYS_mq_timedreceive] = CALL_MESSAGE,
		[SYS_mq_timedsend] = CALL_MESSAGE,
		[SYS_io_getevents] = CALL_ASYNC_IO,
		[SYS_io_pgetevents] = CALL_ASYNC_IO,
		[SYS_io_uring_enter] = CALL_ASYNC_IO,
		[SYS_sched_yield] = CALL_YIELD,
		[SYS_exit] = CALL_EXIT,
		[SYS_exit_group] = CALL_EXIT,
	};
	if (number < 0)
		return CALL_NONE;
	return (size_t)number < ARRAY_SIZE(ids) && ids[number] ? ids[number] : CALL_OTHER;
}

static enum syscall_id syscall_in_code(const uint8_t *bytes, size_t size)
{
	enum { MOV_EAX = 0xb8, LENGTH = 5 };
	for (size_t end = size; end >= LENGTH; end--) {
		uint32_t number;
		memcpy(&number, bytes + end - sizeof(number), sizeof(number));
		if (bytes[end - LENGTH] == MOV_EAX && number < 1024)
			return syscall_id(number);
	}
	return CALL_OTHER;
}

static bool moves_data_in_pieces(const struct syscall_state *call)
{
	switch (call->number) {
	case SYS_write:
	case SYS_sendto:
		return call->args[2] > PIPE_BUF;
	case SYS_recvfrom:
		return call->args[3] & MSG_WAITALL;
	case SYS_recvmsg:
		return call->args[2] & MSG_WAITALL;
	default:
		return call->id == CALL_WRITE || call->id == CALL_SEND;
	}
}

static bool call_around(const uint8_t *bytes, const struct registers *registers,
			struct syscall_state *ret)
{
	static const uint8_t instruction[] = {0x0f, 0x05};
	const uint64_t *value = registers->value;
	// Without SA_RESTART the call has failed and its number is lost, as after a restart.
	bool failed =
		(int64_t)value[RAX] == -EINTR && memcmp(bytes + CALL_REACH - sizeof(instruction),
							instruction, sizeof(instruction)) == 0;
	if (!failed && memcmp(bytes + CALL_REACH, instruction, sizeof(instruction)) != 0)
		return false;
	long number = failed ? SYS_restart_syscall : (long)value[RAX];
	*ret = (struct syscall_state){
		number,
		syscall_id(number),
		{value[RDI], value[RSI], value[RDX], value[R10], value[R8], value[R9]}};
	return true;
}

static bool read_dumped(const void *bytes, size_t size, struct stopped_state *ret)
{
	struct user_regs_struct r;
	if (size < sizeof(r))
		return false;
	memcpy(&r, bytes, sizeof(r));
	long number = (long)r.orig_rax;
	*ret = (struct stopped_state){
		.registers = {.pc = r.rip,
			      .value = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
					r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
			      .known = 0xffff,
			      .has_flags = true,
			      .flags = {.carry = r.eflags & 1,
					.zero = r.eflags >> 6 & 1,
					.sign = r.eflags >> 7 & 1,
					.overflow = r.eflags >> 11 & 1},
			      .thread_pointer = r.fs_base},
		.call = {number < 0 ? -1 : number,
			 syscall_id(number),
			 {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}},
		.call_result = (int64_t)r.rax,
	};
	return true;
}

static bool read_stopped(pid_t tid, struct stopped_state *ret)
{
	struct user_regs_struct r;
	return ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0 && read_dumped(&r, sizeof(r), ret);
}

static bool set_call_result(pid_t tid, int64_t result)
{
	return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), result) == 0;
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
	.suits_libunwind = true,
	.register_count = 16,
	.saved_count = 6,
	.saved = {RBX, RBP, R12, R13, R14, R15},
	.arguments = {RDI, RSI, RDX, RCX, R8, R9},
	.syscall_arguments = {RDI, RSI, RDX, R10, R8, R9},
	.syscall_number = RAX,
	.syscall_clobbers = 1 << RAX | 1 << RCX | 1 << R11,
	.syscall_id = syscall_id,
	.syscall_in_code = syscall_in_code,
	.moves_data_in_pieces = moves_data_in_pieces,
	.call_around = call_around,
	// mov $SYS_rt_sigreturn, %rax; syscall
	.signal_returns = {{{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}, 9, 0}},
	.signal_frame_slot = {CONTEXT(13), CONTEXT(12), CONTEXT(14), CONTEXT(11), CONTEXT(9),
			      CONTEXT(8), CONTEXT(10), CONTEXT(15), CONTEXT(0), CONTEXT(1),
			      CONTEXT(2), CONTEXT(3), CONTEXT(4), CONTEXT(5), CONTEXT(6),
			      CONTEXT(7)},
	.signal_frame_pc = CONTEXT(16),
	.read_dumped = read_dumped,
	.read_stopped = read_stopped,
	.set_call_result = set_call_result,
	.call_lengths = {5, 6, 2, 3, 7, 4, 8},
	.decoder_create = x86_decoder_create,
	.decoder_destroy = x86_decoder_destroy,
	.decode = x86_decode,
};
