#include "runtimes/go/ahead.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "code/functions.h"

enum { MAX_DEPTH = 5, STEPS_PER_CALL = 1500, MAX_JUNCTIONS = 400, MAX_CASES = 128 };
enum { STEPS_PER_FRAME = 12000 };
enum { SMALL_FUNCTION = 256, LARGEST_CALLEE = 4096, LARGEST_SCANNED = 1 << 16 };
enum { SCAN_DEPTH = 2, MAX_SCANS = 50000 };
// Go's own calling convention, in DWARF's numbers.
enum { FIRST_ARGUMENT = 0, X86_SECOND = 3, X86_CLOSURE = 1, ARM_SECOND = 1, ARM_CLOSURE = 26 };
enum { X86_BARRIER_RESULT = 11, ARM_BARRIER_RESULT = 25 };

struct path {
	struct ledger ledger;
	bool queued;
	struct machine machine; // last, as only the part in use is copied
};

typedef VEC(struct path *) path_list;

// One call of a function.
struct run {
	struct lookahead *ahead;
	struct go_site function; // all zero for C
	int depth;
	long last_step;	       // what steps_left may fall to
	unsigned own_deferred; // the ledger's deferred calls from there on are this function's
	path_list junctions, returned;
	ledger_list lost;
};

static bool is_lock_update(const struct insn *insn)
{
	return insn->exclusive ? insn->exclusive == EXCLUSIVE_LOAD : insn->atomic;
}

// The method of package sync that an atomic update was inlined from, or PART_OTHER. On x86-64 the
// compiler may give the update its caller's place, but not the branch on its result.
static enum go_part method_of_update(struct go *go, const struct insn *update)
{
	enum { FURTHEST_BRANCH = 12 };
	struct go_site site;
	if (!pclntab_site(&go->table, update->address, &site))
		return PART_OTHER;
	if (site.method || go->process->target->arch->link_register != NO_REGISTER)
		return site.method;
	struct insn insn = *update;
	for (int i = 0; i < FURTHEST_BRANCH; i++) {
		insn = code_decode_alone(go->table.code, insn_next(&insn));
		if (insn.op == INSN_BRANCH)
			return pclntab_site(&go->table, insn.address, &site) ? site.method
									     : PART_OTHER;
		if (is_lock_update(&insn) || insn.op == INSN_CALL || insn.op == INSN_JUMP ||
		    insn.op == INSN_RETURN)
			break;
	}
	return PART_OTHER;
}

static bool is_worth_entering(const struct go_site *callee, const struct go_site *caller)
{
	return callee->part == PART_OTHER && callee->end - callee->entry <= LARGEST_CALLEE &&
	       !(callee->package & ~caller->package);
}

static unsigned scan(struct go *go, const struct go_site *site, unsigned depth);

static unsigned scan_insn(struct go *go, const struct insn *insn, const struct go_site *function,
			  unsigned depth)
{
	struct go_site site;
	if (is_lock_update(insn))
		return method_of_update(go, insn) ? MENTIONS_LOCKS : 0;
	if (insn->op != INSN_CALL && insn->op != INSN_JUMP)
		return 0;
	uint64_t target = (uint64_t)insn->src.value;
	if (insn->src.kind != OPERAND_CONSTANT)
		return MENTIONS_POINTERS;
	if ((target >= function->entry && target < function->end) ||
	    !pclntab_site(&go->table, target, &site))
		return 0;
	if (part_locks(site.part) || part_unlocks(site.part) || site.part == PART_CALL_C)
		return MENTIONS_LOCKS;
	return depth && is_worth_entering(&site, function)
		       ? scan(go, &site, depth - 1) & MENTIONS_LOCKS
		       : 0;
}

static unsigned scan(struct go *go, const struct go_site *site, unsigned depth)
{
	const unsigned *known = cache_find(&go->mentions, site->entry, depth);
	if (known)
		return *known;
	unsigned mentions = site->end - site->entry > LARGEST_SCANNED ? MENTIONS_LOCKS : 0;
	for (uint64_t pc = site->entry; pc < site->end && !(mentions & MENTIONS_LOCKS);) {
		struct insn insn = code_decode_alone(go->table.code, pc);
		mentions |= scan_insn(go, &insn, site, depth);
		pc += insn.length ?: MAX(go->table.quantum, 1);
	}
	return *(unsigned *)cache_add(&go->mentions, MAX_SCANS, site->entry, depth,
				      sizeof(mentions)) = mentions;
}

unsigned function_mentions(struct go *go, const struct go_site *site)
{
	return scan(go, site, SCAN_DEPTH) | (site->defers ? MENTIONS_POINTERS : 0);
}

static bool is_x86(const struct run *run)
{
	return run->ahead->world.arch->link_register == NO_REGISTER;
}

static struct value *stack_pointer(struct path *path)
{
	return &path->machine.registers[path->machine.world->arch->stack_pointer];
}

static void path_copy(struct path *to, const struct path *from)
{
	to->ledger = from->ledger;
	machine_copy(&to->machine, &from->machine);
}

// Paths meet only if their ledgers agree. Returns false when there is no room.
static bool join(path_list *paths, const struct path *path)
{
	vec_each (known, paths) {
		if ((*known)->machine.pc != path->machine.pc ||
		    memcmp(&(*known)->ledger, &path->ledger, sizeof(path->ledger)) != 0)
			continue;
		(*known)->queued |= machine_merge(&(*known)->machine, &path->machine);
		return true;
	}
	if (paths->count == MAX_JUNCTIONS)
		return false;
	struct path *added = reallocate(NULL, 1, sizeof(*added));
	path_copy(added, path);
	added->queued = true;
	vec_push(paths, added);
	return true;
}

static void free_paths(path_list *paths)
{
	vec_each (path, paths)
		free(*path);
	vec_free(paths);
}

static void lose(struct run *run, const struct path *path)
{
	vec_push(&run->lost, path->ledger);
}

static void go_to(struct run *run, struct path *path, uint64_t pc)
{
	path->machine.pc = pc;
	if (!join(pc ? &run->junctions : &run->returned, path))
		lose(run, path);
}

static void forget_registers(struct path *path)
{
	struct value sp = *stack_pointer(path);
	for (int i = 0; i < MAX_REGISTERS; i++)
		path->machine.registers[i] = value_unknown(0);
	*stack_pointer(path) = sp;
	path->machine.flags_known = false;
}

static bool use_lock(struct run *run, struct path *path, enum go_part method, struct value address)
{
	bool shared = method == PART_READ_LOCK || method == PART_READ_UNLOCK;
	if (part_is_method(method) == run->ahead->on_channels)
		return true;
	lock_use use = address.known == 8 ? use_of(address.bits, shared) : 0;
	if (part_unlocks(method) || method == PART_PLAIN_RECEIVE)
		return ledger_release(&path->ledger, use);
	if (use && !ledger_find(&path->ledger, use))
		refute(&run->ahead->refuted, use);
	return ledger_take(&path->ledger, use);
}

// An atomic update in an inlined method stands for the whole method.
static bool use_inlined_lock(struct run *run, struct path *path, const struct insn *insn)
{
	enum go_part method = method_of_update(run->ahead->go, insn);
	if (!part_locks(method) && !part_unlocks(method))
		return true;
	struct value address = machine_address(
		&path->machine, insn->dst.kind == OPERAND_MEMORY ? &insn->dst : &insn->src);
	if (method == PART_READ_LOCK || method == PART_READ_UNLOCK)
		address.bits -= RWMUTEX_READERS;
	return use_lock(run, path, method, address);
}

static void run_paths(struct run *run);

// Adds the paths that come back to ret. False if we cannot follow them all.
static bool enter(struct run *caller, const struct path *path, uint64_t address, path_list *ret)
{
	struct lookahead *ahead = caller->ahead;
	struct run run = {ahead, .depth = caller->depth + 1,
			  .last_step =
				  ahead->steps_left -
				  MIN((ahead->steps_left - caller->last_step) / 2, STEPS_PER_CALL),
			  .own_deferred = path->ledger.deferred_count};
	if (run.depth > MAX_DEPTH)
		return false;
	if (!pclntab_site(&ahead->go->table, address, &run.function))
		run.function = (struct go_site){0};
	struct path inside;
	path_copy(&inside, path);
	struct value sp = *stack_pointer(&inside);
	stack_pointer(&inside)->bits -= is_x86(caller) ? 8 : 0;
	go_to(&run, &inside, address);
	run_paths(&run);
	bool whole = !run.lost.count && run.returned.count;
	for (size_t i = 0; whole && i < run.returned.count; i++) {
		*stack_pointer(run.returned.at[i]) = sp;
		machine_drop_dead_stack(&run.returned.at[i]->machine);
		whole = join(ret, run.returned.at[i]);
	}
	free_paths(&run.junctions);
	free_paths(&run.returned);
	vec_free(&run.lost);
	return whole;
}

static void come_back(struct run *run, struct path *path, path_list *ret)
{
	path->machine.pc = 0;
	if (!join(ret, path))
		lose(run, path);
}

static void call(struct run *run, struct path *path, struct value target, path_list *ret);

static void call_deferred(struct run *run, struct path *path, path_list *ret)
{
	struct ledger *ledger = &path->ledger;
	if (ledger->deferred_count <= run->own_deferred) {
		come_back(run, path, ret);
		return;
	}
	uint64_t closure = ledger->deferred[--ledger->deferred_count];
	ledger->deferred[ledger->deferred_count] = 0;
	forget_registers(path);
	path->machine.registers[is_x86(run) ? X86_CLOSURE : ARM_CLOSURE] = value_of(closure);
	path_list after = {0};
	call(run, path, closure ? machine_load(&path->machine, closure, 8) : value_unknown(0),
	     &after);
	vec_each (next, &after)
		call_deferred(run, *next, ret);
	free_paths(&after);
}

static bool defer(struct run *run, struct path *path, enum go_part how)
{
	struct value closure = path->machine.registers[FIRST_ARGUMENT];
	if (how == PART_DEFER_ON_STACK && closure.known == 8)
		closure = machine_load(&path->machine,
				       closure.bits + run->ahead->go->layout.defer.function, 8);
	if (path->ledger.deferred_count == MAX_DEFERRED)
		return false;
	path->ledger.deferred[path->ledger.deferred_count++] =
		closure.known == 8 ? closure.bits : 0;
	return true;
}

static void call_c(struct run *run, struct path *path, struct callee callee, path_list *ret)
{
	const struct pclntab *table = &run->ahead->go->table;
	bool unlocks = symbol_matches(callee.name, "pthread_mutex_unlock");
	if (unlocks || symbol_matches(callee.name, "pthread_mutex_*lock")) {
		if (!use_lock(run, path, unlocks ? PART_UNLOCK : PART_LOCK,
			      machine_argument(&path->machine, 0))) {
			lose(run, path);
			return;
		}
	} else if (callee.address >= table->start && callee.address < table->end &&
		   !name_matches(callee.name, "_cgo_topofstack") &&
		   enter(run, path, callee.address, ret)) {
		return;
	}
	machine_skip_call(&path->machine);
	come_back(run, path, ret);
}

static void call(struct run *run, struct path *path, struct value target, path_list *ret)
{
	struct go *go = run->ahead->go;
	struct value *registers = path->machine.registers;
	struct go_site site = {.part = PART_RUNTIME};
	if (target.known == 8 && !pclntab_site(&go->table, target.bits, &site))
		site.part = PART_RUNTIME;
	bool defers = site.part == PART_DEFER_ON_STACK || site.part == PART_DEFER_ON_HEAP;
	uint64_t size = site.end - site.entry;
	if (site.part == PART_NO_RETURN)
		return;
	if (site.part == PART_RUN_DEFERRED) {
		call_deferred(run, path, ret);
		return;
	}
	if (site.part == PART_CALL_C && registers[FIRST_ARGUMENT].known == 8) {
		uint64_t function = registers[FIRST_ARGUMENT].bits;
		machine_set_argument(&path->machine, 0,
				     registers[is_x86(run) ? X86_SECOND : ARM_SECOND]);
		call_c(run, path, (struct callee){.address = function}, ret);
		return;
	}
	if (is_worth_entering(&site, &run->function) &&
	    (size <= SMALL_FUNCTION || function_mentions(go, &site) & MENTIONS_LOCKS) &&
	    enter(run, path, target.bits, ret))
		return;
	if ((defers && !defer(run, path, site.part)) ||
	    ((part_locks(site.part) || part_unlocks(site.part) || site.part == PART_PLAIN_SEND ||
	      site.part == PART_PLAIN_RECEIVE) &&
	     !use_lock(run, path, site.part, registers[FIRST_ARGUMENT]))) {
		lose(run, path);
		return;
	}
	if (site.part != PART_KEEPS_REGISTERS)
		forget_registers(path);
	else
		registers[is_x86(run) ? X86_BARRIER_RESULT : ARM_BARRIER_RESULT] = value_unknown(0);
	if (defers)
		registers[FIRST_ARGUMENT] = value_of(0); // or else it has recovered from a panic
	come_back(run, path, ret);
}

// Goes on at next, which is 0 after a tail call.
static void make_call(struct run *run, struct path *path, const struct insn *insn, uint64_t next)
{
	path_list after = {0};
	if (run->function.name)
		call(run, path, machine_operand(&path->machine, &insn->src), &after);
	else
		call_c(run, path, code_callee(run->ahead->world.code, insn), &after);
	vec_each (back, &after)
		go_to(run, *back, next);
	free_paths(&after);
}

static bool is_inside(const struct run *run, uint64_t address)
{
	return address >= run->function.entry && address < run->function.end;
}

// The cases of a switch are in a table.
static void take_every_case(struct run *run, struct path *path, struct operand slot)
{
	size_t count = 0;
	slot.index = NO_REGISTER;
	for (; slot.kind == OPERAND_MEMORY && count < MAX_CASES; count++, slot.value += 8) {
		struct value target = machine_operand(&path->machine, &slot);
		if (target.known < 8 || !is_inside(run, target.bits))
			break;
		go_to(run, path, target.bits);
	}
	if (!count || count == MAX_CASES)
		lose(run, path);
}

static void jump(struct run *run, struct path *path, const struct insn *insn)
{
	struct value target = machine_operand(&path->machine, &insn->src);
	if (insn->src.kind == OPERAND_MEMORY && insn->src.index != NO_REGISTER)
		take_every_case(run, path, insn->src);
	else if (run->function.name
			 ? target.known == 8 && is_inside(run, target.bits)
			 : insn->src.kind == OPERAND_CONSTANT &&
				   !symbol_matches(code_callee(run->ahead->world.code, insn).name,
						   "pthread_*"))
		go_to(run, path, target.bits);
	else if (target.known < 8)
		lose(run, path);
	else
		make_call(run, path, insn, 0);
}

static void branch(struct run *run, struct path *path, const struct insn *insn)
{
	struct value taken = machine_branches(&path->machine, insn);
	bool both = taken.known < 8 || taken.origin & FROM_SHARED;
	if (both || taken.bits)
		go_to(run, path, (uint64_t)insn->src.value);
	if (both || !taken.bits)
		go_to(run, path, insn_next(insn));
}

// As far as the next transfer of control.
static void run_block(struct run *run, struct path *path)
{
	struct lookahead *ahead = run->ahead;
	for (;;) {
		struct insn insn = code_decode(ahead->world.code, path->machine.pc);
		if (ahead->steps_left-- <= run->last_step || insn.op == INSN_UNKNOWN ||
		    insn.op == INSN_SYSCALL ||
		    (run->function.name && !is_inside(run, insn.address)) ||
		    (is_lock_update(&insn) && !use_inlined_lock(run, path, &insn)))
			lose(run, path);
		else if (insn.op == INSN_CALL)
			make_call(run, path, &insn, insn_next(&insn));
		else if (insn.op == INSN_JUMP)
			jump(run, path, &insn);
		else if (insn.op == INSN_BRANCH)
			branch(run, path, &insn);
		else if (insn.op == INSN_RETURN)
			go_to(run, path, 0);
		else if (insn.op != INSN_TRAP) {
			machine_execute(&path->machine, &insn);
			continue;
		}
		return;
	}
}

// The lowest address first, so that most paths have met before any goes on.
static void run_paths(struct run *run)
{
	for (;;) {
		struct path *next = NULL, path;
		vec_each (junction, &run->junctions)
			if ((*junction)->queued &&
			    (!next || (*junction)->machine.pc < next->machine.pc))
				next = *junction;
		if (!next || (run->depth && run->lost.count))
			return;
		next->queued = false;
		path_copy(&path, next);
		run_block(run, &path);
	}
}

static void begin(struct run *run, struct path *path, size_t frame)
{
	struct world *world = &run->ahead->world;
	const struct trace *trace = &world->task->trace;
	const struct trace_frame *real = &trace->frames.at[frame];
	pclntab_site(&run->ahead->go->table, frame_address(real), &run->function);
	memset(&path->machine, 0, offsetof(struct machine, cells));
	path->machine.world = world;
	for (int i = 0; !frame && real->exact && i < MAX_REGISTERS; i++)
		if (register_known(trace_top(trace), i))
			path->machine.registers[i] = value_of(trace_top(trace)->value[i]);
	*stack_pointer(path) = value_of(real->sp);
}

static void finish(struct run *run, struct endings *ret)
{
	*ret = (struct endings){.lost = run->lost};
	vec_each (path, &run->returned)
		vec_push(&ret->returned, (*path)->ledger);
	vec_each (path, &run->junctions)
		vec_push(&ret->passed, (*path)->ledger);
	free_paths(&run->junctions);
	free_paths(&run->returned);
}

void run_frame(struct lookahead *ahead, size_t frame, const struct ledger *ledger,
	       struct endings *ret)
{
	struct run run = {ahead, .last_step = MAX(ahead->steps_left - STEPS_PER_FRAME, 0)};
	struct path path;
	path.ledger = *ledger;
	begin(&run, &path, frame);
	go_to(&run, &path, ahead->world.task->trace.frames.at[frame].pc);
	run_paths(&run);
	finish(&run, ret);
}

void run_deferred(struct lookahead *ahead, size_t frame, const struct ledger *ledger,
		  struct endings *ret)
{
	struct run run = {.ahead = ahead};
	struct path path;
	path.ledger = *ledger;
	begin(&run, &path, frame);
	call_deferred(&run, &path, &run.returned);
	finish(&run, ret);
}

void endings_deinit(struct endings *endings)
{
	vec_free(&endings->returned);
	vec_free(&endings->lost);
	vec_free(&endings->passed);
}
