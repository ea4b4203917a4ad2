#include "resolve/interrupted.h"

#include <linux/futex.h>

#include "locks/families.h"
#include "unwind/signal_frame.h"

// The system call whose number the code loads just before that frame's pc, or CALL_OTHER.
static enum syscall_id call_made_at(struct code *code, const struct trace *trace, size_t frame)
{
	const struct trace_frame *frames = trace->frames.at;
	const struct module *module = target_module(code->target, frames[frame].pc);
	// 32-bit x86 enters the kernel through a stub in the vDSO.
	if (module && !module->first.inode && frame + 1 < trace->frames.count)
		frame++;
	uint8_t before[40];
	if (!code_read_constant(code, frames[frame].pc - sizeof(before), before, sizeof(before)))
		return CALL_OTHER;
	return arch_call_in_code(code->arch, before, sizeof(before));
}

// restart_syscall keeps the arguments, and the code that made the call is still there.
enum syscall_id restarted_call(struct code *code, const struct trace *trace,
			       const struct sample *sample)
{
	enum syscall_id id = call_made_at(code, trace, 0);
	if (id == CALL_FUTEX || id == CALL_SLEEP || id == CALL_POLL ||
	    (sample->by_event && id != CALL_OTHER && id != CALL_RESTART))
		return id;
	// A shared stub takes the number as an argument. Only three calls restart this way.
	const uint64_t *args = sample->call.args;
	struct target *target = code->target;
	uint32_t op = (uint32_t)args[1] & (uint32_t)FUTEX_CMD_MASK;
	bool may_wait =
		(op == FUTEX_WAIT || op == FUTEX_WAIT_BITSET) && target_mapping(target, args[0]);
	if (sample->by_event) // which may be in any call at all
		return may_wait && args[1] <= UINT16_MAX && args[0] % 4 == 0 &&
				       (!args[3] || target_mapping(target, args[3]))
			       ? CALL_FUTEX
			       : CALL_OTHER;
	bool third_is_pointer = args[2] >> 32 || (target->arch->pointer_size == 4 &&
						  target_mapping(target, args[2]));
	if (!target_mapping(target, args[0]))
		return args[0] || third_is_pointer ? CALL_SLEEP : CALL_POLL;
	if (may_wait && target_mapping(target, args[3]))
		return CALL_FUTEX;
	return args[1] && !target_mapping(target, args[1]) ? CALL_POLL : CALL_SLEEP;
}

static bool futex_call_at(struct task *task, size_t frame, const struct registers *registers,
			  struct syscall_state *ret)
{
	struct code *code = &task->process->code;
	uint8_t around[2 * CALL_REACH];
	if (!code_read_constant(code, registers->pc - CALL_REACH, around, sizeof(around)) ||
	    !code->arch->call_around(around, registers, ret))
		return false;
	if (ret->id == CALL_RESTART)
		ret->id = call_made_at(code, &task->trace, frame);
	return ret->id == CALL_FUTEX;
}

static bool would_sleep(const struct task *task, const struct syscall_state *call)
{
	struct futex_call futex = futex_call_of(call);
	uint32_t word;
	if (!futex.waiting || !target_read_u32(task->process->target, futex.address, &word))
		return false;
	if (futex.op != FUTEX_LOCK_PI)
		return word == futex.expected;
	return word && (pid_t)(word & FUTEX_TID_MASK) != task->sample.inner_tid;
}

// Asks the families about the thread as it was at one of its frames.
static bool recognise_at(struct task *task, size_t frame, const struct registers *registers)
{
	struct sample sample = task->sample;
	if (!futex_call_at(task, frame, registers, &sample.call) ||
	    !would_sleep(task, &sample.call))
		return false;
	sample.registers = *registers;
	struct task then = {sample, task->process, task->trace, .stack = task->stack};
	then.trace.top = registers;
	then.trace.frames.at += frame;
	then.trace.frames.count -= frame;
	struct wait wait = recognise_wait(&then);
	if (!wait.family || wait.kind->role == ROLE_EVENT)
		return false;
	task->wait = wait;
	task->wait.inner_frames += (unsigned)frame;
	return true;
}

void find_interrupted_wait(struct task *task)
{
	if (task->wait.family) {
		task->resuming = task->sample.restarting && would_sleep(task, &task->sample.call);
		return;
	}
	task->resuming = recognise_at(task, 0, &task->sample.registers);
	const struct trace_frame *frames = task->trace.frames.at;
	struct registers saved;
	for (size_t i = 0; !task->resuming && i + 1 < task->trace.frames.count; i++)
		if (frames[i].signal &&
		    signal_frame_read(&task->process->code, &task->sample.copy, &frames[i], &saved))
			task->resuming = recognise_at(task, i + 1, &saved);
}
