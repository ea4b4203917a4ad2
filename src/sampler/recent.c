#include "sampler/recent.h"

// The memory of a lock that is no longer fought over may have been freed.
static const double REMEMBER_S = 10;

static bool is_same_lock(const struct wait *a, const struct wait *b)
{
	return a->address == b->address && a->family == b->family && a->size == b->size;
}

static void remember(struct observed *process, const struct wait *wait, double now)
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
	if (!slot || process->recent.count < MAX_GLIMPSES)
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

static void add_held(struct picture *picture, struct observed *process)
{
	size_t kept = 0;
	vec_each (recent, &process->recent)
		if (picture->sampler->now - recent->contended_at < REMEMBER_S)
			process->recent.at[kept++] = *recent;
	process->recent.count = kept;

	vec_each (recent, &process->recent) {
		const struct wait *wait = &recent->wait;
		if (recent->contended_at < picture->sampler->now &&
		    (recent->has_image || target_read(process->state.target, wait->address,
						      recent->image, wait_image_size(wait))) &&
		    is_plainly_held(&process->state, wait, recent->image))
			picture_lock(picture, process, wait);
	}
}

void picture_add_recent(struct picture *picture)
{
	if (!picture->sampler->options.recent_locks)
		return;
	vec_each (each, &picture->entries) {
		const struct lock_entry *entry = *each;
		if (entry->lock->waiters.count && entry->wait.kind->role == ROLE_LOCK &&
		    entry->wait.address && !entry->wait.key && !entry->process->followed)
			remember(entry->process, &entry->wait, picture->sampler->now);
	}
	vec_each (process, &picture->sampler->processes)
		add_held(picture, *process);
}

void recent_read(struct observed *process)
{
	vec_each (recent, &process->recent)
		recent->has_image = target_read(process->state.target, recent->wait.address,
						recent->image, wait_image_size(&recent->wait));
}

void recent_forget_images(struct observed *process)
{
	vec_each (recent, &process->recent)
		recent->has_image = false;
}

const uint8_t *recent_image(const struct observed *process, const struct wait *lock)
{
	vec_each (recent, &process->recent)
		if (recent->has_image && is_same_lock(&recent->wait, lock))
			return recent->image;
	return NULL;
}
