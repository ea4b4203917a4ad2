// What the pane says about a lock or a thread, in whichever view it was selected.
#include <inttypes.h>

#include "analysis/waits.h"
#include "base/text.h"
#include "ui/view_parts.h"

enum { HOLDERS_SHOWN = 16, HOLDS_SHOWN = 8 };

static bool involves(const struct finding *finding, const struct lock *lock,
		     const struct actor *actor)
{
	vec_each (member, &finding->locks)
		if (*member == lock)
			return true;
	vec_each (member, &finding->actors)
		if (*member == actor)
			return true;
	vec_each (member, &finding->queued)
		if (*member == actor || (lock && (*member)->waits_for == lock))
			return true;
	return actor && finding->root == actor;
}

static void add_finding(struct detail *detail, const struct lock *lock, const struct actor *actor)
{
	vec_each (finding, &detail->snapshot->findings) {
		if (!finding->summary || !involves(finding, lock, actor))
			continue;
		detail_add_paragraph(detail, finding->kind->is_hang ? STYLE_HANG : STYLE_WARNING, 0,
				     "%s: %s", finding->kind->name, finding->summary);
		if (finding->next)
			detail_add_paragraph(detail, STYLE_PLAIN, 0, "Next: %s.", finding->next);
		return;
	}
}

static void add_evidence(struct detail *detail, const struct holder *holder)
{
	if (holder && holder->reason)
		detail_add_paragraph(detail, STYLE_PLAIN, 2, "evidence: %s", holder->reason);
}

static void add_holder(struct detail *detail, const struct lock *lock, const struct holder *holder)
{
	const struct actor *actor = holder->actor;
	const char *doing = holder->gone ? "gone" : "not sampled";
	const char *noun = holder == lock_releaser(lock) ? "releaser"
			   : holder->mode == MODE_SHARED ? "reader"
							 : "holder";
	detail_add(detail, STYLE_STRONG, "%s%s %s is %s",
		   holder->evidence == EVIDENCE_INFERRED ? "inferred " : "",
		   lock->kind->role == ROLE_LOCK ? noun : "awaited", holder_label(holder).text,
		   actor ? actor_doing(actor) : doing);
	add_evidence(detail, holder);

	if (actor) {
		if (!holder->current && lock->kind->role == ROLE_LOCK)
			detail_add(
				detail, STYLE_WARNING,
				"  this stack may be from just before or after it held the lock");
		detail_add_actor_stack(detail, actor);
	} else if (holder->last_stack) {
		detail_add(detail, STYLE_PLAIN, "  last seen in:");
		detail_add_stack(detail, holder->last_stack);
	}
}

static void add_holders(struct detail *detail, const struct lock *lock)
{
	if (lock->note)
		detail_add_paragraph(detail, STYLE_PLAIN, 0, "%s", lock->note);
	const struct holder *first = telling_holder(lock);
	if (!first) {
		if (lock->kind->role == ROLE_LOCK && !lock->note)
			detail_add(detail, STYLE_DIM, "no holder %s", missing_holder(lock));
		return;
	}
	add_holder(detail, lock, first);
	size_t shown = 1;
	vec_each (holder, &lock->holders) {
		if (holder != first && shown < HOLDERS_SHOWN) {
			add_holder(detail, lock, holder);
			shown++;
		}
	}
	if (shown < lock->holders.count)
		detail_add(detail, STYLE_DIM, "and %zu more holders", lock->holders.count - shown);
	if (lock->more_holders)
		detail_add(detail, STYLE_DIM, "there may be other holders");
}

void detail_describe_lock(struct detail *detail, const struct lock *lock)
{
	struct arena *arena = &detail->arena;
	const char *title = arena_copy(arena, lock_label(lock).text);
	if (lock->name && lock->address && !lock->has_namesake)
		title = arena_format(arena, "%s: %s 0x%" PRIx64, title, lock->kind->name,
				     lock->address);
	detail->title = lock->detail ? arena_format(arena, "%s, %s", title, lock->detail) : title;
	add_holders(detail, lock);

	VEC(struct actor *) waiters = {0};
	vec_each (waiter, &lock->waiters)
		vec_push(&waiters, waiter->actor);
	detail_add_actors(detail, "waiter", waiters.at, waiters.count);
	vec_free(&waiters);
	add_finding(detail, lock, NULL);
}

static void add_holds(struct detail *detail, const struct actor *actor)
{
	size_t count = 0;
	vec_each (entry, &actor->holds) {
		const struct lock *lock = *entry;
		if (lock->kind->role != ROLE_LOCK || ++count > HOLDS_SHOWN)
			continue;
		const struct holder *holder = lock_holder(lock, actor);
		size_t waiters = lock->waiters.count;
		detail_add(detail, waiters ? STYLE_WARNING : STYLE_PLAIN,
			   "  holds %s%s, with %zu waiter%s%s", lock_label(lock).text,
			   *inference_mark(holder) ? " (inferred)" : "", waiters, plural(waiters),
			   holder && !holder->current ? "; the stack may be from another moment"
						      : "");
		add_evidence(detail, holder);
	}
	if (count > HOLDS_SHOWN)
		detail_add(detail, STYLE_PLAIN, "  and %zu more locks", count - HOLDS_SHOWN);
}

static void add_obstacle(struct detail *detail, const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (lock && !(lock->holders.count == 1 && lock->holders.at->actor == actor))
		add_holders(detail, lock);
	add_finding(detail, NULL, actor);
}

void detail_describe_actor(struct detail *detail, const struct actor *actor)
{
	struct arena *arena = &detail->arena;
	const struct process *process = snapshot_process(detail->snapshot, actor->pid);
	detail->title = arena_format(arena, "%s%s", actor->thread ? "thread " : "",
				     actor_label(actor).text);
	if (detail->snapshot->processes.count > 1 && process)
		detail->title = arena_format(arena, "%s of %s (pid %d)", detail->title,
					     process->name ?: "?", process->pid);
	double wait_s = actor_wait_s(actor);
	detail_add(detail, STYLE_STRONG, "%s is %s%s%s", actor_label(actor).text,
		   actor_doing(actor),
		   !(wait_s > 0)     ? ""
		   : actor->spinning ? ", " SEEN_SPINNING " for "
				     : ", for ",
		   wait_s > 0 ? duration_text(wait_s).text : "");
	add_holds(detail, actor);
	detail_add_actor_stack(detail, actor);
	add_obstacle(detail, actor);
}

void detail_describe_waiters(struct detail *detail, struct actor *const *actors, size_t count)
{
	detail->title = arena_format(&detail->arena, "%zu %ss waiting for %s", count,
				     actors[0]->noun, lock_label(actors[0]->waits_for).text);
	detail_add_actors(detail, "waiter", actors, count);
	add_obstacle(detail, actors[0]);
}
