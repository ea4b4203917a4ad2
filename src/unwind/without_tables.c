// Steps out of code that has no unwind tables, as nearly all of musl has none.
#include "code/functions.h"
#include "unwind/frame_rule.h"
#include "unwind/methods.h"

enum { SEARCHED_WORDS = 128, MAX_STUB_BYTES = 32, MAX_STUB_INSNS = 8 };

// Steps to the caller if the rule leads to a return address.
static bool apply(struct walk *walk, union frame_rule rule)
{
	const struct arch *arch = walk->code->arch;
	const struct registers *now = &walk->registers;
	if (!rule.valid)
		return false;
	if (!register_known(now, rule.base)) {
		walk->needs_register = true;
		return false;
	}
	uint64_t slot = now->value[rule.base] + rule.offset;
	struct registers caller = {0};
	if (slot < walk_last(walk)->sp || !walk_read(walk, slot, &caller.pc) ||
	    !is_return_address(walk->code, caller.pc))
		return false;
	register_set(&caller, arch->stack_pointer, slot + arch->pointer_size);
	for (int i = 0; i < arch->saved_count; i++) {
		int number = arch->saved[i];
		uint64_t how = (uint64_t)rule.saved >> RULE_BITS * i & ((1 << RULE_BITS) - 1),
			 value;
		if (how == RULE_UNCHANGED && register_known(now, number))
			register_set(&caller, number, now->value[number]);
		else if (how >= RULE_FIRST_SLOT &&
			 walk_read(walk, slot - (how - RULE_FIRST_SLOT + 1) * arch->pointer_size,
				   &value))
			register_set(&caller, number, value);
	}
	walk_push(walk, &caller, false);
	return true;
}

// A return address on the stack names the function that it called. If that function's code leads
// here with just that much stack in use, it is no leftover.
static bool find_direct_caller(struct walk *walk)
{
	struct code *code = walk->code;
	const struct trace_frame frame = *walk_last(walk);
	uint64_t word = 0, size = code->arch->pointer_size;
	for (uint64_t offset = 0;
	     offset < SEARCHED_WORDS * size && walk_peek(walk, frame.sp + offset, &word);
	     offset += size) {
		struct insn call;
		if (!code_is_executable(code, word) || !code_call_before(code, word, &call))
			continue;
		uint64_t start = code_callee(code, &call).address;
		if (target_module(code->target, start) != target_module(code->target, frame.pc))
			continue;
		union frame_rule rule = rule_from_start(code, start, frame.pc, &walk->effort_left);
		if (rule.base == code->arch->stack_pointer && rule.offset == offset &&
		    apply(walk, rule))
			return true;
	}
	return false;
}

// The first instruction from address on that may go elsewhere; INSN_UNKNOWN if it is far.
static struct insn end_of_block(struct code *code, uint64_t address)
{
	for (int i = 0; i < MAX_STUB_INSNS; i++) {
		struct insn insn = code_decode(code, address);
		if (insn.op == INSN_UNKNOWN || insn.op == INSN_TRAP || insn.op >= INSN_CALL)
			return insn;
		address = insn_next(&insn);
	}
	return (struct insn){0};
}

static bool leads_to_call_before(struct code *code, uint64_t from, uint64_t pc)
{
	struct insn call = end_of_block(code, from);
	return call.op == INSN_CALL && insn_next(&call) == pc;
}

// It clears the frame pointer, calls, and then exits.
static bool returns_to_clone(struct code *code, uint64_t pc)
{
	if (end_of_block(code, pc).op != INSN_SYSCALL)
		return false;
	for (uint64_t at = pc - MAX_STUB_BYTES; at < pc; at++) {
		struct insn insn = code_decode(code, at);
		if (insn.op == INSN_XOR &&
		    operand_is_register(&insn.dst, code->arch->frame_pointer) &&
		    operand_is_register(&insn.src, code->arch->frame_pointer) &&
		    leads_to_call_before(code, at, pc))
			return true;
	}
	return false;
}

static bool is_outermost(struct code *code, uint64_t pc)
{
	return (pc - code->target->entry < 2 * (uint64_t)MAX_STUB_BYTES &&
		leads_to_call_before(code, code->target->entry, pc)) ||
	       returns_to_clone(code, pc);
}

// A new thread begins in clone just after the system call, on a stack that holds no caller.
static bool is_newborn(struct code *code, uint64_t pc)
{
	for (uint64_t at = pc; at < pc + MAX_STUB_BYTES;) {
		struct insn insn = code_decode(code, at);
		if (insn.op == INSN_UNKNOWN || insn.op == INSN_TRAP)
			break;
		at = insn_next(&insn);
		if (insn.op == INSN_CALL)
			return returns_to_clone(code, at);
	}
	return false;
}

static bool follow_code(struct walk *walk)
{
	struct code *code = walk->code;
	const struct trace_frame frame = *walk_last(walk);
	struct extent body;
	if (apply(walk, rule_from_return(code, frame.pc, frame.exact, &walk->effort_left)))
		return true;
	if (frame.exact ? is_newborn(code, frame.pc) : is_outermost(code, frame.pc)) {
		walk_end(walk, TRACE_COMPLETE);
		return true;
	}
	if (code_function(code, frame_address(&frame), &body) &&
	    apply(walk, rule_from_start(code, body.start, frame.pc, &walk->effort_left)))
		return true;
	return find_direct_caller(walk) ||
	       apply(walk, rule_from_prologue(code, frame.pc, &walk->effort_left));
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
	if (pointer < walk_last(walk)->sp || pointer >= walk_stack_end(walk) ||
	    !walk_read(walk, pointer, &outer) ||
	    !walk_read(walk, pointer + arch->pointer_size, &caller.pc))
		return false;
	caller.pc &= walk->code_mask;
	if (!code_is_executable(walk->code, caller.pc))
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

// The first frame has a null pointer or a null return address. Or it is clone's, which calls and
// at once exits, and in musl keeps the frame pointer of the parent thread.
static bool ends_chain(struct walk *walk)
{
	struct code *code = walk->code;
	const struct registers *now = &walk->registers;
	int pointer = code->arch->frame_pointer;
	uint64_t record[2];
	uint8_t next[2 * CALL_REACH];
	if (code_read_constant(code, now->pc, next, sizeof(next)) &&
	    arch_call_in_code(code->arch, next, sizeof(next)) == CALL_EXIT &&
	    code_decode(code, now->pc + CALL_REACH).op == INSN_SYSCALL)
		return true;
	return register_known(now, pointer) &&
	       (!now->value[pointer] ||
		(walk_peek(walk, now->value[pointer], &record[0]) &&
		 walk_peek(walk, now->value[pointer] + 8, &record[1]) && !record[0] && !record[1]));
}

// With a link register, the frame pointer and return address may be anywhere in their frame.
static bool follow_frame_record(struct walk *walk)
{
	if (!walk_last(walk)->exact && ends_chain(walk)) {
		walk_end(walk, TRACE_COMPLETE);
		return true;
	}
	walk->sp_is_rough = follow_frame_pointer(walk);
	return walk->sp_is_rough;
}

bool step_without_tables(struct walk *walk)
{
	if (walk->code->arch->link_register != NO_REGISTER)
		return step_by_link_register(walk) ||
		       (!walk->needs_register && follow_frame_record(walk));
	if (target_module(walk->code->target, walk_last(walk)->pc) && follow_code(walk))
		return true;
	return follow_frame_pointer(walk);
}
