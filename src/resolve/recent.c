#include "resolve/recent.h"

// The memory of a lock that is no longer fought over may have been freed.
static const double REMEMBER_S = 10;

static bool is_same_lock(const struct wait *a, const struct wait *b)
{
	return a->address == b->address && a->family == b->family && a->size == b->size;
}

// A lock that has gone quiet needs no copy at each instant, and is forgotten: now is -INFINITY.
static void remember(struct resolver_process *process, const struct wait *wait, double now)
{
	struct recent_lock *slot = NULL;
	vec_each (recent, &process->recent) {
		if (is_same_lock(&recent->wait, wait)) {
			recent->contended_at = now;
			return;
		}
		if (!slot || recent->contended_at < slot->contended_at)
			slot = recent;
	}
	struct recent_lock added = {.wait = *wait, .contended_at = now};
	if (isinf(now))
		return;
	if (!slot || process->recent.count < MAX_LOCK_COPIES)
		vec_push(&process->recent, added);
	else if (slot->contended_at < now)
		*slot = added;
}

// With no waiter to vouch that it is still a lock, only a plain case of a held one will do.
static bool is_plainly_held(struct process_state *process, const struct wait *wait,
			    const uint8_t *image)
{
	struct reading reading = inspect_wait(process, wait, image);
	bool held = reading.state == LOCK_HELD && !reading.doubtful &&
		    (reading.claims.count || reading.unnamed_holders);
	vec_each (claim, &reading.claims)
		held &= claim->inner_tid ? process_inner_task(process, claim->inner_tid) != NULL
					 : process_task(process, claim->tid) != NULL;
	vec_free(&reading.claims);
	return held;
}

static void add_held(struct builder *builder, struct resolver_process *process)
{
	size_t kept = 0;
	vec_each (recent, &process->recent)
		if (builder->resolver->now - recent->contended_at < REMEMBER_S)
			process->recent.at[kept++] = *recent;
	process->recent.count = kept;

	vec_each (recent, &process->recent) {
		const struct wait *wait = &recent->wait;
		size_t size = wait_image_size(wait);
		const struct lock_copy *copy =
			lock_copies_find(&process->at_instant, wait->address, size);
		uint8_t image[MAX_LOCK_IMAGE];
		if (recent->contended_at < builder->resolver->now &&
		    (copy || target_read(process->state.target, wait->address, image, size)) &&
		    is_plainly_held(&process->state, wait, copy ? copy->image : image))
			builder_lock(builder, process, wait);
	}
}

void add_recent_locks(struct builder *builder)
{
	if (!builder->resolver->options.recent_locks)
		return;
	vec_each (each, &builder->entries) {
		const struct lock_entry *entry = *each;
		if (entry->lock->waiters.count && entry->wait.kind->role == ROLE_LOCK &&
		    entry->wait.address && (!entry->wait.key || entry->wait.explained_by) &&
		    !entry->process->followed)
			remember(entry->process, &entry->wait,
				 entry->quiet ? -INFINITY : builder->resolver->now);
	}
	vec_each (process, &builder->resolver->processes)
		add_held(builder, *process);
}

void recent_plan_instant(struct resolver_process *process)
{
	process->at_instant.count = 0;
	vec_each (recent, &process->recent)
		vec_push(&process->at_instant,
			 (struct lock_copy){.address = recent->wait.address,
					    .size = wait_image_size(&recent->wait)});
}
