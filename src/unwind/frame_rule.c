// Runs the code on made-up values, one for each register and far apart, so that any later value
// shows which register it came from.
//
// Nothing marks a call that never returns, and the next function's code follows it. The ABI gives
// that away: the stack is 16-aligned at every call, and a word off at a function's start and
// return.
#include "unwind/frame_rule.h"

#include "base/hash.h"

enum { MAX_STEPS = 8000, MAX_PATHS = 512, MAX_PUSHES = 16, MAX_CASES = 256 };
enum { STACK_ALIGNMENT = 16, MAX_OFFSET = 1 << 27, MAX_FUNCTION = 4096, MAX_PROLOGUE = 64 };
enum { SPACING = 48, LONGEST_PADDING = 15 };
enum { STEP_EFFORT = 32 }; // where a check of one visited place is 1
// Added to an address, stands for what was there before the run.
static const uint64_t CONTENTS = 1ULL << 60;

struct slot {
	uint64_t address, value; // 0 when unknown
};

// One way through the function.
struct path {
	struct registers registers;
	struct slot pushed[MAX_PUSHES];
	int pushes;
	uint64_t aligned;      // a value of sp that is known to be aligned, or 0
	uint64_t table, cases; // of a switch that is about to jump
};

struct search {
	struct code *code;
	VEC(struct path) waiting;
	VEC(uint64_t) visited;
	long effort;
};

static uint64_t initial(int number)
{
	return (uint64_t)(number + 1) << SPACING;
}

static int origin(uint64_t value)
{
	return (int)((value + MAX_OFFSET) >> SPACING) - 1;
}

static uint64_t value_of(const struct path *path, int number)
{
	return number >= 0 ? path->registers.value[number] : 0;
}

static uint64_t plus(uint64_t value, int64_t more)
{
	return value ? value + (uint64_t)more : 0;
}

static void push(const struct arch *arch, struct path *path, const struct operand *from)
{
	uint64_t value = from->kind == OPERAND_REGISTER ? value_of(path, from->reg) : 0;
	uint64_t *sp = &path->registers.value[arch->stack_pointer];
	*sp = plus(*sp, -(int64_t)arch->pointer_size);
	while (*sp && path->pushes && path->pushed[path->pushes - 1].address <= *sp)
		path->pushes--;
	if (*sp && path->pushes < MAX_PUSHES)
		path->pushed[path->pushes++] = (struct slot){*sp, value};
}

static void pop(const struct arch *arch, struct path *path, int number)
{
	uint64_t *sp = &path->registers.value[arch->stack_pointer];
	uint64_t value = *sp ? *sp + CONTENTS : 0;
	for (int i = 0; i < path->pushes; i++)
		if (path->pushed[i].address == *sp)
			value = path->pushed[i].value;
	*sp = plus(*sp, arch->pointer_size);
	if (number >= 0)
		path->registers.value[number] = value;
}

static void clobber(struct path *path, uint32_t set)
{
	for (int i = 0; i < MAX_REGISTERS; i++)
		if (set >> i & 1)
			path->registers.value[i] = 0;
}

static uint64_t result_of(const struct arch *arch, const struct path *path, const struct insn *insn)
{
	const struct operand *src = &insn->src;
	if (insn->op == INSN_ADDRESS && operand_is_global(src))
		return (uint64_t)src->value;
	if (insn->dst.size != arch->pointer_size)
		return 0;
	if (insn->op == INSN_MOVE && src->kind == OPERAND_REGISTER)
		return value_of(path, src->reg);
	if (insn->op == INSN_ADDRESS && src->index == NO_REGISTER)
		return plus(value_of(path, src->reg), src->value);
	if ((insn->op == INSN_ADD || insn->op == INSN_SUBTRACT) && src->kind == OPERAND_CONSTANT)
		return plus(value_of(path, insn->dst.reg),
			    insn->op == INSN_ADD ? src->value : -src->value);
	return 0;
}

static void compute(const struct arch *arch, struct path *path, const struct insn *insn)
{
	const struct operand *src = &insn->src;
	if (insn->op == INSN_COMPARE && src->kind == OPERAND_CONSTANT)
		path->cases = (uint64_t)src->value + 1;
	if (insn->op == INSN_MOVE_SIGNED && src->kind == OPERAND_MEMORY && src->scale == 4)
		path->table = value_of(path, src->reg);
	uint64_t result = insn->dst.kind == OPERAND_REGISTER ? result_of(arch, path, insn) : 0;
	clobber(path, insn->clobbers);
	if ((insn->op == INSN_EXCHANGE || insn->op == INSN_EXCHANGE_ADD) &&
	    src->kind == OPERAND_REGISTER)
		path->registers.value[src->reg] = 0;
	if (insn->dst.kind == OPERAND_REGISTER)
		path->registers.value[insn->dst.reg] = result;
}

static bool call(const struct arch *arch, struct path *path)
{
	uint32_t kept = 1U << arch->stack_pointer;
	for (int i = 0; i < arch->saved_count; i++)
		kept |= 1U << arch->saved[i];
	clobber(path, ~kept);
	uint64_t sp = value_of(path, arch->stack_pointer);
	if (origin(sp) != arch->stack_pointer)
		return true;
	path->aligned = path->aligned ?: sp;
	return (sp - path->aligned) % STACK_ALIGNMENT == 0;
}

static bool first_visit(struct search *search, const struct path *path, uint64_t address)
{
	uint64_t key =
		hash_mix(hash_mix(0, address), value_of(path, search->code->arch->stack_pointer));
	search->effort += (long)search->visited.count;
	vec_each (seen, &search->visited)
		if (*seen == key)
			return false;
	vec_push(&search->visited, key);
	return true;
}

static void fork_to(struct search *search, const struct path *path, uint64_t address)
{
	if (search->waiting.count >= MAX_PATHS)
		return;
	vec_push(&search->waiting, *path);
	vec_last(&search->waiting)->registers.pc = address;
}

// A switch's table holds offsets from itself, or addresses in code that is not relocatable.
static void fork_to_cases(struct search *search, const struct path *path, const struct operand *to)
{
	struct code *code = search->code;
	bool absolute = to->kind == OPERAND_MEMORY && to->reg == NO_REGISTER && to->scale == 8;
	for (uint64_t i = 0; i < path->cases && path->cases <= MAX_CASES; i++) {
		uint64_t address;
		int32_t offset;
		if (absolute && code_read_constant(code, (uint64_t)to->value + 8 * i, &address, 8))
			fork_to(search, path, address);
		else if (!absolute && code_read_constant(code, path->table + 4 * i, &offset, 4))
			fork_to(search, path, path->table + (uint64_t)offset);
	}
}

// Runs one instruction. False at the end of the path.
static bool advance(struct search *search, struct path *path, const struct insn *insn)
{
	const struct arch *arch = search->code->arch;
	path->registers.pc = insn_next(insn);
	switch (insn->op) {
	case INSN_UNKNOWN:
	case INSN_TRAP:
	case INSN_RETURN:
		return false;
	case INSN_JUMP:
		if (!first_visit(search, path, insn->address))
			return false;
		if (insn->src.kind != OPERAND_CONSTANT && !operand_is_global(&insn->src))
			fork_to_cases(search, path, &insn->src);
		path->registers.pc = (uint64_t)insn->src.value;
		return insn->src.kind == OPERAND_CONSTANT;
	case INSN_BRANCH:
		if (!first_visit(search, path, insn->address))
			return false;
		fork_to(search, path, (uint64_t)insn->src.value);
		return true;
	case INSN_CALL:
		return call(arch, path);
	case INSN_PUSH:
		push(arch, path, &insn->src);
		return true;
	case INSN_LEAVE:
		path->registers.value[arch->stack_pointer] = value_of(path, arch->frame_pointer);
		pop(arch, path, arch->frame_pointer);
		return true;
	case INSN_POP:
		pop(arch, path, insn->dst.kind == OPERAND_REGISTER ? insn->dst.reg : NO_REGISTER);
		return true;
	default:
		compute(arch, path, insn);
		return true;
	}
}

static uint64_t slot_rule(const struct arch *arch, uint64_t return_slot, uint64_t address)
{
	uint64_t rule = (return_slot - address) / arch->pointer_size - 1 + RULE_FIRST_SLOT;
	return address < return_slot && rule < 1 << RULE_BITS ? rule : RULE_LOST;
}

static union frame_rule make_rule(const struct arch *arch, int base, uint64_t offset,
				  uint64_t saved)
{
	if (base < 0 || base >= arch->register_count || offset >= MAX_OFFSET)
		return (union frame_rule){.packed = 0};
	return (union frame_rule){.valid = true,
				  .base = (unsigned)base & 31,
				  .offset = offset & (MAX_OFFSET - 1),
				  .saved = saved & ((1 << 30) - 1)};
}

// For a path that has come from the frame's pc to a return.
static union frame_rule rule_at_return(const struct arch *arch, const struct path *path)
{
	uint64_t sp = value_of(path, arch->stack_pointer), saved = 0;
	int base = origin(sp);
	if (base == arch->stack_pointer && path->aligned &&
	    (sp - path->aligned) % STACK_ALIGNMENT != STACK_ALIGNMENT - arch->pointer_size)
		base = NO_REGISTER;
	for (int i = 0; i < arch->saved_count; i++) {
		uint64_t value = value_of(path, arch->saved[i]);
		saved |= (value == initial(arch->saved[i]) ? RULE_UNCHANGED
							   : slot_rule(arch, sp, value - CONTENTS))
			 << RULE_BITS * i;
	}
	return make_rule(arch, base, sp - initial(base), saved);
}

// For a path that has come from the function's start to the frame's pc.
static union frame_rule rule_at_pc(const struct arch *arch, const struct path *path)
{
	uint64_t entry = initial(arch->stack_pointer), saved = 0;
	int base = value_of(path, arch->stack_pointer) ? arch->stack_pointer : arch->frame_pointer;
	for (int i = 0; i < arch->saved_count; i++) {
		// One that was not pushed may be intact on this path only, but then it is on all.
		uint64_t wanted = initial(arch->saved[i]);
		uint64_t rule =
			value_of(path, arch->saved[i]) == wanted ? RULE_UNCHANGED : RULE_LOST;
		for (int j = path->pushes - 1; j >= 0; j--)
			if (path->pushed[j].value == wanted &&
			    path->pushed[j].address >= value_of(path, arch->stack_pointer))
				rule = slot_rule(arch, entry, path->pushed[j].address);
		saved |= rule << RULE_BITS * i;
	}
	return make_rule(arch, base, entry - value_of(path, base), saved);
}

static bool leaves_function(const struct insn *insn)
{
	return insn->op == INSN_RETURN || (insn->op == INSN_JUMP && operand_is_global(&insn->src));
}

// Runs from start until goal, or until a return when goal is 0.
static union frame_rule run(struct code *code, uint64_t start, uint64_t goal, uint64_t aligned,
			    long *effort_left)
{
	const struct arch *arch = code->arch;
	struct search search = {.code = code};
	struct path path = {.aligned = aligned};
	union frame_rule rule = {.packed = 0};
	for (int i = 0; i < arch->register_count; i++)
		path.registers.value[i] = initial(i);
	fork_to(&search, &path, start);
	for (int budget = MAX_STEPS; search.waiting.count && budget > 0 && !rule.valid;) {
		path = search.waiting.at[--search.waiting.count];
		for (bool alive = true; alive && !rule.valid && budget-- > 0;) {
			struct insn insn = code_decode(code, path.registers.pc);
			if (goal && insn.address == goal)
				rule = rule_at_pc(arch, &path);
			else if (!goal && leaves_function(&insn))
				rule = rule_at_return(arch, &path);
			alive = advance(&search, &path, &insn);
			search.effort += STEP_EFFORT;
		}
	}
	*effort_left -= search.effort;
	vec_free(&search.waiting);
	vec_free(&search.visited);
	return rule;
}

union frame_rule rule_from_return(struct code *code, uint64_t pc, bool exact, long *effort_left)
{
	static const char questions[2];
	union frame_rule rule = {.packed = 0};
	uint64_t aligned = exact ? 0 : initial(code->arch->stack_pointer);
	if (!code_recall(code, &questions[exact], pc, &rule.packed) && *effort_left > 0)
		rule.packed = code_remember(code, &questions[exact], pc,
					    run(code, pc, 0, aligned, effort_left).packed);
	return rule;
}

static union frame_rule run_from_start(struct code *code, uint64_t start, uint64_t pc,
				       long *effort_left)
{
	return run(code, start, pc, initial(code->arch->stack_pointer) + code->arch->pointer_size,
		   effort_left);
}

union frame_rule rule_from_start(struct code *code, uint64_t start, uint64_t pc, long *effort_left)
{
	static const char question;
	union frame_rule rule = {.packed = 0};
	uint64_t pair = hash_mix(hash_mix(0, start), pc);
	if (!code_recall(code, &question, pair, &rule.packed) && *effort_left > 0)
		rule.packed = code_remember(code, &question, pair,
					    run_from_start(code, start, pc, effort_left).packed);
	return rule;
}

static bool may_start_function(struct code *code, uint64_t address)
{
	for (unsigned length = 1; length <= LONGEST_PADDING; length++) {
		struct insn before = code_decode(code, address - length);
		if (before.length == length &&
		    (before.op == INSN_NOP || before.op == INSN_TRAP || before.op >= INSN_CALL))
			return true;
	}
	return false;
}

union frame_rule rule_from_prologue(struct code *code, uint64_t pc, long *effort_left)
{
	static const char question;
	union frame_rule best = {.packed = 0};
	if (code_recall(code, &question, pc, &best.packed) || *effort_left <= 0)
		return best;
	// A start in the middle of the prologue gives too small a frame, so look a little further.
	uint64_t limit = pc - MAX_FUNCTION;
	for (uint64_t start = pc - 1; start > limit && code_is_executable(code, start); start--) {
		if (*effort_left <= 0) {
			best.packed = 0; // it may be from the middle of the prologue
			break;
		}
		if (!may_start_function(code, start))
			continue;
		union frame_rule rule = run_from_start(code, start, pc, effort_left);
		if (!rule.valid ||
		    (rule.offset + code->arch->pointer_size) % STACK_ALIGNMENT != 0 ||
		    (best.valid && rule.offset <= best.offset))
			continue;
		best = rule;
		limit = start - MAX_PROLOGUE;
	}
	code_remember(code, &question, pc, best.packed);
	return best;
}
