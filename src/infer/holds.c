#include "infer/holds.h"

#include "infer/calls.h"
#include "infer/explore.h"
#include "infer/frames.h"
#include "infer/past.h"
#include "infer/sought_lock.h"
#include "infer/undo.h"

enum { STEPS_PER_FRAME = 24000, STEPS_PER_THREAD = 48000 };
enum { TICKET_REACH = 128 };

// A thread that waits for the lock will take it and release it once, which proves nothing. That
// release may go on in a slow path, which writes the word again.
enum phase { NOT_TAKEN, TAKING, TAKEN_AGAIN, GIVING_BACK };

// Cheap to follow, and their results often say which thread took the lock.
static const char IDENTITY[] = "pthread_self errno_location omp_get_thread_num*";

struct inquiry {
	struct explorer explorer; // first, for the casts below
	struct sought_lock lock;
	bool is_owner; // the thread is known to hold it, and we only ask where
	bool presumes;
	bool may_be_taking;  // through a register that we lack
	bool by_plain_store; // some release of it is no more than that
	struct hold hold;
};

// A loop that moves from lock to lock is worth unrolling; one that spins on the same is not.
static void note_other_lock(struct machine *machine, struct value address)
{
	machine->releases_seen += address.known == 8 && address.bits != machine->last_lock;
	machine->last_lock = address.bits;
}

static enum action on_release(struct machine *machine)
{
	if (machine->phase == NOT_TAKEN || machine->phase == GIVING_BACK)
		return STOP_FOUND;
	// While it is still taking the lock, this only undoes an attempt.
	if (machine->phase == TAKEN_AGAIN)
		machine->phase = NOT_TAKEN;
	return GO_ON;
}

static enum action on_attempt(struct machine *machine)
{
	if (machine->phase == NOT_TAKEN || machine->phase == GIVING_BACK)
		return STOP_AGAINST;
	machine->phase = TAKEN_AGAIN;
	return GO_ON;
}

// An address that the thread has in a register is no other library's business: it may be the very
// lock that the caller asked for.
static enum action doubt(struct inquiry *inquiry, struct value address)
{
	inquiry->may_be_taking |= address.origin & FROM_MISSING && !inquiry->is_owner &&
				  is_in_plain_sight(&inquiry->explorer);
	return STOP_DOUBT;
}

// Taking a lock by adding needs the old value. A reference count needs it only on the way down.
static bool counts_references(const struct effect *effect)
{
	enum insn_op op = effect->write.insn->op;
	return op == INSN_ADD || op == INSN_SUBTRACT ||
	       (op == INSN_EXCHANGE_ADD &&
		effect->compared[1].bits >> (8 * effect->write.size - 1));
}

// In a stripped static program we cannot tell where a waiter's lock call ends, and walk its frames
// too. They lower the word only to give up, which we would take for the unlock that follows.
static bool may_be_giving_up(const struct inquiry *inquiry, const struct machine *machine)
{
	const struct wait *wait = &inquiry->explorer.world.task->wait;
	return machine->phase == TAKEN_AGAIN && inquiry->explorer.depth == 0 &&
	       inquiry->lock.rule->releases && wait->address == inquiry->lock.address &&
	       !wait->resumes_in_place;
}

static enum action on_word_write(struct inquiry *inquiry, struct machine *machine,
				 const struct write *write)
{
	if (undoes_failed_attempt(&inquiry->explorer, write))
		return GO_ON;
	inquiry->explorer.lacks_register |= write->after.origin & FROM_MISSING;
	if (machine->phase == GIVING_BACK && !(write->after.origin & FROM_COUNTING))
		return GO_ON;
	// A waiter's stale view of the word can make it fail once more, or announce itself.
	bool in_vain = write->before.bits != inquiry->explorer.world.word_value[TAKING] ||
		       write->insn->op == INSN_OR;
	if (!is_release(inquiry->lock.rule, write))
		return machine->phase == TAKING && in_vain ? GO_ON : on_attempt(machine);
	if (may_be_giving_up(inquiry, machine))
		return GO_ON;
	inquiry->hold.subtracts = inquiry->lock.rule->style == WORD_FALLS_TO_ZERO &&
				  write->after.origin & FROM_COUNTING;
	inquiry->by_plain_store |= !write->insn->atomic;
	inquiry->hold.amount = write->before.bits - write->after.bits;
	const struct lock_rule *rule = inquiry->lock.rule;
	bool is_whole = rule->style != WORD_FALLS_TO_ZERO ||
			(!write->after.bits && write->before.bits == rule->value);
	if (machine->phase != TAKEN_AGAIN || is_whole)
		return on_release(machine);
	machine->phase = GIVING_BACK;
	return GO_ON;
}

// A waiter that has got the lock finds its own claim in the word, and not the present holder's. It
// shows what that is by what it subtracts.
static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	const struct lock_rule *rule = ((struct inquiry *)explorer)->lock.rule;
	struct world *world = &explorer->world;
	world->word_value[TAKEN_AGAIN] = rule->value;
	bool adds = insn->op == INSN_ADD || insn->op == INSN_EXCHANGE_ADD;
	if (machine->phase != TAKEN_AGAIN || !insn->atomic || rule->style != WORD_FALLS_TO_ZERO ||
	    !(adds || insn->op == INSN_SUBTRACT) ||
	    !value_is(machine_address(machine, &insn->dst), rule->word))
		return GO_ON;
	struct value operand = machine_operand(machine, &insn->src);
	uint64_t claim = low_bytes(adds ? -operand.bits : operand.bits, insn->dst.size);
	if (operand.known == 8 && claim & ~rule->value && !(claim >> (8 * insn->dst.size - 1)))
		world->word_value[TAKEN_AGAIN] = claim;
	return GO_ON;
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct lock_rule *rule = inquiry->lock.rule;
	const struct write *write = &effect->write;
	if (!effect->writes)
		return GO_ON;
	if (world_hits_word(&explorer->world, write->address, write->size))
		return on_word_write(inquiry, machine, write);

	bool atomic = write->insn->atomic, clears = value_is(write->after, 0);
	if (write->address.known < 8) {
		bool could_be_ours = write->size == rule->word_size &&
				     (atomic || clears || rule->style != WORD_FALLS_TO_ZERO);
		inquiry->hold.lacks_address |=
			could_be_ours && write->address.origin & FROM_MISSING;
		return could_be_ours && atomic && !clears && !counts_references(effect)
			       ? doubt(inquiry, write->address)
			       : GO_ON;
	}
	if (rule->style == WORD_COUNTS_UP && write->insn->op == INSN_EXCHANGE_ADD &&
	    write->address.bits != explorer->world.task->wait.address &&
	    write->address.bits - rule->word + TICKET_REACH <= 2 * TICKET_REACH)
		return STOP_AGAINST;
	if (atomic || (clears && !world_is_stack(&explorer->world, write->address.bits)))
		note_other_lock(machine, write->address);
	return GO_ON;
}

// An unlock of we know not what is of our lock, unless it matches a lock call on the way there.
static enum action presume(struct inquiry *inquiry, struct machine *machine, struct value given,
			   bool releases)
{
	const struct wait *wait = &inquiry->explorer.world.task->wait;
	if (value_is(given, inquiry->lock.rule->handle))
		return releases ? STOP_FOUND : STOP_AGAINST;
	if (given.known < 8 && !releases)
		machine->phase = TAKEN_AGAIN;
	else if (releases && (given.known < 8 ||
			      (given.bits == wait->address && machine->phase == TAKEN_AGAIN)))
		return on_release(machine);
	return GO_ON;
}

static enum action on_named_call(struct inquiry *inquiry, struct machine *machine, bool releases)
{
	const struct lock_rule *rule = inquiry->lock.rule;
	struct value given = handle_given(rule, machine);
	note_other_lock(machine, given);
	enum action action = GO_ON;
	if (inquiry->presumes) {
		action = presume(inquiry, machine, given, releases);
	} else if (given.known < 8) {
		inquiry->hold.lacks_address |= given.origin & FROM_MISSING;
		action = releases ? GO_ON : doubt(inquiry, given);
	} else if (given.bits == rule->handle) {
		action = releases ? on_release(machine) : on_attempt(machine);
	}
	return action == GO_ON ? SKIP_CALL : action;
}

// For a call that we cannot follow. Deep inside some other function, it is about other things.
static bool may_take_lock(struct inquiry *inquiry, const struct machine *machine,
			  struct callee callee)
{
	const struct explorer *explorer = &inquiry->explorer;
	// libc hands its own locks to nobody, and before 2.34 calls libpthread through pointers.
	if (callee.name || inquiry->lock.rule->internal)
		return is_given_lock(&inquiry->lock, machine, 0);
	return (!inquiry->is_owner && is_in_plain_sight(explorer)) ||
	       is_given_lock(&inquiry->lock, machine, OBJECT_REACH);
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct lock_rule *rule = inquiry->lock.rule;
	struct code *code = explorer->world.code;
	if (callee_is(code, callee, rule->releases))
		return on_named_call(inquiry, machine, true);
	if (callee_is(code, callee, rule->acquires))
		return on_named_call(inquiry, machine, false);
	if (!callee.address)
		return may_take_lock(inquiry, machine, callee) ? STOP_DOUBT : SKIP_CALL;
	if (!is_system_code(code, callee.address) || callee_is(code, callee, IDENTITY))
		return GO_ON;
	if (rule->internal)
		return is_system_code(code, explorer->site) ? GO_ON : SKIP_CALL;
	if (!may_work_lock(code, rule, callee))
		return explorer->depth && is_system_code(code, machine->pc) &&
				       is_given_lock(&inquiry->lock, machine, 0)
			       ? GO_ON
			       : SKIP_CALL;
	struct value first = machine_argument(machine, 0);
	note_other_lock(machine, first);
	const struct module *library = target_module(code->target, callee.address);
	bool its_own = library == target_module(code->target, inquiry->lock.address);
	return its_own || is_given_lock(&inquiry->lock, machine, 0) || first.known < 8 ? GO_ON
										       : SKIP_CALL;
}

static const struct question holds_question = {.on_insn = on_insn,
					       .on_effect = on_effect,
					       .on_call = on_call,
					       .ends_waits = true,
					       .unrolls = true};

// Where to begin, and in which phase.
static size_t first_frame(const struct inquiry *inquiry, uint8_t *phase)
{
	const struct task *task = inquiry->explorer.world.task;
	const struct wait *wait = &task->wait;
	*phase = NOT_TAKEN;
	if (inquiry->lock.rule->once_taken)
		return wait->inner_frames;
	// A wait for an event may give up a lock, and take it again before it returns.
	if (!wait->family || wait->kind->role == ROLE_EVENT)
		return 0;
	if (wait->address != inquiry->lock.address)
		return wait->resumes_in_place ? 0 : wait->inner_frames;
	size_t interrupted = frame_past_handler(task);
	if (interrupted)
		return interrupted;
	// We do not follow libc's own loop, but pthread_spin_lock returns with the lock.
	if (wait->resumes_in_place && wait->inner_frames < task->trace.frames.count &&
	    is_system_code(inquiry->explorer.world.code,
			   frame_address(&task->trace.frames.at[wait->inner_frames]))) {
		*phase = TAKEN_AGAIN;
		return wait->inner_frames + 1;
	}
	*phase = wait->resumes_in_place ? TAKING : TAKEN_AGAIN;
	return wait->resumes_in_place ? 0 : wait->inner_frames;
}

// Part-way through a library's lock or unlock, only that code can tell how far the thread has got.
static bool is_worth_exploring(struct inquiry *inquiry, const struct trace_frame *frame)
{
	struct code *code = inquiry->explorer.world.code;
	const struct lock_rule *rule = inquiry->lock.rule;
	uint64_t address = frame_address(frame);
	if (frame->signal || !target_module(code->target, address))
		return false;
	return rule->internal || !is_system_code(code, address) ||
	       (rule->word && !inquiry->is_owner && is_in_rule_call(code, rule, address));
}

// The same, where we do not know the library's code for what it is.
static bool is_inside_lock_call(struct inquiry *inquiry, const struct trace_frame *frame)
{
	struct code *code = inquiry->explorer.world.code;
	struct insn call;
	if (frame->exact || !code_call_before(code, frame->pc, &call))
		return false;
	struct callee callee = resolve_callee(code, &call, 0);
	return may_work_lock(code, inquiry->lock.rule, callee) ||
	       call_end(code, &call, callee) != CALL_RETURNS;
}

static bool may_take_again(const struct task *task, size_t frame)
{
	return task->wait.kind == &kind_condvar && frame < task->wait.inner_frames;
}

static bool walk_frames(struct inquiry *inquiry, size_t first, uint8_t phase)
{
	struct explorer *explorer = &inquiry->explorer;
	const struct task *task = explorer->world.task;
	const struct trace *trace = &task->trace;
	struct machine machine;
	if (first >= trace->frames.count)
		return false;
	machine_start(&machine, &explorer->world, first);
	machine.phase = phase;
	bool found = false, returned = false, skipped = false, unsure_of_return = false;
	const struct module *doubted = NULL;
	bool in_known_wait = task->wait.family && !task->wait.resumes_in_place;

	for (size_t at = first; at < trace->frames.count && explorer->steps_left > 0; at++) {
		const struct trace_frame *frame = &trace->frames.at[at];
		// A lock in one of its own frames ends with that frame, and the room is used again.
		if (world_is_stack(&explorer->world, inquiry->lock.address) &&
		    frame->sp > inquiry->lock.address)
			break;
		if (!is_worth_exploring(inquiry, frame)) {
			skipped = true;
			returned = unsure_of_return = false;
			continue;
		}
		if (skipped && !in_known_wait && is_inside_lock_call(inquiry, frame))
			return false;
		if (unsure_of_return && !frame->exact &&
		    !call_is_meant_to_return(explorer->world.code, frame->pc))
			return false;
		in_known_wait = skipped = false;
		machine_resume(&machine, at, returned);
		struct outcome outcome = explore(explorer, &machine, STEPS_PER_FRAME);
		if (outcome.found && !found) {
			inquiry->hold.frame = at;
			inquiry->hold.release_at = outcome.found_at;
		}
		found |= outcome.found;
		inquiry->hold.may_release |= found;
		// A function may return with the lock taken, for a caller in its own module to
		// release.
		const struct module *module =
			target_module(explorer->world.code->target, frame_address(frame));
		bool refuted = outcome.against || outcome.waits_on_lock ||
			       (outcome.found && doubted == module) || inquiry->may_be_taking ||
			       (outcome.lost && may_take_again(task, at));
		inquiry->hold.is_obscure |= outcome.lost;
		inquiry->hold.refuted |= outcome.against && !inquiry->presumes;
		doubted = outcome.doubt ? module : NULL;
		const struct machine *after = outcome_sole_return(&outcome, &refuted);
		// Once some path releases it, every other must be seen to.
		refuted |=
			found && (outcome.lost || outcome.dead_end || (!after && !outcome.found));
		returned = after && !outcome.lost;
		unsure_of_return = !after;
		if (returned)
			machine_copy(&machine, after);
		outcome_deinit(&outcome);
		if (refuted || (found && !after))
			return !refuted;
	}
	return false;
}

// With no register to tell which lock is released where, a sole unmatched release is this one's.
static bool has_sole_release(struct inquiry *inquiry, size_t first)
{
	const struct wait *wait = &inquiry->explorer.world.task->wait;
	inquiry->presumes = true;
	if (!walk_frames(inquiry, first,
			 wait->family && wait->kind->role == ROLE_LOCK ? TAKEN_AGAIN : NOT_TAKEN))
		return false;
	struct hold innermost = inquiry->hold;
	bool another = walk_frames(inquiry, innermost.frame + 1, NOT_TAKEN);
	inquiry->hold = innermost;
	return !another;
}

struct hold infer_hold(const struct task *task, const struct sought_lock *lock, bool is_owner,
		       long *steps_left)
{
	const struct lock_rule *rule = lock->rule;
	if (!task->trace.frames.count)
		return (struct hold){0};
	struct inquiry inquiry = {.lock = *lock, .is_owner = is_owner};
	struct explorer *explorer = &inquiry.explorer;
	explorer_init(explorer, &holds_question, task, STEPS_PER_THREAD);
	struct world *world = &explorer->world;
	world_pin_word(world, rule->word, rule->word ? rule->word_size : 0, rule->value);
	world->word_value[TAKING] = rule->style == WORD_RISES_TO_ONE;
	if (task->wait.kind == &kind_futex)
		world->parked_on = task->wait.address;

	uint8_t phase;
	size_t first = first_frame(&inquiry, &phase);
	// An owner's frame, and a waiter's past, are still sought after that.
	explorer->ends_when_refuted =
		!is_owner && (rule->once_taken || task->wait.address != lock->address);
	inquiry.hold.holds =
		walk_frames(&inquiry, first, phase) ||
		(is_owner && inquiry.hold.lacks_address && has_sole_release(&inquiry, first));
	if (inquiry.hold.holds && inquiry.by_plain_store && !rule->internal && !is_owner)
		inquiry.hold.holds = could_have_locked(task, inquiry.hold.frame, rule->word_size);
	inquiry.hold.lacks_register = explorer->lacks_register || inquiry.hold.lacks_address;
	inquiry.hold.ran_out = explorer->steps_left <= 0;
	*steps_left -= STEPS_PER_THREAD - explorer->steps_left;
	return inquiry.hold;
}
