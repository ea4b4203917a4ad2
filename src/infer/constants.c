#include "infer/constants.h"

#include "infer/calls.h"

enum { LARGEST_FUNCTION = 1 << 17, MAX_DEPTH = 1 };

struct scan {
	struct code *code;
	struct extent body;
	int number, depth;
	uint64_t begun[MAX_REGISTERS]; // the first part of an address, in this run of code
	bool was_saved;
	int64_t saved_at; // from the stack pointer
};

static uint64_t find_constant(struct code *code, struct extent body, uint64_t before, int number,
			      int depth);

static uint64_t base_value(const struct scan *scan, const struct insn *insn, int base)
{
	const struct arch *arch = scan->code->arch;
	if (scan->begun[base] || base == scan->number || scan->depth == MAX_DEPTH)
		return scan->begun[base];
	for (int i = 0; i < arch->saved_count; i++)
		if (arch->saved[i] == base)
			return find_constant(scan->code, scan->body, insn->address, base,
					     scan->depth + 1);
	return 0;
}

// The register to which insn adds the value of its src, or NO_REGISTER.
static int base_of(const struct insn *insn)
{
	const struct operand *src = &insn->src;
	if (insn->op == INSN_ADDRESS && src->kind == OPERAND_MEMORY && src->index == NO_REGISTER &&
	    !src->per_thread)
		return src->reg;
	bool adds = insn->op == INSN_ADD && src->kind == OPERAND_CONSTANT &&
		    insn->left.kind == OPERAND_REGISTER;
	return adds ? insn->left.reg : NO_REGISTER;
}

static uint64_t constant_result(const struct scan *scan, const struct insn *insn)
{
	if ((insn->op == INSN_ADDRESS && operand_is_global(&insn->src)) ||
	    (insn->op == INSN_MOVE && insn->src.kind == OPERAND_CONSTANT))
		return (uint64_t)insn->src.value;
	uint64_t base = base_of(insn) == NO_REGISTER ? 0 : base_value(scan, insn, base_of(insn));
	return base ? base + (uint64_t)insn->src.value : 0;
}

// Where on the stack insn keeps our register, measured while the frame is there.
static bool stack_slot(const struct scan *scan, const struct insn *insn, bool loads, int64_t *ret)
{
	const struct operand *memory = loads ? &insn->src : &insn->dst;
	bool is_pair = insn->op == (loads ? INSN_LOAD_PAIR : INSN_STORE_PAIR);
	bool is_second = is_pair && operand_is_register(&insn->extra, scan->number);
	*ret = memory->value - (insn->advance < 0 ? insn->advance : 0) + is_second * memory->size;
	return (is_pair || insn->op == INSN_MOVE) && memory->kind == OPERAND_MEMORY &&
	       memory->reg == scan->code->arch->stack_pointer &&
	       (is_second || operand_is_register(loads ? &insn->dst : &insn->src, scan->number));
}

static bool restores(const struct scan *scan, const struct insn *insn)
{
	int64_t slot;
	return insn->op == INSN_POP ||
	       (scan->was_saved && stack_slot(scan, insn, true, &slot) && slot == scan->saved_at);
}

static void note_begun(struct scan *scan, const struct insn *insn, uint32_t written)
{
	bool ends_run = insn->op >= INSN_CALL && insn->op != INSN_BRANCH;
	for (int i = 0; (ends_run || written) && i < MAX_REGISTERS; i++)
		if (ends_run || written >> i & 1)
			scan->begun[i] = 0;
	if (insn->begins_address && insn->dst.kind == OPERAND_REGISTER)
		scan->begun[insn->dst.reg] = (uint64_t)insn->src.value;
}

static uint64_t find_constant(struct code *code, struct extent body, uint64_t before, int number,
			      int depth)
{
	struct scan scan = {.code = code, .body = body, .number = number, .depth = depth};
	uint64_t earlier = 0, latest = 0;
	each_insn (insn, code, body, LARGEST_FUNCTION) {
		if (!insn.length || body.end - body.start > LARGEST_FUNCTION)
			return 0;
		if (!latest && !scan.was_saved)
			scan.was_saved = stack_slot(&scan, &insn, false, &scan.saved_at);
		uint32_t written = insn_written_registers(&insn);
		if (written >> number & 1 && !restores(&scan, &insn)) {
			bool completes = base_of(&insn) == number;
			if ((!latest && insn.address >= before) ||
			    (!completes && earlier && earlier != latest))
				return 0;
			earlier = completes ? earlier : latest;
			latest = operand_is_register(&insn.dst, number)
					 ? constant_result(&scan, &insn)
					 : 0;
			if (!target_module(code->target, latest))
				return 0;
		}
		note_begun(&scan, &insn, written);
	}
	return earlier && earlier != latest ? 0 : latest;
}

struct value missing_register(struct code *code, uint64_t address, int number)
{
	static const char questions[MAX_REGISTERS];
	uint64_t global;
	if (!code_recall(code, &questions[number], address, &global))
		global = code_remember(
			code, &questions[number], address,
			find_constant(code, function_around(code, address), address, number, 0));
	return global ? value_of(global) : value_unknown(FROM_DOUBT | FROM_MISSING);
}
