#include "binary/expression.h"

#include <dwarf.h>

enum { MAX_DEPTH = 16, MAX_OPERATIONS = 256 };

int expression_register(struct expression expression)
{
	const Dwarf_Op *op = expression.ops;
	if (expression.count == 1 && op->atom == DW_OP_regx && op->number <= MAX_REGISTERS)
		return (int)op->number;
	return expression.count == 1 && op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31
		       ? op->atom - DW_OP_reg0
		       : -1;
}

static bool read_register(struct expression_frame *frame, uint64_t number, uint64_t offset,
			  uint64_t *ret)
{
	if (number == (uint64_t)frame->arch->program_counter) {
		*ret = frame->registers->pc + offset;
		return true;
	}
	if (number >= (uint64_t)frame->arch->register_count)
		return false;
	frame->lacked_register = !register_known(frame->registers, (int)number);
	*ret = frame->registers->value[number] + offset;
	return !frame->lacked_register;
}

static bool read_frame_base(const struct expression_frame *frame, uint64_t offset, uint64_t *ret)
{
	struct expression_frame without = *frame;
	without.frame_base.count = 0;
	struct place base;
	if (!expression_place(&without, frame->frame_base, &base))
		return false;
	*ret = base.number + offset;
	return true;
}

// False also for an operation that does more than push a number.
static bool push(struct expression_frame *frame, const Dwarf_Op *op, uint64_t *ret)
{
	uint8_t atom = op->atom;
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return read_register(frame, (uint64_t)atom - DW_OP_breg0, op->number, ret);
	if (atom == DW_OP_bregx)
		return read_register(frame, op->number, op->number2, ret);
	if (atom == DW_OP_fbreg)
		return read_frame_base(frame, op->number, ret);
	if (atom == DW_OP_call_frame_cfa) {
		*ret = frame->cfa;
		return *ret;
	}
	bool is_literal = atom >= DW_OP_lit0 && atom <= DW_OP_lit31;
	*ret = is_literal ? (uint64_t)atom - DW_OP_lit0 : op->number;
	return is_literal || (atom >= DW_OP_const1u && atom <= DW_OP_consts);
}

// The operators that compilers, linkers and libc use.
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
static uint64_t *run(struct expression_frame *frame, const Dwarf_Op *op, const uint64_t *bottom,
		     uint64_t *top)
{
	if (push(frame, op, top))
		return top + 1;
	if (top == bottom)
		return NULL;
	switch (op->atom) {
	case DW_OP_stack_value:
		return top;
	case DW_OP_plus_uconst:
		top[-1] += op->number;
		return top;
	case DW_OP_deref:
		return frame->read(frame->source, top[-1], &top[-1]) ? top : NULL;
	case DW_OP_drop:
		return top - 1;
	default:
		return top - bottom >= 2 && combine(op->atom, &top[-2], top[-1]) ? top - 1 : NULL;
	}
}

bool expression_place(struct expression_frame *frame, struct expression expression,
		      struct place *ret)
{
	int number = expression_register(expression);
	ret->is_value = number >= 0;
	if (ret->is_value)
		return read_register(frame, (uint64_t)number, 0, &ret->number);
	uint64_t stack[MAX_DEPTH], *top = stack;
	for (size_t i = 0; i < expression.count; i++)
		if (i == MAX_OPERATIONS || top == stack + MAX_DEPTH ||
		    !(top = run(frame, &expression.ops[i], stack, top)))
			return false;
	if (top == stack)
		return false;
	ret->number = frame->arch->pointer_size == 4 ? (uint32_t)top[-1] : top[-1];
	ret->is_value = expression.ops[expression.count - 1].atom == DW_OP_stack_value;
	return true;
}

bool expression_contents(struct expression_frame *frame, struct expression expression,
			 uint64_t *ret)
{
	struct place place;
	if (!expression_place(frame, expression, &place))
		return false;
	*ret = place.number;
	return place.is_value || frame->read(frame->source, place.number, ret);
}
