// The names and arguments of calls that are under way.
#include "infer/frames.h"
#include "locks/family.h"

enum { PROLOGUE = 40, MAX_FUNCTION_BYTES = 1 << 16 };

enum frame_call frame_call(const struct task *task, size_t frame)
{
	struct insn call;
	if (!code_call_before(&task->process->code, task->trace.frames.at[frame].pc, &call))
		return CALLS_NOTHING;
	return call.src.kind == OPERAND_CONSTANT ? CALLS_DIRECTLY : CALLS_THROUGH_POINTER;
}

static uint64_t name_called(struct code *code, uint64_t return_address)
{
	struct insn call;
	return code_call_before(code, return_address, &call)
		       ? (uintptr_t)code_callee(code, &call).name
		       : 0;
}

const char *task_called_as(const struct task *task, unsigned frame)
{
	const struct trace *trace = &task->trace;
	if (frame + 1 >= trace->frames.count || trace->frames.at[frame + 1].exact)
		return NULL;
	return (const char *)code_answer(&task->process->code, name_called,
					 trace->frames.at[frame + 1].pc);
}

uint64_t task_call_argument(const struct task *task, unsigned frame, unsigned index)
{
	if (frame >= task->trace.frames.count)
		return 0;
	uint64_t value = 0, word = pointer_size(task->process);
	if (task->process->code.arch->arguments_on_stack)
		return task_read(task, task->trace.frames.at[frame].sp + index * word, &value, word)
			       ? value
			       : 0;
	struct world world;
	struct machine machine;
	world_init(&world, task);
	machine_start_at_call(&machine, &world, frame);
	struct value argument = machine_argument(&machine, (int)index);
	return argument.known == 8 ? argument.bits : 0;
}

// Where a function keeps an argument.
enum { HOME_REGISTER = 1 << 16, HOME_STACK = 1 << 17, HOME_MASK = 0xffff };

static uint64_t find_home(struct code *code, uint64_t address, unsigned index)
{
	const struct arch *arch = code->arch;
	struct extent body;
	uint32_t copies = arch->arguments_on_stack ? 0 : 1U << arch->arguments[index];
	if (!copies || !code_function(code, address, &body))
		return 0;
	int left = PROLOGUE;
	each_insn (insn, code, body, MAX_FUNCTION_BYTES) {
		if (!left-- || !insn.length || insn.op == INSN_CALL || insn.op == INSN_JUMP)
			break;
		bool is_copy = insn.op == INSN_MOVE && insn.src.kind == OPERAND_REGISTER &&
			       insn.src.size == 8 && copies >> insn.src.reg & 1;
		if (is_copy && insn.dst.kind == OPERAND_MEMORY &&
		    insn.dst.reg == arch->stack_pointer && (uint64_t)insn.dst.value <= HOME_MASK)
			return HOME_STACK | (uint64_t)insn.dst.value;
		copies &= ~insn_written_registers(&insn);
		if (is_copy && insn.dst.kind == OPERAND_REGISTER)
			copies |= 1U << insn.dst.reg;
	}
	for (int i = 0; i < arch->saved_count; i++)
		if (copies >> arch->saved[i] & 1)
			return HOME_REGISTER | (uint64_t)i;
	return 0;
}

uint64_t task_kept_argument(const struct task *task, unsigned frame, unsigned index,
			    struct wait *wait)
{
	static const char questions[MAX_ARGUMENTS];
	struct code *code = &task->process->code;
	const struct trace_frame *from = &task->trace.frames.at[frame];
	uint64_t home, address = frame_address(from), value = 0;
	if (!code_recall(code, &questions[index], address, &home))
		home = code_remember(code, &questions[index], address,
				     find_home(code, address, index));
	uint64_t where = home & HOME_MASK;
	if (home & HOME_STACK)
		return task_read(task, from->sp + where, &value, sizeof(value)) ? value : 0;
	if (home & HOME_REGISTER && from->known >> where & 1)
		return from->saved[where];
	wait->wants_registers |= home && task->sample.blocked;
	return 0;
}
