// Where a call leaves its return address in a register, a function that calls nothing never puts
// it on the stack. /proc does not give that register, and a stop would send the thread to the back
// of its futex queue. But the caller saved its own return address, which names the caller, and in
// that function we can look for the call.
#include "base/hash.h"
#include "code/functions.h"
#include "unwind/methods.h"

enum { SEARCHED_WORDS = 64, MAX_SCANNED_INSNS = 20000, MAX_TAIL_CALLS = 2 };
enum { GUESSED = 1 }; // marks an address, which is otherwise aligned

struct call_search {
	struct code *code;
	struct unwinder *unwinder;
	uint64_t leaf;
	int budget;
	uint64_t found, function; // the address after the first call, and where its function starts
	bool several, unlike;	  // there are more calls; some would be unwound differently
};

static void note_call(struct call_search *search, uint64_t back, uint64_t function)
{
	if (!search->found) {
		search->found = back;
		search->function = function;
	} else if (back != search->found) {
		search->several = true;
		search->unlike |= function != search->function ||
				  entry_fingerprint(search->unwinder, back - 1) !=
					  entry_fingerprint(search->unwinder, search->found - 1);
	}
}

static void find_calls(struct call_search *search, uint64_t function, int tail_calls)
{
	struct code *code = search->code;
	struct extent body;
	if (!function || !code_function(code, function, &body))
		return;
	for (uint64_t at = body.start; at < body.end; at += code->arch->call_lengths[0]) {
		if (search->budget-- <= 0) {
			search->several = search->unlike = true; // there may be more
			return;
		}
		struct insn insn = code_decode(code, at);
		if (insn.op != INSN_CALL && insn.op != INSN_JUMP)
			continue;
		uint64_t callee = code_callee(code, &insn).address;
		if (!callee || (callee >= body.start && callee < body.end))
			continue;
		if (insn.op == INSN_JUMP && tail_calls < MAX_TAIL_CALLS)
			find_calls(search, callee, tail_calls + 1);
		else if (insn.op == INSN_CALL && code_jumps_to(code, callee, search->leaf))
			note_call(search, insn_next(&insn), body.start);
	}
}

// Where the leaf returns to, if the function that returns to outer has just one call of it. As a
// last resort inside a library, any of several will do if they leave the same frame: the function
// and all its callers are then right, if not the offset.
static uint64_t find_call(struct unwinder *unwinder, const struct walk *walk, uint64_t outer,
			  uint64_t leaf)
{
	static const char questions[2];
	struct code *code = walk->code;
	uint64_t key = hash_mix(hash_mix(0, outer), leaf), answer;
	struct insn call;
	if (code_recall(code, &questions[walk->last_resort], key, &answer))
		return answer;
	struct call_search search = {
		.code = code, .unwinder = unwinder, .leaf = leaf, .budget = MAX_SCANNED_INSNS};
	if (code_call_before(code, outer, &call))
		find_calls(&search, code_callee(code, &call).address, 0);
	const struct module *module = target_module(code->target, search.found);
	bool any_will_do = walk->last_resort && !search.unlike && module && !module->main &&
			   module == target_module(code->target, leaf);
	return code_remember(
		code, &questions[walk->last_resort], key,
		!search.several || any_will_do ? search.found | (search.several ? GUESSED : 0) : 0);
}

bool recover_link_register(struct unwinder *unwinder, struct walk *walk)
{
	struct code *code = walk->code;
	const struct arch *arch = code->arch;
	struct extent leaf;
	if (!walk->leaf_cfa || register_known(&walk->registers, arch->link_register) ||
	    !code_function(code, walk_last(walk)->pc, &leaf))
		return false;
	for (uint64_t offset = 8; offset < 8 * (uint64_t)SEARCHED_WORDS; offset += 8) {
		uint64_t outer, expected;
		int base;
		if (!walk_peek(walk, walk->leaf_cfa + offset, &outer))
			return false;
		outer &= walk->code_mask;
		uint64_t back = code_is_executable(code, outer)
					? find_call(unwinder, walk, outer, leaf.start)
					: 0;
		bool guessed = back & GUESSED;
		back -= guessed;
		if (!back || !entry_return_slot(unwinder, back - 1, &base, &expected))
			continue;
		// The word must be just where that function keeps it, or it is a leftover. An entry
		// in terms of the frame pointer shows that only for a frame with nothing below.
		if (offset != expected || (base != arch->stack_pointer && offset != 8))
			continue;
		walk->guessed_pc = guessed ? back : 0;
		register_set(&walk->registers, arch->link_register, back);
		if (base != arch->stack_pointer)
			register_set(&walk->registers, arch->frame_pointer, walk->leaf_cfa);
		return true;
	}
	return false;
}

// In code with no tables, such as a PLT stub: whether the link register is still as the call of
// this function left it, and has not been saved in a frame.
static bool is_in_leaf(struct walk *walk, uint64_t back)
{
	enum { LONGEST_LEAF = 1024 };
	struct code *code = walk->code;
	const struct registers *now = &walk->registers;
	uint64_t pc = now->pc, saved;
	struct extent body;
	struct insn call;
	if (!code_is_executable(code, back) || !code_call_before(code, back, &call))
		return false;
	if (register_known(now, code->arch->frame_pointer) &&
	    walk_peek(walk, now->value[code->arch->frame_pointer] + 8, &saved) &&
	    (saved & walk->code_mask) == back)
		return false;
	if (code_function(code, back - 1, &body))
		return pc < body.start || pc >= body.end;
	uint64_t callee = call.src.kind == OPERAND_CONSTANT ? (uint64_t)call.src.value : 0;
	return pc - callee < LONGEST_LEAF && !(back > callee && back <= pc);
}

bool step_by_link_register(struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	if (!walk_last(walk)->exact)
		return false;
	walk->needs_register = !register_known(&walk->registers, arch->link_register);
	struct registers caller = walk->registers;
	caller.pc = caller.value[arch->link_register] & walk->code_mask;
	if (walk->needs_register || !is_in_leaf(walk, caller.pc))
		return false;
	// A stub leaves the saved registers alone. A function may have put them aside.
	uint32_t kept = 1U << arch->stack_pointer | 1U << arch->frame_pointer;
	if (code_is_in_stub(walk->code, walk->registers.pc))
		for (int i = 0; i < arch->saved_count; i++)
			kept |= 1U << arch->saved[i];
	caller.known &= kept;
	walk_push(walk, &caller, false);
	walk->sp_is_rough = true;
	return true;
}
