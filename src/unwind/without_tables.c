// Steps out of code that has no unwind tables, by following it to its return instruction.
#include "code/functions.h"
#include "unwind/walk.h"

enum { MAX_STEPS = 3000, MAX_PATHS = 64, MAX_PUSHES = 16 };

// One way through the function. Only the stack pointer and the saved registers matter.
struct path {
	struct registers registers;
	int pushes; // values that the path itself pushed, and that are not in the copy
};

struct search {
	struct walk *walk;
	struct path waiting[MAX_PATHS];
	size_t waiting_count;
	VEC(uint64_t) branches_taken;
};

static void forget(struct registers *registers, int number)
{
	registers->known &= ~(1U << number);
}

static void pop(struct search *search, struct path *path, int number)
{
	const struct arch *arch = search->walk->code->arch;
	uint64_t *sp = &path->registers.value[arch->stack_pointer], value;
	if (path->pushes > 0)
		path->pushes--; // a tail-called function restores what it saved
	else if (number >= 0 && stack_copy_read(search->walk->copy, *sp, &value, sizeof(value)))
		register_set(&path->registers, number, value);
	*sp += arch->pointer_size;
}

// Applies an instruction that sets a register; false if that loses the stack pointer.
static bool compute(const struct arch *arch, const struct insn *insn, struct registers *registers)
{
	int dst = insn->dst.kind == OPERAND_REGISTER ? insn->dst.reg : NO_REGISTER;
	const struct operand *src = &insn->src;
	bool from_register = (insn->op == INSN_MOVE && src->kind == OPERAND_REGISTER) ||
			     (insn->op == INSN_ADDRESS && src->kind == OPERAND_MEMORY &&
			      src->index == NO_REGISTER && src->reg != NO_REGISTER);
	registers->known &= ~insn->clobbers;
	if (dst == NO_REGISTER)
		return true;
	if (dst == arch->stack_pointer && src->kind == OPERAND_CONSTANT && insn->op == INSN_ADD)
		registers->value[dst] += (uint64_t)src->value;
	else if (dst == arch->stack_pointer && src->kind == OPERAND_CONSTANT &&
		 insn->op == INSN_SUBTRACT)
		registers->value[dst] -= (uint64_t)src->value;
	else if (from_register && insn->dst.size == arch->pointer_size &&
		 register_known(registers, src->reg))
		register_set(registers, dst, registers->value[src->reg] + (uint64_t)src->value);
	else
		forget(registers, dst);
	return register_known(registers, arch->stack_pointer);
}

static bool first_visit(struct search *search, uint64_t address)
{
	vec_each (seen, &search->branches_taken)
		if (*seen == address)
			return false;
	vec_push(&search->branches_taken, address);
	return true;
}

static bool take_return(struct walk *walk, struct registers *registers)
{
	const struct arch *arch = walk->code->arch;
	uint64_t sp = registers->value[arch->stack_pointer];
	struct registers caller = {0};
	if (sp < walk_last(walk)->sp || !walk_read(walk, sp, &caller.pc) ||
	    !is_return_address(walk->code, caller.pc))
		return false;
	register_set(&caller, arch->stack_pointer, sp + arch->pointer_size);
	for (int i = 0; i < arch->saved_count; i++)
		if (register_known(registers, arch->saved[i]))
			register_set(&caller, arch->saved[i], registers->value[arch->saved[i]]);
	walk_push(walk, &caller, false);
	return true;
}

// Runs one instruction. False at the end of a path that did not return.
static bool advance(struct search *search, struct path *path, const struct insn *insn)
{
	const struct arch *arch = search->walk->code->arch;
	struct registers *registers = &path->registers;
	registers->pc = insn_next(insn);
	switch (insn->op) {
	case INSN_UNKNOWN:
	case INSN_TRAP:
	case INSN_RETURN:
		return false;
	case INSN_JUMP:
		registers->pc = (uint64_t)insn->src.value;
		return insn->src.kind == OPERAND_CONSTANT && first_visit(search, insn->address);
	case INSN_BRANCH:
		if (!first_visit(search, insn->address))
			return false;
		if (search->waiting_count < MAX_PATHS) {
			struct path *other = &search->waiting[search->waiting_count++];
			*other = *path;
			other->registers.pc = (uint64_t)insn->src.value;
		}
		return true;
	case INSN_PUSH:
		registers->value[arch->stack_pointer] -= arch->pointer_size;
		return ++path->pushes < MAX_PUSHES;
	case INSN_LEAVE:
		if (!register_known(registers, arch->frame_pointer))
			return false;
		registers->value[arch->stack_pointer] = registers->value[arch->frame_pointer];
		pop(search, path, arch->frame_pointer);
		return true;
	case INSN_POP:
		pop(search, path, insn->dst.kind == OPERAND_REGISTER ? insn->dst.reg : NO_REGISTER);
		return true;
	default:
		return compute(arch, insn, registers);
	}
}

static bool follow_to_return(struct walk *walk)
{
	struct search search = {
		.walk = walk, .waiting = {{walk->registers, 0}}, .waiting_count = 1};
	bool found = false;
	for (int budget = MAX_STEPS; search.waiting_count && budget > 0 && !found;) {
		struct path path = search.waiting[--search.waiting_count];
		struct insn insn;
		do
			insn = code_decode(walk->code, path.registers.pc);
		while (advance(&search, &path, &insn) && budget-- > 0);
		found = insn.op == INSN_RETURN && take_return(walk, &path.registers);
	}
	vec_free(&search.branches_taken);
	return found;
}

static bool follow_frame_pointer(struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	if (!register_known(&walk->registers, arch->frame_pointer)) {
		walk->needs_register = true;
		return false;
	}
	uint64_t pointer = walk->registers.value[arch->frame_pointer], outer;
	struct registers caller = {0};
	if (pointer < walk_last(walk)->sp || pointer >= walk->copy->stack_end ||
	    !walk_read(walk, pointer, &outer) ||
	    !walk_read(walk, pointer + arch->pointer_size, &caller.pc) ||
	    !code_is_executable(walk->code, caller.pc))
		return false;
	// Interpreters push return addresses that follow no call.
	if (target_module(walk->code->target, caller.pc) &&
	    !is_return_address(walk->code, caller.pc))
		return false;
	register_set(&caller, arch->frame_pointer, outer);
	register_set(&caller, arch->stack_pointer, pointer + 2 * arch->pointer_size);
	walk_push(walk, &caller, false);
	return true;
}

static bool leave_signal_frame(struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	uint64_t sp = walk_last(walk)->sp, value;
	struct registers caller = {0};
	for (int i = 0; i < arch->register_count; i++) {
		if (!walk_read(walk, sp + arch->signal_frame_slot[i], &value))
			return false;
		register_set(&caller, i, value);
	}
	if (!walk_read(walk, sp + arch->signal_frame_pc, &caller.pc))
		return false;
	walk_push(walk, &caller, true);
	return true;
}

bool step_without_tables(struct walk *walk)
{
	uint64_t pc = walk_last(walk)->pc;
	if (is_signal_trampoline(walk->code, pc))
		return leave_signal_frame(walk);
	if (target_module(walk->code->target, pc) && follow_to_return(walk))
		return true;
	return follow_frame_pointer(walk);
}
