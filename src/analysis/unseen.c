#include "analysis/unseen.h"

#include "analysis/events.h"
#include "analysis/sentence.h"
#include "analysis/waits.h"
#include "base/text.h"

// Why one actor's state decides nothing. A process's actors with the same doubt make one entry.
enum doubt {
	DOUBT_MISGIVING,
	DOUBT_CALL,
	DOUBT_ANSWER,
	DOUBT_RESULT,
	DOUBT_LOCK,
	DOUBT_ALL_WAIT,
	DOUBT_MPI,
	DOUBT_FUTEX,
	DOUBT_STACK,
	DOUBT_COUNT,
	NO_DOUBT = DOUBT_COUNT,
};

#define READ_THE_STACK "read its stack for whether that is a lock or a wait for work"

static const struct {
	enum unseen_sort sort;
	bool must_last;
	const char *why, *next;
} doubts[DOUBT_COUNT] = {
	[DOUBT_MISGIVING] = {UNSEEN_END, false, NULL, NULL},
	[DOUBT_CALL] = {UNSEEN_END, true, "lockwatch cannot follow that call",
			"see what the kernel waits for, in /proc/TID/stack as root"},
	[DOUBT_ANSWER] = {UNSEEN_END, true, "nothing shows whether the other side will act",
			  "run lockwatch dump on the other side"},
	[DOUBT_RESULT] = {UNSEEN_END, true, "no thread is at work on that",
			  "read its stack for who should end the wait"},
	[DOUBT_LOCK] = {UNSEEN_END, true, "it was not watched for long enough to see it move",
			"run lockwatch dump -p PID --settle 2s on the live process"},
	[DOUBT_ALL_WAIT] = {UNSEEN_END, true, "no other thread is awake to end that",
			    "unless it is meant to wait for ever, or for a signal, look for a "
			    "wake-up that never came"},
	[DOUBT_MPI] = {UNSEEN_END, false, "that depends on the other ranks",
		       "dump every rank with --json, and give all the files to lockwatch dump"},
	[DOUBT_FUTEX] = {UNSEEN_WAIT, false, "lockwatch does not know that futex", READ_THE_STACK},
	[DOUBT_STACK] = {UNSEEN_WAIT, false, NULL,
			 "dump it again, with --stop=all if it is running and that is safe"},
};

struct survey {
	const struct snapshot *snapshot;
	const struct process *process;
	double settle_s;
	bool at_work;  // some thread runs
	bool all_wait; // each for another, with no timeout
};

// Without a frame of the program's own, we cannot say what its call is for.
static bool lacks_stack(const struct actor *actor)
{
	const struct stack *stack = actor->stack;
	if (!stack->cut || actor->state == THREAD_EXITED)
		return false;
	const struct frame *own = stack_own_frame(stack);
	return !own || own->runtime;
}

static enum doubt doubt_of_wait(const struct survey *survey, const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (waits_in_mpi(actor))
		return DOUBT_MPI;
	if (lock_can_stall(lock))
		return survey->settle_s > 0 && actor->watched_s >= survey->settle_s ? NO_DOUBT
										    : DOUBT_LOCK;
	if (lock->awaits_answer)
		return DOUBT_ANSWER;
	if (waits_for_event(actor) && actor->expects_result && !survey->at_work)
		return DOUBT_RESULT;
	if (lock->kind->is_unknown)
		return DOUBT_FUTEX;
	if (waits_for_event(actor) && (survey->all_wait || survey->process->at_standstill) &&
	    (is_main_thread(actor) || actor->holds.count))
		return DOUBT_ALL_WAIT;
	return lacks_stack(actor) ? DOUBT_STACK : NO_DOUBT;
}

static enum doubt doubt_of(const struct survey *survey, const struct actor *actor)
{
	if (actor->housekeeper && !actor->waits_for)
		return NO_DOUBT;
	if (actor->stack_is_lost && actor->state != THREAD_RUNNING)
		return DOUBT_STACK;
	if (actor->waits_for)
		return doubt_of_wait(survey, actor);
	if (actor->misgiving.why)
		return DOUBT_MISGIVING;
	// In a followed process it has no stack, by design. A coroutine's thread answers for it.
	if (actor->state == THREAD_RUNNING)
		return lacks_stack(actor) && actor->thread && !survey->process->followed
			       ? DOUBT_STACK
			       : NO_DOUBT;
	if (actor->listening || actor->state == THREAD_EXITED)
		return NO_DOUBT;
	if (lacks_stack(actor))
		return DOUBT_STACK;
	return actor->thread && !actor->thread->sleeping ? DOUBT_CALL : NO_DOUBT;
}

static void add_doubt(struct snapshot *snapshot, enum doubt doubt, const struct actor *actor,
		      size_t count)
{
	const struct lock *lock = actor->waits_for;
	const struct frame *own = stack_own_frame(actor->stack);
	bool placed = own && !own->runtime && !says_place(actor_doing(actor), own);
	const char *noun = actor->thread ? "thread " : ""; // any other is in the label
	AUTO_FREE char *others = count > 1 ? format_string(" (%zu more %s alike)", count - 1,
							   count > 2 ? "are" : "is")
					   : NULL;
	AUTO_FREE char *what =
		doubt == DOUBT_STACK
			? format_string("%s%s has no usable stack%s: %s", noun,
					actor_label(actor).text, others ?: "",
					actor->stack->cut ?: "it ends after one frame")
			: format_string("%s%s is %s%s%s%s, and %s", noun, actor_label(actor).text,
					actor_doing(actor), placed ? " in " : "",
					placed ? frame_place(own).text : "", others ?: "",
					doubts[doubt].why ?: actor->misgiving.why);
	const char *advice = doubt == DOUBT_LOCK ? NULL : lock ? lock->advice : actor->remedy ?: actor->misgiving.next;
	snapshot_add_unseen(snapshot, (struct unseen){doubts[doubt].sort, what,
						      advice ?: doubts[doubt].next ?: "", actor->pid});
}

static bool *mark_explained(const struct snapshot *snapshot)
{
	bool *explained = allocate(snapshot->actors.count + 1, sizeof(bool));
	vec_each (finding, &snapshot->findings) {
		vec_each (actor, &finding->actors)
			explained[(*actor)->index] = true;
		vec_each (actor, &finding->queued)
			explained[(*actor)->index] = true;
		if (finding->root)
			explained[finding->root->index] = true;
	}
	return explained;
}

static struct survey survey_of(const struct snapshot *snapshot, const struct crew *crew,
			       double settle_s)
{
	struct survey survey = {snapshot, crew->process, settle_s, false, true};
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		const struct actor *actor = *each;
		survey.at_work |= is_at_work(actor);
		survey.all_wait &= actor->state == THREAD_EXITED ||
				   (actor->waits_for && actor->waits_for->is_private &&
				    !actor->timed && !actor->spinning);
	}
	return survey;
}

double find_unseen(struct snapshot *snapshot, double settle_s)
{
	AUTO_FREE bool *explained = mark_explained(snapshot);
	double young_s = 0;
	for (struct crew crew = {0}; crew_next(snapshot, &crew);) {
		struct survey survey = survey_of(snapshot, &crew, settle_s);
		const struct actor *first[DOUBT_COUNT] = {0};
		size_t counts[DOUBT_COUNT] = {0};
		for (struct actor **each = crew.begin; each < crew.end; each++) {
			const struct actor *actor = *each;
			enum doubt doubt = explained[actor->index] || actor_is_halted(actor)
						   ? NO_DOUBT
						   : doubt_of(&survey, actor);
			if (doubt == NO_DOUBT)
				continue;
			if (doubts[doubt].must_last && actor_wait_s(actor) < settle_s) {
				// A lock is watched in any case.
				if (doubt != DOUBT_LOCK)
					young_s = fmax(young_s, settle_s - actor_wait_s(actor));
			} else if (!counts[doubt]++) {
				first[doubt] = actor;
			}
		}
		for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++)
			if (first[doubt])
				add_doubt(snapshot, doubt, first[doubt], counts[doubt]);
	}
	return young_s;
}

static bool has_unseen(const struct snapshot *snapshot, pid_t pid)
{
	vec_each (unseen, &snapshot->unseen)
		if (unseen->pid == pid)
			return true;
	return false;
}

bool *mark_unseen_actors(const struct snapshot *snapshot)
{
	enum { FEW_ACTORS = 64 };
	bool *marks = allocate(snapshot->actors.count + 1, sizeof(bool));
	for (struct crew crew = {0}; crew_next(snapshot, &crew);) {
		if (!has_unseen(snapshot, crew.process->pid))
			continue;
		struct survey survey = survey_of(snapshot, &crew, 0);
		bool any = false;
		for (struct actor **each = crew.begin; each < crew.end; each++)
			any |= marks[(*each)->index] =
				actor_is_halted(*each) || doubt_of(&survey, *each) != NO_DOUBT;
		// A saved file lacks some of the traits that raised the doubt.
		if (!any && crew.end - crew.begin <= FEW_ACTORS)
			for (struct actor **each = crew.begin; each < crew.end; each++)
				marks[(*each)->index] = true;
	}
	return marks;
}

void judge_unjudged(struct snapshot *snapshot)
{
	snapshot->unseen.count = 0;
	vec_each (warning, &snapshot->warnings)
		if (!snapshot->unseen.count && starts_with(*warning, "the core is truncated"))
			vec_push(&snapshot->unseen,
				 (struct unseen){UNSEEN_SOURCE, "the core is truncated",
						 "take a whole core", 0});
	vec_each (lock, &snapshot->locks) {
		if (!(*lock)->kind->is_unknown || !(*lock)->waiters.count)
			continue;
		vec_push(&snapshot->unseen,
			 (struct unseen){UNSEEN_WAIT,
					 "a thread waits on a futex that lockwatch does not know",
					 READ_THE_STACK, (*lock)->pid});
		break;
	}
}
