// The names and arguments of calls that are under way.
#include "code/functions.h"
#include "locks/family.h"

enum { ARGUMENT_INSNS = 8, PROLOGUE = 40, MAX_FUNCTION_BYTES = 1 << 16 };

static const char *name_called(struct code *code, uint64_t return_address)
{
	static const char question;
	uint64_t name;
	struct insn call;
	if (!code_recall(code, &question, return_address, &name)) {
		bool found = code_call_before(code, return_address, &call);
		name = code_remember(code, &question, return_address,
				     found ? (uintptr_t)code_callee(code, &call).name : 0);
	}
	return (const char *)name;
}

const char *task_called_as(const struct task *task, unsigned frame)
{
	const struct trace *trace = &task->trace;
	bool has_caller = frame + 1 < trace->frames.count && !trace->frames.at[frame + 1].exact;
	return has_caller ? name_called(&task->process->code, trace->frames.at[frame + 1].pc)
			  : NULL;
}

static uint64_t stack_argument(const struct task *task, unsigned frame, unsigned index)
{
	uint64_t value = 0, word = pointer_size(task->process);
	if (!task_read(task, task->trace.frames.at[frame].sp + index * word, &value, word))
		return 0;
	return value;
}

static bool evaluate(const struct task *task, const struct registers *registers,
		     const struct insn *insn, uint64_t *ret)
{
	const struct operand *from = &insn->src, *left = &insn->left;
	if (insn->op == INSN_ADD && from->kind == OPERAND_CONSTANT &&
	    left->kind == OPERAND_REGISTER) {
		*ret = registers->value[left->reg] + (uint64_t)from->value;
		return register_known(registers, left->reg);
	}
	bool has_base = from->kind != OPERAND_CONSTANT && from->reg != NO_REGISTER;
	if ((insn->op != INSN_MOVE && insn->op != INSN_ADDRESS) || from->kind >= OPERAND_OPAQUE ||
	    (has_base && !register_known(registers, from->reg)))
		return false;
	*ret = has_base ? registers->value[from->reg] : 0;
	if (from->kind == OPERAND_REGISTER)
		return true;
	*ret += (uint64_t)from->value;
	if (from->kind == OPERAND_CONSTANT)
		return true;
	return from->index == NO_REGISTER && !from->per_thread &&
	       (insn->op == INSN_ADDRESS || task_read(task, *ret, ret, sizeof(*ret)));
}

// Unless it is on the stack, this replays the few instructions before the call.
uint64_t task_call_argument(const struct task *task, unsigned frame, unsigned index)
{
	if (frame >= task->trace.frames.count)
		return 0;
	struct code *code = &task->process->code;
	uint64_t pc = task->trace.frames.at[frame].pc;
	struct extent body;
	if (code->arch->arguments_on_stack)
		return stack_argument(task, frame, index);
	if (!code_function(code, pc - 1, &body) || pc - body.start > MAX_FUNCTION_BYTES)
		return 0;
	struct insn recent[ARGUMENT_INSNS];
	size_t count = 0;
	for (struct insn insn = code_decode(code, body.start); insn_next(&insn) < pc;
	     insn = code_decode(code, insn_next(&insn))) {
		if (!insn.length)
			return 0;
		recent[count++ % ARGUMENT_INSNS] = insn;
		if (insn.op >= INSN_CALL)
			count = 0;
	}
	struct registers registers = trace_registers(&task->trace, code->arch, frame);
	for (size_t i = count > ARGUMENT_INSNS ? count - ARGUMENT_INSNS : 0; i < count; i++) {
		const struct insn *insn = &recent[i % ARGUMENT_INSNS];
		uint64_t value;
		bool known = insn->dst.kind == OPERAND_REGISTER &&
			     evaluate(task, &registers, insn, &value);
		registers.known &= ~insn_written_registers(insn);
		if (known)
			register_set(&registers, insn->dst.reg, value);
	}
	int argument = code->arch->arguments[index];
	return register_known(&registers, argument) ? registers.value[argument] : 0;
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
	uint64_t at = body.start;
	for (int i = 0; i < PROLOGUE; i++) {
		struct insn insn = code_decode(code, at);
		if (!insn.length || insn.op == INSN_CALL || insn.op == INSN_JUMP)
			break;
		at = insn_next(&insn);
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
