#include "code/exclusive.h"

struct run {
	const struct insn *load;
	uint32_t written; // since the load, which is included
	struct operand expected;
	bool compared, guarded;
	const struct insn
		*writer[MAX_REGISTERS]; // of each register, if it is a function of old ones
};

// Whether the operand had the same value before the load.
static bool is_old(const struct run *run, const struct operand *operand)
{
	return operand->kind == OPERAND_CONSTANT ||
	       ((operand->kind == OPERAND_REGISTER || operand->kind == OPERAND_FIELD) &&
		!(run->written >> operand->reg & 1));
}

static bool is_loaded(const struct run *run, const struct operand *operand)
{
	return run->load->dst.kind == OPERAND_REGISTER &&
	       operand_is_register(operand, run->load->dst.reg) && !run->writer[operand->reg];
}

// What insn combines with the loaded value, or NULL.
static const struct operand *partner(const struct run *run, const struct insn *insn)
{
	if (is_loaded(run, &insn->left) && is_old(run, &insn->src))
		return &insn->src;
	bool commutes = insn->op != INSN_SUBTRACT;
	return commutes && is_loaded(run, &insn->src) && is_old(run, &insn->left) ? &insn->left
										  : NULL;
}

static bool note_branch(struct run *run, const struct insn *insn)
{
	if (run->guarded || insn->condition > IF_NOT_EQUAL)
		return false;
	run->guarded = true;
	if (insn->left.kind == OPERAND_NONE)
		return run->compared;
	run->expected = operand_constant(0, run->load->src.size);
	return is_loaded(run, &insn->left);
}

// False if the run is not one that we know.
static bool note(struct run *run, const struct insn *insn)
{
	static const struct insn obscure = {.op = INSN_OTHER};
	if (insn->op == INSN_BRANCH)
		return note_branch(run, insn);
	if (insn->op == INSN_UNKNOWN || insn->op >= INSN_CALL || insn->clobbers ||
	    insn->dst.kind == OPERAND_MEMORY)
		return false;
	const struct operand *other = partner(run, insn);
	if (insn->sets_flags && !run->guarded) {
		run->compared = insn->op == INSN_COMPARE && other;
		run->expected = other ? *other : run->expected;
	}
	bool updates = insn->op >= INSN_ADD && insn->op <= INSN_XOR && other;
	bool copies = insn->op == INSN_MOVE && is_old(run, &insn->src);
	if (insn->dst.kind == OPERAND_REGISTER)
		run->writer[insn->dst.reg] = updates || copies ? insn : &obscure;
	run->written |= insn_written_registers(insn);
	return true;
}

static void fuse(const struct run *run, const struct insn *store, struct insn *load)
{
	const struct insn *writer =
		store->src.kind == OPERAND_REGISTER ? run->writer[store->src.reg] : NULL;
	struct insn whole = *load;
	whole.dst = whole.left = load->src;
	whole.extra = load->dst;
	whole.clobbers = insn_written_registers(load);
	whole.atomic = true;
	if (writer ? writer->op == INSN_MOVE : is_old(run, &store->src)) {
		whole.op = run->guarded ? INSN_COMPARE_EXCHANGE : INSN_EXCHANGE;
		whole.src = writer ? writer->src : store->src;
		whole.left = run->guarded ? run->expected : whole.left;
	} else if (writer && writer->op != INSN_OTHER && !run->guarded) {
		whole.op = writer->op == INSN_ADD ? INSN_EXCHANGE_ADD : writer->op;
		whole.src = operand_is_register(&writer->left, load->dst.reg) ? writer->src
									      : writer->left;
	} else {
		return;
	}
	whole.left.size = whole.src.size = whole.dst.size;
	*load = whole;
}

void fuse_exclusive(struct insn *load, struct insn (*decode)(void *context, uint64_t address),
		    void *context)
{
	struct run run = {.load = load, .written = insn_written_registers(load)};
	struct insn after[MAX_EXCLUSIVE_RUN];
	uint64_t at = insn_next(load);
	for (struct insn *insn = after; insn < after + MAX_EXCLUSIVE_RUN; insn++) {
		*insn = decode(context, at);
		if (insn->exclusive == EXCLUSIVE_STORE && insn->dst.reg == load->src.reg &&
		    insn->dst.size == load->src.size && !(run.written >> load->src.reg & 1))
			fuse(&run, insn, load);
		if (insn->exclusive || !note(&run, insn))
			return;
		// The store is wherever the code goes when it finds what it expects.
		bool jumps = insn->op == INSN_BRANCH && insn->condition == IF_EQUAL;
		at = jumps ? (uint64_t)insn->src.value : insn_next(insn);
	}
}
