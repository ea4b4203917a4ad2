// They are known by their code, so a stripped program's are too.
#include "code/helpers.h"

static struct insn next(const struct helper_code *code, const struct insn *insn)
{
	return code->decode(code->context, insn_next(insn));
}

// __x86.get_pc_thunk.bx and the like copy their return address to a register.
static bool gives_pc(const struct helper_code *code, const struct insn *first)
{
	const struct operand *from = &first->src;
	return code->arch->link_register == NO_REGISTER && first->op == INSN_MOVE &&
	       first->dst.kind == OPERAND_REGISTER && from->kind == OPERAND_MEMORY &&
	       from->reg == code->arch->stack_pointer && from->index == NO_REGISTER &&
	       !from->value && next(code, first).op == INSN_RETURN;
}

// __aarch64_cas4_acq and the like, from libgcc or compiler-rt, test a flag that says whether the
// CPU has the instruction. It comes next, and the loop that does the same without it comes last.
static bool is_outline_atomic(const struct helper_code *code, struct insn insn, struct insn *ret)
{
	static const uint8_t test[] = {INSN_ADDRESS, INSN_MOVE, INSN_BRANCH};
	if (insn.op == INSN_NOP)
		insn = next(code, &insn);
	uint32_t scratch = 0;
	for (size_t i = 0; i < sizeof(test); i++, insn = next(code, &insn)) {
		bool is_flag = insn.src.kind == OPERAND_MEMORY && insn.src.size == 1;
		if (insn.op != test[i] || (insn.op == INSN_MOVE && !is_flag))
			return false;
		scratch |= insn.dst.kind == OPERAND_REGISTER ? 1U << insn.dst.reg : 0;
	}
	*ret = insn;
	ret->clobbers |= scratch;
	// The test must leave the arguments alone, as a function of the program's own would not.
	return insn.atomic && !insn.exclusive && !(scratch & 0xff) &&
	       next(code, &insn).op == INSN_RETURN;
}

void fold_helper(const struct helper_code *code, struct insn *call)
{
	uint64_t helper = (uint64_t)call->src.value;
	struct insn first = code->decode(code->context, helper), folded;
	if (gives_pc(code, &first)) {
		folded = first;
		folded.op = INSN_ADDRESS;
		folded.begins_address = true;
		folded.src = operand_memory(NO_REGISTER, (int64_t)insn_next(call), first.src.size);
	} else if (!is_outline_atomic(code, first, &folded)) {
		return;
	}
	folded.address = call->address;
	folded.length = call->length;
	folded.clobbers |= call->clobbers;
	folded.folded = true;
	*call = folded;
}
