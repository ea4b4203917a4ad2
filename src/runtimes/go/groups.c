#include "runtimes/go/groups.h"

#include <sys/param.h>

#include "base/text.h"

enum { DEPTH = 3, MAX_SCANS = 50000, INSTRUCTIONS_PER_PASS = 200000 };

static const char DONE[] = "sync.(*WaitGroup).Done", ADD[] = "sync.(*WaitGroup).Add";

struct search {
	struct go *go;
	long instructions_left; // beyond which the answer is yes
};

// One that it calls, or makes a closure of, as it does to defer a call.
static bool find_callee(struct pclntab *table, const struct insn *insn, struct go_site *ret)
{
	uint64_t address = (uint64_t)insn->src.value;
	if (insn->op == INSN_ADDRESS && insn->src.reg == NO_REGISTER)
		address = pclntab_covers(table, address) ? address
							 : pclntab_number(table, address, 8);
	else if ((insn->op != INSN_CALL && insn->op != INSN_JUMP) ||
		 insn->src.kind != OPERAND_CONSTANT)
		return false;
	return pclntab_site(table, address, ret) && ret->entry == address;
}

// What is left of an inlined Done is its call of Add.
static bool is_inlined_done(struct pclntab *table, uint64_t address)
{
	struct frame named[MAX_INLINED];
	return pclntab_frames(table, &(struct trace_frame){.pc = address, .exact = true}, named) &&
	       name_matches(named->function, DONE);
}

static bool may_finish(struct search *search, const struct go_site *site, unsigned depth)
{
	struct go *go = search->go;
	if (name_matches(site->name, DONE))
		return true;
	if (!depth || site->part != PART_OTHER || site->package)
		return false;
	const bool *known = cache_find(&go->finishers, site->entry, depth);
	if (known)
		return *known;
	// On other CPUs a closure's address is made in several steps.
	bool found = site->defers && go->process->target->arch->link_register != NO_REGISTER;
	for (uint64_t pc = site->entry; pc < site->end && !found;) {
		struct insn insn = code_decode_alone(go->table.code, pc);
		struct go_site callee;
		found = search->instructions_left-- <= 0 ||
			(find_callee(&go->table, &insn, &callee) && callee.entry != site->entry &&
			 (name_matches(callee.name, ADD) ? is_inlined_done(&go->table, pc)
							 : may_finish(search, &callee, depth - 1)));
		pc += insn.length ?: MAX(go->table.quantum, 1);
	}
	return *(bool *)cache_add(&go->finishers, MAX_SCANS, site->entry, depth, sizeof(found)) =
		       found;
}

static bool stack_may_finish(struct search *search, const struct stack *stack)
{
	for (size_t i = 0; i < stack->count; i++) {
		struct go_site site;
		if (!stack->frames[i].inlined &&
		    pclntab_site(&search->go->table, stack->frames[i].pc - 1, &site) &&
		    may_finish(search, &site, DEPTH))
			return true;
	}
	return stack->cut;
}

bool any_goroutine_may_finish(struct go *go)
{
	struct search search = {go, INSTRUCTIONS_PER_PASS};
	const struct stack *last = NULL;
	vec_each (each, &go->list.all) {
		const struct coroutine *coroutine = *each;
		if (coroutine->is_runtimes || coroutine->wait.kind == &kind_wait_group ||
		    coroutine->stack == last)
			continue;
		last = coroutine->stack;
		if (stack_may_finish(&search, last))
			return true;
	}
	return false;
}
