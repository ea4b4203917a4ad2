#include "analysis/sentence.h"

#include <string.h>

#include "base/text.h"

const char *held_by(const struct lock *lock, const struct holder *holder)
{
	if (holder == lock_releaser(lock))
		return "to be released by";
	return lock->kind->guards_initialiser ? "being initialised by" : "held by";
}

const char *noun_of(const struct snapshot *snapshot, const struct actor *actor)
{
	return snapshot->processes.count > 1 && actor_tid(actor) == actor->pid ? "pid"
									       : actor->noun;
}

const char *common_noun(const actor_list *actors)
{
	vec_each (actor, actors)
		if ((*actor)->thread)
			return "thread";
	return actors->count ? actors->at[0]->noun : "thread";
}

void put_actor(FILE *out, const struct snapshot *snapshot, const struct actor *actor)
{
	if (actor->thread)
		fprintf(out, "%s ", noun_of(snapshot, actor));
	fputs(actor_label(actor).text, out);
	if (snapshot->processes.count > 1 && actor_tid(actor) != actor->pid)
		fprintf(out, " of pid %d", actor->pid);
}

void put_identity(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	if (holder->actor)
		put_actor(out, snapshot, holder->actor);
	else if (holder->tid)
		fprintf(out, "%s %s",
			holder->tid == holder->pid && !holder->gone ? "pid" : "thread",
			holder_label(holder).text);
	else
		fputs("a thread", out);
}

void put_evidence(FILE *out, const struct holder *holder)
{
	if (holder && holder->evidence == EVIDENCE_INFERRED)
		fputs(" (inferred)", out);
}

void put_holder(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	put_identity(out, snapshot, holder);
	put_evidence(out, holder);
}

void put_waiters(FILE *out, const struct snapshot *snapshot, const struct finding *finding,
		 const char *singular, const char *plural_verb)
{
	if (finding->actors.count == 1)
		put_actor(out, snapshot, finding->actors.at[0]);
	else
		fprintf(out, "%zu %ss", finding->actors.count, common_noun(&finding->actors));
	fprintf(out, " %s %s", finding->actors.count == 1 ? singular : plural_verb,
		lock_label(finding->locks.at[0]).text);
}

bool says_place(const char *text, const struct frame *frame)
{
	AUTO_FREE char *place = format_string(" in %s", frame_place(frame).text);
	for (const char *at = text; (at = strstr(at, place)); at++)
		if (strchr(" ,)@", at[strlen(place)])) // or the end of the text
			return true;
	return false;
}

void put_activity(FILE *out, const struct actor *actor)
{
	const struct frame *own = stack_own_frame(actor->stack);
	fprintf(out, "is %s", actor_doing(actor));
	if (own && !own->runtime && !says_place(actor_doing(actor), own))
		fprintf(out, " in %s", frame_place(own).text);
}

void put_each_wait(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	enum { NAMED = 3 };
	size_t count = finding->actors.count, named = count > NAMED ? NAMED - 1 : count;
	if (count > 1 && finding->locks.count == 1) {
		put_waiters(out, snapshot, finding, "waits on", "wait on");
		return;
	}
	for (size_t i = 0; i < named; i++) {
		fputs(!i ? "" : i + 1 == count ? ", and " : ", ", out);
		put_actor(out, snapshot, finding->actors.at[i]);
		fprintf(out, " is %s", actor_doing(finding->actors.at[i]));
	}
	if (named < count)
		fprintf(out, ", and %zu more %ss wait likewise", count - named,
			common_noun(&finding->actors));
}

void put_interruption(FILE *out, const struct stack *stack)
{
	for (size_t i = 1; i + 1 < stack->count; i++) {
		if (!stack->frames[i].signal)
			continue;
		// The outermost libc frame is the call that the program made.
		size_t call = i + 1;
		while (call + 1 < stack->count && stack->frames[call].runtime &&
		       stack->frames[call + 1].runtime &&
		       !name_matches(stack->frames[call + 1].function,
				     "start_thread *clone* *libc_start*"))
			call++;
		fprintf(out, ": its signal handler %s interrupted %s",
			frame_name(&stack->frames[i - 1]).text,
			frame_place(&stack->frames[call]).text);
		if (stack->frames[call].runtime && call + 1 < stack->count &&
		    !stack->frames[call + 1].runtime)
			fprintf(out, ", called from %s",
				frame_place(&stack->frames[call + 1]).text);
		return;
	}
}

void put_queue(FILE *out, const struct finding *finding, bool named)
{
	size_t count = finding->queued.count + (named ? 0 : finding->actors.count);
	if (count)
		fprintf(out, "; %zu %s%s%s queued behind it", count, named ? "more " : "",
			common_noun(finding->queued.count ? &finding->queued : &finding->actors),
			count == 1 ? " is" : "s are");
	fputc('.', out);
}
