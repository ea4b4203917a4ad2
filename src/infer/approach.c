#include "infer/approach.h"

#include "infer/calls.h"

enum { LARGEST_FUNCTION = 1 << 15, MAX_SWEEPS = 16 };

static bool leads_on(const struct approach *approach, struct code *code, const struct insn *insn)
{
	bool jumps = insn->op == INSN_JUMP || insn->op == INSN_BRANCH;
	if (jumps && !leaves_function(code, insn, resolve_callee(code, insn, 0)) &&
	    (insn->src.kind != OPERAND_CONSTANT ||
	     approach_has(approach, (uint64_t)insn->src.value)))
		return true;
	return insn->op != INSN_JUMP && insn->op != INSN_RETURN && insn->op != INSN_TRAP &&
	       insn_next(insn) < approach->body.end && approach_has(approach, insn_next(insn));
}

bool approach_find(struct approach *ret, struct code *code, uint64_t within_goal)
{
	struct extent body = function_around(code, within_goal);
	*ret = (struct approach){.body = body};
	if (!body.end || body.end - body.start > LARGEST_FUNCTION)
		return false;
	VEC(uint64_t) starts = {0};
	bool decoded = true, changed = true;
	each_insn (insn, code, body, LARGEST_FUNCTION) {
		decoded &= insn.length != 0;
		vec_push(&starts, insn.address);
		ret->goal = insn.address <= within_goal ? insn.address : ret->goal;
	}
	ret->leads = allocate(body.end - body.start, 1);
	ret->leads[ret->goal - body.start] = true;
	for (int sweep = 0; decoded && changed && sweep < MAX_SWEEPS; sweep++) {
		changed = false;
		for (size_t i = starts.count; i-- > 0;) {
			uint8_t *leads = &ret->leads[starts.at[i] - body.start];
			struct insn insn = code_decode(code, starts.at[i]);
			if (!*leads && leads_on(ret, code, &insn))
				*leads = changed = true;
		}
	}
	vec_free(&starts);
	return !changed;
}

void approach_deinit(struct approach *approach)
{
	free(approach->leads);
}
