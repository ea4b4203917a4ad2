#include "sample/interrupted.h"

#include <linux/futex.h>

#include "locks/family.h"

// The registers that the kernel saved for the handler above this trampoline.
static bool read_saved(const struct task *task, const struct trace_frame *trampoline,
		       struct registers *ret)
{
	const struct arch *arch = task->subject->target->arch;
	*ret = (struct registers){.pc = trampoline[1].pc};
	for (int i = 0; i < arch->register_count; i++) {
		uint64_t value;
		if (!stack_copy_read(&task->copy, trampoline->sp + arch->signal_frame_slot[i],
				     &value, sizeof(value)))
			return false;
		register_set(ret, i, value);
	}
	return true;
}

static bool futex_call_at(struct code *code, const struct registers *registers,
			  struct syscall_state *ret)
{
	uint8_t before[40], around[2 * CALL_REACH];
	if (!code_read_constant(code, registers->pc - CALL_REACH, around, sizeof(around)) ||
	    !code->arch->call_around(around, registers, ret))
		return false;
	if (ret->id == CALL_RESTART &&
	    code_read_constant(code, registers->pc - sizeof(before), before, sizeof(before)))
		ret->id = code->arch->syscall_in_code(before, sizeof(before));
	return ret->id == CALL_FUTEX;
}

static bool would_sleep(const struct task *task, const struct syscall_state *call)
{
	struct futex_call futex = futex_call_of(call);
	uint32_t word;
	if (!futex.waiting || !target_read_u32(task->subject->target, futex.address, &word))
		return false;
	if (futex.op != FUTEX_LOCK_PI)
		return word == futex.expected;
	return word && (pid_t)(word & FUTEX_TID_MASK) != task->inner_tid;
}

// Asks the families about the thread as it was at one of its frames.
static bool recognise_at(struct task *task, size_t frame, const struct registers *registers)
{
	struct task then = *task;
	if (!futex_call_at(&task->subject->code, registers, &then.call) ||
	    !would_sleep(task, &then.call))
		return false;
	then.registers = then.trace.top = *registers;
	then.trace.frames.at += frame;
	then.trace.frames.count -= frame;
	recognise_wait(&then);
	if (!then.wait.family || then.wait.role == ROLE_EVENT)
		return false;
	task->wait = then.wait;
	task->wait.inner_frames += (unsigned)frame;
	return true;
}

void find_interrupted_wait(struct task *task)
{
	if (task->wait.family) {
		task->resuming = task->resuming && would_sleep(task, &task->call);
		return;
	}
	task->resuming = recognise_at(task, 0, &task->registers);
	const struct trace_frame *frames = task->trace.frames.at;
	struct registers saved;
	for (size_t i = 0; !task->resuming && i + 1 < task->trace.frames.count; i++)
		if (frames[i].signal && read_saved(task, &frames[i], &saved))
			task->resuming = recognise_at(task, i + 1, &saved);
}
