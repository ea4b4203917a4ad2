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

size_t frame_past_handler(const struct task *task)
{
	for (size_t i = 0; i < task->trace.frames.count; i++)
		if (task->trace.frames.at[i].signal)
			return i + 1;
	return 0;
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

void machine_resume(struct machine *machine, size_t frame, bool returned)
{
	struct world *world = machine->world;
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
	for (const int *saved = arch->saved; saved < arch->saved + arch->saved_count; saved++)
		if (!register_known(&registers, *saved))
			machine->registers[*saved] =
				missing_register(world->code, frame_address(real), *saved);
	for (int i = 0; i < arch->register_count; i++)
		if (register_known(&registers, i))
			machine->registers[i] = value_of(registers.value[i]);
	machine->pc = registers.pc;
	machine->flags = registers.flags;
	machine->flags_known = registers.has_flags;
	machine->flags_origin = registers.has_flags ? 0 : FROM_DOUBT;
	if (frame > 0 && !real->exact)
		machine->registers[arch->stack_pointer].bits +=
			bytes_popped_by(world->code, frame_address(&real[-1]));
	if (frame > 0)
		machine_drop_dead_stack(machine);
}

void machine_start(struct machine *machine, struct world *world, size_t frame)
{
	memset(machine, 0, offsetof(struct machine, cells));
	machine->world = world;
	machine_resume(machine, frame, false);
}

void machine_start_at_call(struct machine *machine, struct world *world, size_t frame)
{
	enum { ARGUMENT_INSNS = 8, MAX_FUNCTION_BYTES = 1 << 16 };
	machine_start(machine, world, frame);
	uint64_t pc = machine->pc, recent[ARGUMENT_INSNS];
	struct extent body = function_around(world->code, pc - 1);
	size_t count = 0;
	if (pc - body.start > MAX_FUNCTION_BYTES)
		return;
	each_insn (insn, world->code, body, pc - body.start) {
		if (!insn.length)
			return;
		if (insn_next(&insn) >= pc)
			break;
		recent[count++ % ARGUMENT_INSNS] = insn.address;
		if (insn.op >= INSN_CALL || insn.op == INSN_TRAP)
			count = 0;
	}
	struct value *sp = &machine->registers[world->arch->stack_pointer], at_call = *sp;
	for (size_t i = count > ARGUMENT_INSNS ? count - ARGUMENT_INSNS : 0; i < count; i++) {
		struct insn insn = code_decode(world->code, recent[i % ARGUMENT_INSNS]);
		machine_execute(machine, &insn);
		*sp = at_call;
	}
}
