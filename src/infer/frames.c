#include "infer/frames.h"

#include <string.h>

#include "base/hash.h"
#include "infer/calls.h"
#include "infer/constants.h"
#include "unwind/signal_frame.h"

uint64_t place_in_code(const struct task *task, size_t first, size_t count)
{
	uint64_t place = 0;
	for (size_t i = first; i < task->trace.frames.count && i < first + count; i++)
		place = hash_mix(place, task->trace.frames.at[i].pc);
	return place;
}

// A signal frame keeps every register of the code that it interrupted, but we ignore the flags.
static void add_interrupted(struct world *world, size_t frame, struct registers *registers)
{
	const struct task *task = world->task;
	struct registers saved;
	if (!signal_frame_read(world->code, &task->sample.copy, &task->trace.frames.at[frame - 1],
			       &saved))
		return;
	for (int i = 0; i < world->arch->register_count; i++)
		register_set(registers, i, saved.value[i]);
}

void machine_resume(struct machine *machine, struct world *world, size_t frame, bool returned)
{
	const struct arch *arch = world->arch;
	const struct task *task = world->task;
	const struct trace_frame *real = &task->trace.frames.at[frame];
	struct registers registers = trace_registers(&task->trace, arch, frame);
	if (frame > 0 && real[-1].signal)
		add_interrupted(world, frame, &registers);
	// The call that it is in has no result yet.
	if (frame == 0 && task->sample.call.id != CALL_NONE)
		registers.known &= ~arch->syscall_clobbers;

	world->frame = frame;
	bool in_own_code = frame == 0 && task->sample.call.id == CALL_NONE;
	for (int i = 0; !returned && i < arch->register_count; i++)
		machine->registers[i] = value_unknown(in_own_code ? FROM_MISSING : 0);
	for (int i = 0; i < arch->saved_count; i++) {
		uint64_t constant;
		bool found = !register_known(&registers, arch->saved[i]) &&
			     constant_in_register(world->code, frame_address(real), arch->saved[i],
						  &constant);
		machine->registers[arch->saved[i]] =
			found ? value_of(constant) : value_unknown(FROM_DOUBT | FROM_MISSING);
	}
	machine_enter(machine, world, &registers);
	if (frame > 0 && !real->exact)
		machine->registers[arch->stack_pointer].bits +=
			bytes_popped_by(world->code, frame_address(&real[-1]));
	if (frame > 0)
		machine_drop_dead_stack(machine, world);
}

void machine_start(struct machine *machine, struct world *world, size_t frame)
{
	memset(machine, 0, offsetof(struct machine, cells));
	machine_resume(machine, world, frame, false);
}
