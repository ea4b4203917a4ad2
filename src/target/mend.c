// On x86 the kernel decides about a restart after the stop, so changing the result is enough.
//
// On aarch64 it has decided before, has forgotten that there was a call, and has put the result
// over the first argument. So we back the thread up ourselves, which takes that argument, and
// proof that the EINTR is ours. Without proof the EINTR stands: it is the lesser harm.
#include "target/mend.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>

#include "target/proc.h"

enum { LARGEST_SIGNAL_FRAME = 16384, WRAPPER_WORDS = 32 };
// glibc catches these two for itself.
static const uint64_t LIBC_SIGNALS = 3ULL << 31;

struct thread_in_stop {
	struct live_target *live;
	pid_t tid;
	const struct stopped_state *state;
};

// The kernel keeps the argument, and /proc shows it for as long as the call has a number.
static bool read_first_argument(const struct thread_in_stop *thread, uint64_t *ret)
{
	const struct arch *arch = thread->live->target.arch;
	char text[256];
	if (!arch->set_call_number(thread->tid, thread->state->call.number))
		return false;
	ssize_t length =
		proc_read(thread->live->task_fd, text, sizeof(text), "%d/syscall", thread->tid);
	struct syscall_state call;
	struct registers registers;
	if (!arch->set_call_number(thread->tid, -1) || length <= 0 ||
	    !proc_parse_syscall(text, arch, &call, &registers))
		return false;
	*ret = call.args[0];
	return call.number == thread->state->call.number;
}

// Whether a signal frame below the stack pointer holds the very registers that the thread has.
static bool may_have_left_handler(const struct thread_in_stop *thread)
{
	struct target *target = &thread->live->target;
	const struct registers *now = &thread->state->registers;
	uint64_t sp = now->value[target->arch->stack_pointer];
	uint64_t saved[MAX_REGISTERS + 1];
	memcpy(saved, now->value, sizeof(now->value));
	saved[MAX_REGISTERS] = now->pc;
	uint8_t below[LARGEST_SIGNAL_FRAME];
	size_t size = sizeof(below);
	while (size && !target_read(target, sp - size, below, size))
		size -= sizeof(below) / 16;
	return memmem(below, size, saved, sizeof(saved)) != NULL;
}

static bool descriptor_is(const struct thread_in_stop *thread, uint64_t fd, const char *kind)
{
	char path[48], link[32] = "";
	snprintf(path, sizeof(path), "%d/fd/%d", thread->tid, (int)fd);
	return fd <= INT32_MAX &&
	       readlinkat(thread->live->task_fd, path, link, sizeof(link) - 1) > 0 &&
	       strncmp(link, kind, strlen(kind)) == 0;
}

// A wrapper that can be cancelled keeps its arguments in preserved registers or on the stack.
static bool has_copy_of(const struct thread_in_stop *thread, uint64_t value)
{
	struct target *target = &thread->live->target;
	const struct registers *now = &thread->state->registers;
	for (int i = 0; i < target->arch->saved_count; i++)
		if (now->value[target->arch->saved[i]] == value)
			return true;
	uint32_t words[2 * WRAPPER_WORDS];
	size_t size = target_read_some(target, now->value[target->arch->stack_pointer], words,
				       sizeof(words));
	for (size_t i = 0; i < size / sizeof(*words); i++)
		if (words[i] == value)
			return true;
	return false;
}

static bool fits_call(const struct thread_in_stop *thread, uint64_t argument)
{
	uint64_t word;
	switch (thread->state->call.id) {
	case CALL_EPOLL_WAIT:
		return descriptor_is(thread, argument, "anon_inode:[eventpoll]");
	case CALL_SIGNAL_WAIT:
		return target_read_pointer(&thread->live->target, argument, &word);
	case CALL_ASYNC_IO:
		return descriptor_is(thread, argument, "anon_inode:[io_uring]") ||
		       target_read_pointer(&thread->live->target, argument, &word);
	case CALL_SEMOP:
	case CALL_SEMTIMEDOP:
		return has_copy_of(thread, argument);
	default:
		return descriptor_is(thread, argument, "socket:") && has_copy_of(thread, argument);
	}
}

static uint64_t signal_set(const char *status, const char *name)
{
	return strtoull(proc_field(status, name) ?: "0", NULL, 16);
}

static void restart_by_hand(const struct thread_in_stop *thread, int signal)
{
	AUTO_FREE char *status =
		proc_read_all(thread->live->task_fd, MAX_PROC_TEXT, "%d/status", thread->tid);
	if (!status)
		return;
	uint64_t caught = signal_set(status, "SigCgt"), argument, mask;
	uint64_t due = (signal_set(status, "SigPnd") | signal_set(status, "ShdPnd")) &
		       ~signal_set(status, "SigBlk");
	if (signal)
		due |= 1ULL << (signal - 1);
	if (due & caught || !read_first_argument(thread, &argument))
		return;
	// A thread just back from a handler, with an EINTR that it is owed, looks the same, but the
	// argument is then whatever the handler left. Its frame gives it away, unless that is on an
	// alternate stack.
	if (caught && may_have_left_handler(thread))
		return;
	if (caught & ~LIBC_SIGNALS && !fits_call(thread, argument))
		return;
	// This ends the temporary mask of epoll_pwait. A signal that only that mask lets in would
	// otherwise be handled before the call starts again, and fail to end it.
	if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(mask), &mask) == 0)
		ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask);
	thread->live->target.arch->rewind_call(thread->tid, argument);
}

void mend_call(struct live_target *live, pid_t tid, int signal, const struct stopped_state *state)
{
	if (state->call_result != -EINTR || syscall_traits(state->call.id)->stop != STOP_BREAKS)
		return;
	if (live->target.arch->set_call_result)
		live->target.arch->set_call_result(tid, -ERESTARTNOHAND);
	else
		restart_by_hand(&(struct thread_in_stop){live, tid, state}, signal);
}
