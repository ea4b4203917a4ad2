#include "infer/spin.h"

#include <string.h>

#include "infer/calls.h"
#include "infer/frames.h"
#include "infer/spin_probe.h"
#include "infer/ticket.h"

enum { MAX_FRAMES = 8, STEPS_TO_SURVEY = 1500, STEPS_TO_TEST = 6000 };
enum { READS_TO_BE_SURE = 8 };

static bool loops_while(struct probe *probe, const struct candidate *candidate, uint64_t value,
			struct spin *ret)
{
	probe->relaxes = probe->counts = probe->loops = probe->tested_word = false;
	probe->chore_count = probe->undone_at = 0;
	probe->awaited = value_unknown(0);
	world_pin_word(&probe->explorer.world, candidate->address, candidate->size, value);
	bool bounded = probe_run(probe, &probe_held, STEPS_TO_TEST, probe->climb.first + MAX_FRAMES,
				 &probe->loops);
	*ret = (struct spin){.word = candidate->address,
			     .size = candidate->size,
			     .style = probe->style,
			     .mode = MODE_EXCLUSIVE,
			     .bounded = bounded,
			     .frame = probe->climb.frame};
	// Once a bounded loop ends, all manner of work follows.
	return probe->loops &&
	       (bounded || probe->counts || probe->style == WORD_RISES_TO_ONE
			? probe->relaxes
			: probe->chore_count <=
				  (probe->relaxes ? MAX_CHORES_WITH_PAUSE : MAX_CHORES));
}

static uint64_t read_word(const struct probe *probe, uint64_t address, unsigned size)
{
	uint64_t value = 0;
	target_read(probe->task->process->target, address, &value, size);
	return value;
}

// While the thread was stopped, if we read it then. Afterwards it may have taken the lock itself.
static bool is_seen_held(const struct probe *probe, const struct candidate *candidate,
			 uint64_t free_value)
{
	const struct lock_copy *copy =
		lock_copies_find(&probe->task->sample.locks, candidate->address, candidate->size);
	if (copy)
		return memcmp(copy->image, &free_value, candidate->size) != 0;
	for (int i = 0; i < READS_TO_BE_SURE; i++)
		if (read_word(probe, candidate->address, candidate->size) == free_value)
			return false;
	return true;
}

static bool has_just_paused(const struct probe *probe)
{
	for (unsigned length = 2; length <= 4; length += 2)
		if (code_decode(probe->explorer.world.code,
				trace_top(&probe->task->trace)->pc - length)
			    .op == INSN_PAUSE)
			return true;
	return probe->climb.first > 0 || probe->task->sample.call.id != CALL_NONE;
}

static bool spins_on(struct probe *probe, const struct candidate *candidate, enum word_style style,
		     struct spin *ret)
{
	// The lock may have been released since the thread was stopped, so we also try our own
	// values.
	uint64_t now = read_word(probe, candidate->address, candidate->size);
	bool rises = style == WORD_RISES_TO_ONE;
	const uint64_t held[] = {rises ? 0 : now, 1, low_bytes(UINT64_MAX, candidate->size)};
	bool loops = false;
	probe->style = style;
	for (size_t i = !rises && !now; i < (rises ? 1 : ARRAY_SIZE(held)) && !loops; i++)
		loops = (i == 0 || held[i] != now) && loops_while(probe, candidate, held[i], ret);
	if (!loops)
		return false;
	world_pin_word(&probe->explorer.world, candidate->address, candidate->size, rises);
	probe->backs_off = probe->relaxes = probe->takes = probe->came_round =
		probe->never_releases = false;
	probe_run(probe, &probe_free, STEPS_TO_TEST, ret->frame, NULL);
	ret->mode = probe->adds && !rises ? MODE_SHARED : MODE_EXCLUSIVE;
	// A first try at a free lock goes through the same code, and is no wait.
	return probe->takes && !probe->never_releases &&
	       (probe->backs_off || has_just_paused(probe) ||
		is_seen_held(probe, candidate, rises));
}

// It drew a number from a counter, and waits for the word beside that counter to reach it.
static bool waits_with_ticket(struct probe *probe, struct spin *ret)
{
	const struct candidate *word = &probe->polled;
	uint64_t serving = word->address ? read_word(probe, word->address, word->size) : 0;
	probe->style = WORD_COUNTS_UP;
	if (word->size < 2 || !loops_while(probe, word, serving, ret) || probe->awaited.known < 8 ||
	    probe->awaited.origin & FROM_SHARED ||
	    !draws_ticket_before(probe->explorer.world.code,
				 probe->task->trace.frames.at[ret->frame].pc))
		return false;
	uint64_t ahead = low_bytes(probe->awaited.bits - serving, word->size);
	// One that goes on before its own turn waits for room in a ring, and takes no lock.
	struct spin next_in_line;
	if (ahead > 1 && !loops_while(probe, word, low_bytes(probe->awaited.bits - 1, word->size),
				      &next_in_line))
		return false;
	return is_ticket_out(probe->task, word->address, word->size, serving, ahead);
}

bool find_spin(const struct task *task, unsigned first_frame, struct spin *ret)
{
	static const char hopeless;
	struct code *code = &task->process->code;
	uint64_t place = place_in_code(task, first_frame, MAX_FRAMES), answer;
	*ret = (struct spin){0};
	if (!place || code_recall(code, &hopeless, place, &answer))
		return false;

	struct probe probe = {.task = task, .climb.first = first_frame};
	explorer_init(&probe.explorer, &probe_survey, task, 0);
	probe_run(&probe, &probe_survey, STEPS_TO_SURVEY, first_frame + MAX_FRAMES, NULL);
	bool may_wait = probe.relaxes || probe.atomic_count || probe.explorer.lacks_register;
	for (size_t i = 0; i < probe.atomic_count; i++)
		if (spins_on(&probe, &probe.atomics[i], WORD_FALLS_TO_ZERO, ret) ||
		    (probe.atomics[i].decrements &&
		     spins_on(&probe, &probe.atomics[i], WORD_RISES_TO_ONE, ret)))
			return true;
	if (waits_with_ticket(&probe, ret))
		return true;
	ret->lacks_register = probe.lacks_operand;
	if (!may_wait && !probe.loops)
		code_remember(code, &hopeless, place, true);
	return false;
}
