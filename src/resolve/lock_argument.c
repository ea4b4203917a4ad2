#include "resolve/lock_argument.h"

#include "infer/calls.h"

enum { MAX_FUNCTION_BYTES = 32 * 1024 };
static const uint64_t UNRELATED = UINT64_C(1) << 63;

// Two registers with the same origin differ by the difference of their offsets.
struct relations {
	uint64_t origin[MAX_REGISTERS], offset[MAX_REGISTERS];
	uint64_t origins;
};

static void forget(struct relations *relations, uint32_t registers)
{
	for (int i = 0; i < MAX_REGISTERS; i++)
		if (registers >> i & 1)
			relations->origin[i] = ++relations->origins;
}

static bool is_whole_register(const struct operand *operand)
{
	return operand->kind == OPERAND_REGISTER && operand->size == sizeof(uint64_t);
}

// The register to which insn adds a constant to make its result, or NO_REGISTER.
static int source_of(const struct insn *insn, uint64_t *added)
{
	const struct operand *src = &insn->src;
	*added = insn->op == INSN_MOVE ? 0 : (uint64_t)src->value;
	if (!is_whole_register(&insn->dst))
		return NO_REGISTER;
	if ((insn->op == INSN_MOVE && is_whole_register(src)) ||
	    (insn->op == INSN_ADDRESS && src->index == NO_REGISTER && !src->per_thread))
		return src->reg;
	if (insn->op == INSN_SUBTRACT)
		*added = -*added;
	bool shifts = insn->op == INSN_ADD || insn->op == INSN_SUBTRACT;
	return shifts && src->kind == OPERAND_CONSTANT && is_whole_register(&insn->left)
		       ? insn->left.reg
		       : NO_REGISTER;
}

static void step(const struct arch *arch, struct relations *relations, const struct insn *insn)
{
	uint64_t added;
	int source = source_of(insn, &added);
	uint32_t lost = insn->clobbers | 1U << arch->stack_pointer;
	if (source != NO_REGISTER) {
		relations->origin[insn->dst.reg] = relations->origin[source];
		relations->offset[insn->dst.reg] = relations->offset[source] + added;
	} else if (insn->op == INSN_CALL || insn->op == INSN_SYSCALL) {
		lost = UINT32_MAX;
		for (int i = 0; i < arch->saved_count; i++)
			lost &= ~(1U << arch->saved[i]);
	} else if (insn->op == INSN_JUMP || insn->op == INSN_RETURN || insn->op == INSN_LEAVE ||
		   insn->op == INSN_TRAP) {
		lost = UINT32_MAX;
	} else {
		lost |= insn_written_registers(insn);
	}
	forget(relations, lost);
}

// Follows the straight run of code that ends in the call: a jump into it could bring anything.
static bool relate(struct code *code, uint64_t call, struct relations *ret)
{
	struct elf_symbol function;
	if (!symbols_function(code->symbols, call, &function) || function.size > MAX_FUNCTION_BYTES)
		return false;
	struct extent body = {function.address, function.address + function.size};
	struct extent run = {body.start, call};
	each_insn (insn, code, body, MAX_FUNCTION_BYTES) {
		uint64_t target = (uint64_t)insn.src.value;
		if (!insn.length)
			return false;
		if ((insn.op == INSN_JUMP || insn.op == INSN_BRANCH) &&
		    insn.src.kind == OPERAND_CONSTANT && target > run.start && target <= call)
			run.start = target;
	}
	forget(ret, UINT32_MAX);
	each_insn (insn, code, run, MAX_FUNCTION_BYTES) {
		if (!insn.length || insn_next(&insn) > call)
			return false;
		step(code->arch, ret, &insn);
	}
	return true;
}

static bool takes_lock_first(const char *callee, const struct lock_kind *kind)
{
	static const struct {
		const struct lock_kind *kind;
		const char *functions;
	} calls[] = {
		{&kind_mutex, "pthread_mutex_*lock mtx_*lock"},
		{&kind_rwlock, "pthread_rwlock_*lock"},
		{&kind_condvar, "pthread_cond_*wait cnd_*wait _ZNSt18condition_variable4wait*"},
		{&kind_semaphore, "sem_*wait"},
		{&kind_barrier, "pthread_barrier_wait"},
	};
	for (size_t i = 0; callee && i < ARRAY_SIZE(calls); i++)
		if (kind == calls[i].kind)
			return symbol_matches(callee, calls[i].functions);
	return false;
}

void registers_from_lock(struct code *code, const struct wait *wait, struct registers *registers)
{
	static const char questions[MAX_SAVED_REGISTERS];
	const struct arch *arch = code->arch;
	struct insn call;
	if (arch->arguments_on_stack || !code_call_before(code, registers->pc, &call) ||
	    !takes_lock_first(code_callee(code, &call).name, wait->kind))
		return;
	struct relations relations = {0};
	bool tried = false, related = false;
	for (int i = 0; i < arch->saved_count; i++) {
		int saved = arch->saved[i], argument = arch->arguments[0];
		uint64_t distance;
		if (!code_recall(code, &questions[i], call.address, &distance)) {
			related = tried ? related : relate(code, call.address, &relations);
			tried = true;
			distance = related && relations.origin[saved] == relations.origin[argument]
					   ? relations.offset[saved] - relations.offset[argument]
					   : UNRELATED;
			code_remember(code, &questions[i], call.address, distance);
		}
		if (distance != UNRELATED && !register_known(registers, saved))
			register_set(registers, saved, wait->address + distance);
	}
}
