// On x86 the kernel decides about a restart after the stop, so changing the result is enough.
//
// On aarch64 it has decided before, has forgotten that there was a call, and has put the result
// over the first argument, of which ptrace gives no copy. So we back the thread up ourselves. That
// takes code that shows where the argument came from, and an EINTR that is ours. In any doubt the
// EINTR stands: it is the lesser harm.
#include "capture/syscall_restart.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>

#include "os/proc.h"

enum { LARGEST_SIGNAL_FRAME = 16384, LONGEST_SET_UP = 16, BRANCH_REACH = 1024 };

// The code around a system call, on a CPU whose instructions have one length.
struct wrapper {
	const struct arch *arch;
	uint64_t start;
	size_t size;
	uint8_t bytes[2 * BRANCH_REACH];
};

static struct insn decode_at(const struct wrapper *wrapper, uint64_t address)
{
	uint64_t at = address - wrapper->start;
	return at < wrapper->size
		       ? wrapper->arch->decode(wrapper->bytes + at, wrapper->size - at, address)
		       : (struct insn){0};
}

// Whether some nearby branch arrives after first and before end.
static bool has_side_entrance(const struct wrapper *wrapper, uint64_t first, uint64_t end)
{
	for (size_t at = 0; at < wrapper->size; at += wrapper->arch->call_lengths[0]) {
		struct insn insn = decode_at(wrapper, wrapper->start + at);
		uint64_t to = (uint64_t)insn.src.value;
		if (insn.op >= INSN_CALL && insn.op <= INSN_BRANCH &&
		    insn.src.kind == OPERAND_CONSTANT && to > first && to < end)
			return true;
	}
	return false;
}

// The move that gives the call before pc its first argument, if its source is still intact.
static bool find_move(const struct wrapper *wrapper, uint64_t pc, struct insn *ret)
{
	const struct arch *arch = wrapper->arch;
	uint32_t argument = 1U << arch->syscall_arguments[0], written = argument;
	uint64_t length = arch->call_lengths[0];
	bool stored = false;
	for (uint64_t back = 2; back <= LONGEST_SET_UP; back++) {
		*ret = decode_at(wrapper, pc - back * length);
		if (ret->op == INSN_UNKNOWN || ret->op == INSN_TRAP || ret->op >= INSN_CALL)
			return false;
		uint32_t writes = insn_written_registers(ret);
		written |= writes;
		stored |= ret->dst.kind == OPERAND_MEMORY;
		if (!(writes & argument))
			continue;
		const struct operand *from = &ret->src;
		bool on_stack = from->kind == OPERAND_MEMORY && from->reg == arch->stack_pointer &&
				from->index == NO_REGISTER && !stored;
		return (ret->op == INSN_MOVE || ret->op == INSN_MOVE_SIGNED) &&
		       writes == argument && (from->kind == OPERAND_REGISTER || on_stack) &&
		       from->size >= 4 && !(written >> from->reg & 1) &&
		       !has_side_entrance(wrapper, ret->address, pc);
	}
	return false;
}

static bool find_argument_move(struct target *target, uint64_t pc, struct insn *ret)
{
	const struct mapping *code = target_mapping(target, pc);
	if (!code)
		return false;
	struct wrapper wrapper = {.arch = target->arch};
	wrapper.start = pc - code->start > BRANCH_REACH ? pc - BRANCH_REACH : code->start;
	wrapper.size =
		target_read_some(target, wrapper.start, wrapper.bytes, sizeof(wrapper.bytes));
	return find_move(&wrapper, pc, ret);
}

bool call_can_be_restarted(struct target *target, uint64_t pc)
{
	struct insn move;
	return target->arch->set_call_result || find_argument_move(target, pc, &move);
}

static bool read_first_argument(struct target *target, const struct registers *now, uint64_t *ret)
{
	struct insn move;
	if (!find_argument_move(target, now->pc, &move))
		return false;
	*ret = now->value[move.src.reg];
	if (move.src.kind == OPERAND_MEMORY &&
	    !target_read_pointer(target, *ret + (uint64_t)move.src.value, ret))
		return false;
	if (move.src.size == 4)
		*ret = move.op == INSN_MOVE_SIGNED ? (uint64_t)(int32_t)*ret : (uint32_t)*ret;
	return true;
}

// Whether a signal frame below the stack pointer holds the very registers that the thread has.
static bool may_have_left_handler(struct target *target, const struct registers *now)
{
	uint64_t sp = now->value[target->arch->stack_pointer], saved[MAX_REGISTERS + 1];
	memcpy(saved, now->value, sizeof(now->value));
	saved[MAX_REGISTERS] = now->pc;
	uint8_t below[LARGEST_SIGNAL_FRAME];
	size_t size = sizeof(below);
	while (size && !target_read(target, sp - size, below, size))
		size -= sizeof(below) / 16;
	return memmem(below, size, saved, sizeof(saved)) != NULL;
}

static uint64_t signal_bit(int signal)
{
	return signal ? 1ULL << (signal - 1) : 0;
}

// The mask that epoll_pwait was given stays in force until a handler has run.
static bool has_lost_its_mask(struct target *target, const struct syscall_state *call,
			      uint64_t blocked)
{
	enum { MASK_ARGUMENT = 4 };
	uint64_t given;
	return call->id == CALL_EPOLL_WAIT &&
	       target_read_pointer(target, call->args[MASK_ARGUMENT], &given) &&
	       (given & ~(signal_bit(SIGKILL) | signal_bit(SIGSTOP))) != blocked;
}

static uint64_t signal_set(const char *status, const char *name)
{
	return strtoull(proc_field(status, name) ?: "0", NULL, 16);
}

// Whether a handler is about to run, or has just returned. One on an alternate stack can escape
// us, and the thread then goes on as if its signal had come just before the call.
static bool is_owed_eintr(struct live_target *live, pid_t tid, int signal,
			  const struct stopped_state *state)
{
	AUTO_FREE char *status = proc_read_all(live->task_fd, MAX_PROC_TEXT, "%d/status", tid);
	if (!status)
		return true;
	uint64_t blocked = signal_set(status, "SigBlk");
	uint64_t pending = signal_set(status, "SigPnd") | signal_set(status, "ShdPnd");
	return ((pending & ~blocked) | signal_bit(signal)) & signal_set(status, "SigCgt") ||
	       has_lost_its_mask(&live->target, &state->call, blocked) ||
	       may_have_left_handler(&live->target, &state->registers);
}

static void restart_by_hand(struct live_target *live, pid_t tid, int signal,
			    const struct stopped_state *state)
{
	uint64_t argument, mask;
	if (!read_first_argument(&live->target, &state->registers, &argument) ||
	    is_owed_eintr(live, tid, signal, state))
		return;
	// This ends the temporary mask of epoll_pwait. A signal that only that mask lets in would
	// otherwise be handled before the call starts again, and fail to end it.
	if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask) == 0)
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
	live->target.arch->rewind_call(tid, argument);
}

bool call_was_cut_short(const struct stopped_state *state)
{
	return state->call.id == CALL_RANDOM && state->call_result > 0 &&
	       (uint64_t)state->call_result < state->call.args[1];
}

void restart_broken_call(struct live_target *live, pid_t tid, int signal,
			 const struct stopped_state *state)
{
	enum { ERESTARTNOINTR = 513 };
	if (call_was_cut_short(state) && live->target.arch->set_call_result)
		live->target.arch->set_call_result(tid, -ERESTARTNOINTR);
	if (state->call_result != -EINTR || syscall_traits(state->call.id)->stop != STOP_BREAKS)
		return;
	if (live->target.arch->set_call_result)
		live->target.arch->set_call_result(tid, -ERESTARTNOHAND);
	else
		restart_by_hand(live, tid, signal, state);
}
