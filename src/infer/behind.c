#include "infer/behind.h"

#include <string.h>

#include "infer/approach.h"
#include "infer/caller.h"
#include "infer/calls.h"
#include "infer/explore.h"
#include "infer/frames.h"
#include "infer/sleep_lock.h"

enum { STEPS_PER_RUN = 8000, STEPS_PER_THREAD = 48000, SMALL_FUNCTION = 256 };
// A made-up argument is this, plus its number times the spacing. No address is like it.
static const uint64_t PRETEND_ARGUMENTS = 0x5a5aULL << 48, PRETEND_SPACING = 1 << 16;
// These may return without the lock.
static const char FALLIBLE[] = "*try* *Try* *timed* *clock* *test* *guard* *once*";

// Since the function's start. To be in doubt is as bad as to have released it.
enum phase { UNTOUCHED, TAKEN, RELEASED, TAKEN_BACK };

struct replay {
	struct explorer explorer; // first, for the casts below
	const struct sought_lock *lock;
	bool is_strict;
	size_t frame;
	struct approach approach; // to the instruction that the frame is at
	bool hides_frame;	  // the call there has gone on by a tail call
	bool is_contested;	  // the lock is another's throughout
	struct value arguments[MAX_ARGUMENTS];

	unsigned arrivals; // a bit for each phase
	struct machine arrived;
	bool took_by_memory; // its address came from memory that may have changed since
	bool took_share, hidden_release, lacks_address;
	bool may_have_taken, released_untaken; // on any path of any frame
	uint64_t taken_at;
};

static struct value pretend_argument(size_t index)
{
	return (struct value){PRETEND_ARGUMENTS + index * PRETEND_SPACING, 8, FROM_SHARED};
}

static bool has_lock(const struct machine *machine)
{
	return machine->phase == TAKEN || machine->phase == TAKEN_BACK;
}

// Deep inside some other function, what we cannot see is mostly about other things.
static bool minds_unknown(const struct replay *replay)
{
	return replay->is_strict || is_in_plain_sight(&replay->explorer);
}

static void take(struct replay *replay, struct machine *machine, struct value address)
{
	if (has_lock(machine))
		return;
	replay->may_have_taken = true;
	replay->took_by_memory |= address.origin & FROM_SHARED;
	machine->phase = machine->phase == UNTOUCHED ? TAKEN : TAKEN_BACK;
	replay->taken_at = replay->explorer.site;
}

static void release(struct replay *replay, struct machine *machine, bool is_certain)
{
	replay->released_untaken |= machine->phase == UNTOUCHED && is_certain;
	machine->phase = machine->phase == TAKEN && is_certain ? UNTOUCHED : RELEASED;
	replay->hidden_release |=
		replay->hides_frame && replay->explorer.site == replay->approach.goal;
}

static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	struct replay *replay = (struct replay *)explorer;
	if (explorer->depth)
		return GO_ON;
	if (insn->address != replay->approach.goal)
		return approach_has(&replay->approach, insn->address) ? GO_ON : STOP_FOUND;
	if (replay->arrivals)
		machine_merge(&replay->arrived, machine);
	else
		machine_copy(&replay->arrived, machine);
	replay->arrivals |= 1U << machine->phase;
	// In a loop, this need not be its first time here.
	return insn->op != INSN_CALL || replay->hides_frame ||
			       approach_has(&replay->approach, insn_next(insn))
		       ? GO_ON
		       : STOP_FOUND;
}

static bool lowers(const struct effect *effect)
{
	const struct write *write = &effect->write;
	enum insn_op op = write->insn->op;
	return value_is(write->after, 0) || op == INSN_SUBTRACT || op == INSN_AND ||
	       op == INSN_BIT_CLEAR ||
	       ((op == INSN_EXCHANGE_ADD || op == INSN_ADD) &&
		effect->compared[1].bits >> (8 * write->size - 1) & 1);
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	struct replay *replay = (struct replay *)explorer;
	const struct lock_rule *rule = replay->lock->rule;
	const struct write *write = &effect->write;
	if (!effect->writes || replay->is_contested)
		return GO_ON;
	replay->lacks_address |= write->insn->atomic && write->address.origin & FROM_MISSING;
	if (!world_hits_word(&explorer->world, write->address, write->size)) {
		replay->may_have_taken |= write->address.known < 8 && write->insn->atomic &&
					  write->size == rule->word_size && !lowers(effect);
		if (write->address.known < 8 && write->size == rule->word_size && lowers(effect) &&
		    (write->insn->atomic || !rule->releases) && !rule->internal &&
		    minds_unknown(replay))
			release(replay, machine, false);
	} else if (has_lock(machine)) {
		// It cannot have found the word free, and so has changed nothing.
		if (write->insn->op != INSN_COMPARE_EXCHANGE || !value_is(write->before, 0))
			release(replay, machine, is_release(rule, write));
	} else if ((write->insn->atomic || rule->is_guarded) && value_is(write->before, 0) &&
		   !lowers(effect)) {
		take(replay, machine, write->address);
		replay->took_share = write->after.origin & FROM_COUNTING;
	} else {
		replay->may_have_taken |= !lowers(effect);
		release(replay, machine, lowers(effect));
	}
	return GO_ON;
}

static enum action on_named_call(struct replay *replay, struct machine *machine,
				 struct callee callee, bool releases)
{
	const struct lock_rule *rule = replay->lock->rule;
	struct value given = handle_given(rule, machine);
	bool is_ours = value_is(given, rule->handle);
	replay->lacks_address |= given.origin & FROM_MISSING;
	if (releases && (is_ours || (given.known < 8 && minds_unknown(replay))))
		release(replay, machine, is_ours);
	replay->may_have_taken |= !releases && (is_ours || given.known < 8);
	if (releases || !is_ours)
		return SKIP_CALL;
	if (callee_is(replay->explorer.world.code, callee, FALLIBLE)) {
		machine->phase = RELEASED;
		return SKIP_CALL;
	}
	take(replay, machine, given);
	return replay->is_contested ? STOP_AGAINST : SKIP_CALL;
}

static bool may_concern_lock(struct replay *replay, const struct machine *machine, uint64_t callee)
{
	struct code *code = replay->explorer.world.code;
	struct extent body = function_around(code, callee);
	return body.end - body.start <= SMALL_FUNCTION ||
	       (replay->is_strict && has_lock(machine)) ||
	       (replay->hides_frame && replay->explorer.site == replay->approach.goal) ||
	       is_given_lock(replay->lock, machine, OBJECT_REACH) ||
	       target_module(code->target, callee) ==
		       target_module(code->target, replay->lock->address);
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct replay *replay = (struct replay *)explorer;
	const struct lock_rule *rule = replay->lock->rule;
	struct code *code = explorer->world.code;
	bool releases = callee_is(code, callee, rule->releases);
	if (releases || callee_is(code, callee, rule->acquires))
		return on_named_call(replay, machine, callee, releases);
	if (is_program_call(code, callee) ||
	    (callee.address && rule->internal && is_system_code(code, explorer->site)))
		return may_concern_lock(replay, machine, callee.address) ? GO_ON : SKIP_CALL;
	if ((!callee.address && !callee.name &&
	     ((replay->is_strict && !explorer->depth) ||
	      is_given_lock(replay->lock, machine, 0))) ||
	    (!rule->releases && may_work_lock(code, rule, callee)))
		release(replay, machine, false);
	return SKIP_CALL;
}

static const struct question any_data = {
	.on_insn = on_insn, .on_effect = on_effect, .on_call = on_call, .distrusts_shared = true};
// libc leaves its locks alone while there is one thread, and there is no way back from more.
static const struct question present_data = {
	.on_insn = on_insn, .on_effect = on_effect, .on_call = on_call};

// False if some path that may lead to the goal was lost.
static bool run(struct replay *replay, const struct question *question)
{
	struct explorer *explorer = &replay->explorer;
	struct world *world = &explorer->world;
	const struct arch *arch = world->arch;
	// A reader would get in beside other readers, so it must be shown a writer.
	uint64_t held = replay->is_contested && replay->took_share
				? low_bytes(UINT64_MAX, world->word_size)
				: replay->lock->rule->value;
	// A recursive lock would let in the thread whose id it holds.
	if (replay->is_contested && id_in_word(held) == (uint32_t)world->task->sample.inner_tid &&
	    id_in_word(held) > LARGEST_STATE)
		held ^= LARGEST_TID / 2;
	for (int phase = 0; phase < MAX_PHASES; phase++)
		world->word_value[phase] =
			replay->is_contested || phase == TAKEN || phase == TAKEN_BACK ? held : 0;
	struct machine machine;
	machine_start(&machine, world, replay->frame + 1);
	machine_enter(&machine, replay->approach.body.start, false);
	for (int i = 0; i < MAX_ARGUMENTS && !arch->arguments_on_stack; i++)
		machine_set_argument(&machine, i, replay->arguments[i]);
	replay->arrivals = 0;
	replay->hidden_release = replay->took_by_memory = false;
	explorer->question = question;
	struct outcome outcome = explore(explorer, &machine, STEPS_PER_RUN);
	outcome_deinit(&outcome);
	return !outcome.lost && !outcome.against;
}

static void solve(struct value *arguments, struct value then, struct value now)
{
	uint64_t index = (then.bits - PRETEND_ARGUMENTS + PRETEND_SPACING / 2) / PRETEND_SPACING;
	if (then.known < 8 || index >= MAX_ARGUMENTS)
		return;
	if (now.known == 8)
		arguments[index] = value_of(now.bits - (then.bits - pretend_argument(index).bits));
	else if (arguments[index].known < 8)
		arguments[index].origin |= now.origin & FROM_MISSING;
}

// From what the caller still has, and from where a run with made-up arguments leaves them.
static void find_arguments(struct replay *replay, const struct machine *now)
{
	struct world *world = &replay->explorer.world;
	struct value found[MAX_ARGUMENTS];
	arguments_from_caller(world->task, replay->frame, found);
	for (size_t i = 0; i < MAX_ARGUMENTS; i++)
		replay->arguments[i] = pretend_argument(i);
	const struct machine *then = &replay->arrived;
	run(replay, &any_data);
	for (int i = 0; replay->arrivals && i < world->arch->register_count; i++)
		solve(found, then->registers[i], now->registers[i]);
	for (size_t i = 0; replay->arrivals && i < then->cell_count; i++) {
		const struct cell *cell = &then->cells[i];
		if (cell->size == 8 && world_is_stack(world, cell->address) &&
		    cell->address >= now->registers[world->arch->stack_pointer].bits)
			solve(found, cell->value, machine_load(now, cell->address, 8));
	}
	memcpy(replay->arguments, found, sizeof(found));
}

enum match { MATCH_NONE, MATCH_CONFIRMS, MATCH_DIFFERS };

static unsigned match(const struct replay *replay, struct value then, struct value now)
{
	if (!points_near_lock(replay->lock, then, OBJECT_REACH) || now.known < 8)
		return MATCH_NONE;
	return now.bits != then.bits	   ? MATCH_DIFFERS
	       : then.origin & FROM_SHARED ? MATCH_CONFIRMS
					   : MATCH_NONE;
}

// The replay reads memory as it is now, which may lead it to a lock that the thread never saw. What
// the thread has kept of the address tells.
static bool agrees(const struct replay *replay, const struct machine *now)
{
	const struct arch *arch = now->world->arch;
	const struct machine *arrived = &replay->arrived;
	const struct value *then = arrived->registers;
	unsigned matches = MATCH_NONE;
	for (int i = 0; i < arch->register_count; i++)
		matches |= match(replay, then[i], now->registers[i]);
	for (const struct cell *cell = arrived->cells; cell < arrived->cells + arrived->cell_count;
	     cell++)
		if (cell->size == arch->pointer_size && world_is_stack(now->world, cell->address) &&
		    cell->address >= now->registers[arch->stack_pointer].bits)
			matches |= match(replay, cell->value,
					 machine_load(now, cell->address, cell->size));
	if (matches & MATCH_DIFFERS || (replay->is_strict && replay->took_by_memory && !matches))
		return false;
	// A cold part is no function, and gets there with another stack pointer.
	return arch->arguments_on_stack ||
	       value_is(then[arch->stack_pointer], now->registers[arch->stack_pointer].bits);
}

enum past { PAST_UNCLEAR, PAST_NEVER_THERE, PAST_LEFT_ALONE, PAST_GAVE_BACK, PAST_TOOK };

static enum past judge(struct replay *replay)
{
	struct world *world = &replay->explorer.world;
	const struct question *question = &any_data;
	struct machine now;
	machine_start(&now, world, replay->frame);
	replay->is_contested = false;
	bool took_within = replay->may_have_taken;
	if (!world->arch->arguments_on_stack)
		find_arguments(replay, &now);
	replay->may_have_taken = took_within;
	bool followed = run(replay, question);
	if (replay->arrivals & 1 << TAKEN && is_system_code(world->code, replay->approach.goal)) {
		question = &present_data;
		followed = run(replay, question);
	}
	if (followed && replay->arrivals & 1 << RELEASED && replay->released_untaken &&
	    !replay->may_have_taken)
		return PAST_GAVE_BACK;
	if (!followed || replay->hidden_release || replay->arrivals & 1 << RELEASED)
		return PAST_UNCLEAR;
	if (!replay->arrivals)
		return PAST_NEVER_THERE;
	if (!agrees(replay, &now))
		return PAST_UNCLEAR;
	if (replay->arrivals & 1 << UNTOUCHED)
		return PAST_LEFT_ALONE;
	// A try that failed, or a loop that is still trying, gets there too.
	uint64_t taken_at = replay->taken_at;
	replay->is_contested = true;
	run(replay, question);
	replay->taken_at = taken_at;
	return replay->arrivals || replay->explorer.steps_left <= 0 ? PAST_UNCLEAR : PAST_TOOK;
}

static enum past replay_frame(struct replay *replay, size_t frame)
{
	struct world *world = &replay->explorer.world;
	const struct trace_frame *real = &world->task->trace.frames.at[frame];
	replay->frame = frame;
	replay->hides_frame = frame && hidden_caller(world->task, frame - 1);
	enum past past = approach_find(&replay->approach, world->code, frame_address(real))
				 ? judge(replay)
				 : PAST_UNCLEAR;
	approach_deinit(&replay->approach);
	return past;
}

// libc's own locks are taken and released inline.
static uint64_t has_atomics(struct code *code, uint64_t address)
{
	struct extent body = function_around(code, address);
	each_insn (insn, code, body, UINT16_MAX)
		if (insn.atomic && insn.dst.size == sizeof(uint32_t))
			return true;
	return false;
}

static size_t first_frame(const struct task *task)
{
	const struct wait *wait = &task->wait;
	bool in_lock_call =
		wait->family && wait->kind->role == ROLE_LOCK && !wait->resumes_in_place;
	return frame_past_handler(task) ?: in_lock_call ? wait->inner_frames : 0;
}

static bool is_in_lock_call(struct code *code, const struct lock_rule *rule, uint64_t address)
{
	return may_work_lock(code, rule,
			     code_callee_at(code, function_around(code, address).start));
}

struct hold infer_hold_from_past(const struct task *task, const struct sought_lock *lock,
				 bool may_release, long *steps_left)
{
	const struct lock_rule *rule = lock->rule;
	const struct trace *trace = &task->trace;
	struct code *code = &task->process->code;
	struct hold hold = {.by_past = true, .may_release = may_release};
	if (!trace->frames.count || rule->style != WORD_FALLS_TO_ZERO)
		return hold;
	struct replay replay = {.lock = lock, .is_strict = !may_release && !rule->internal};
	explorer_init(&replay.explorer, &any_data, task, STEPS_PER_THREAD);
	replay.explorer.world.word = rule->word;
	replay.explorer.world.word_size = rule->word ? rule->word_size : 0;
	// The slow path of a wait for this very lock is never reached while it is free.
	bool in_wait = task->wait.family && task->wait.address == lock->address;
	enum past past = PAST_LEFT_ALONE;
	bool gave_back = false;
	size_t at = first_frame(task);
	for (; at + 1 < trace->frames.count; at++) {
		uint64_t address = frame_address(&trace->frames.at[at]);
		if (trace->frames.at[at].signal || !target_module(code->target, address))
			break;
		if (is_system_code(code, address) &&
		    !(rule->internal && code_answer(code, has_atomics, address))) {
			if (is_in_lock_call(code, rule, address))
				break;
			continue;
		}
		past = replay_frame(&replay, at);
		hold.frame = at;
		in_wait &= past == PAST_NEVER_THERE;
		gave_back |= past == PAST_GAVE_BACK;
		if (past != PAST_LEFT_ALONE && past != PAST_GAVE_BACK && !in_wait)
			break;
	}
	hold.holds = past == PAST_TOOK && !gave_back;
	hold.never_took = at + 1 >= trace->frames.count && trace->end == TRACE_COMPLETE &&
			  !replay.may_have_taken;
	hold.gave_back = gave_back && hold.never_took;
	hold.lacks_address = hold.lacks_register = replay.lacks_address;
	hold.release_at = replay.taken_at;
	hold.ran_out = replay.explorer.steps_left <= 0;
	*steps_left -= STEPS_PER_THREAD - replay.explorer.steps_left;
	return hold;
}
