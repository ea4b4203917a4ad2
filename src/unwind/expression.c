#include "unwind/expression.h"

#include <dwarf.h>

enum { MAX_DEPTH = 16 };

static bool read_register(struct walk *walk, uint64_t number, uint64_t offset, uint64_t *ret)
{
	const struct arch *arch = walk->code->arch;
	if (number == (uint64_t)arch->program_counter) {
		*ret = walk->registers.pc + offset;
		return true;
	}
	if (number >= (uint64_t)arch->register_count)
		return false;
	walk->needs_register = !register_known(&walk->registers, (int)number);
	*ret = walk->registers.value[number] + offset;
	return !walk->needs_register;
}

// The operators that compilers, linkers and libc use in unwind entries.
static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left <<= right & 63;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

// Runs one operation on the values below top. Returns the new top, or NULL.
static uint64_t *run(struct walk *walk, const Dwarf_Op *op, uint64_t cfa, const uint64_t *bottom,
		     uint64_t *top)
{
	uint8_t atom = op->atom;
	if (atom == DW_OP_call_frame_cfa) {
		*top = cfa;
		return top + 1;
	}
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
		*top = (uint64_t)atom - DW_OP_lit0;
		return top + 1;
	}
	if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
		*top = op->number;
		return top + 1;
	}
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return read_register(walk, (uint64_t)atom - DW_OP_breg0, op->number, top) ? top + 1
											  : NULL;
	if (atom == DW_OP_bregx || atom == DW_OP_regx)
		return read_register(walk, op->number, atom == DW_OP_bregx ? op->number2 : 0, top)
			       ? top + 1
			       : NULL;
	if (top == bottom)
		return NULL;
	switch (atom) {
	case DW_OP_stack_value:
		return top;
	case DW_OP_plus_uconst:
		top[-1] += op->number;
		return top;
	case DW_OP_deref:
		return walk_read(walk, top[-1], &top[-1]) ? top : NULL;
	case DW_OP_drop:
		return top - 1;
	default:
		return top - bottom >= 2 && combine(atom, &top[-2], top[-1]) ? top - 1 : NULL;
	}
}

bool expression_value(struct walk *walk, struct expression expression, uint64_t cfa, uint64_t *ret)
{
	uint64_t stack[MAX_DEPTH], *top = stack;
	for (size_t i = 0; i < expression.count; i++)
		if (top == stack + MAX_DEPTH ||
		    !(top = run(walk, &expression.ops[i], cfa, stack, top)))
			return false;
	if (top == stack)
		return false;
	*ret = walk->code->arch->pointer_size == 4 ? (uint32_t)top[-1] : top[-1];
	return true;
}

bool expression_contents(struct walk *walk, struct expression expression, uint64_t cfa,
			 uint64_t *ret)
{
	if (!expression_value(walk, expression, cfa, ret))
		return false;
	uint8_t last = expression.ops[expression.count - 1].atom;
	return last == DW_OP_stack_value || last == DW_OP_regx || walk_read(walk, *ret, ret);
}
