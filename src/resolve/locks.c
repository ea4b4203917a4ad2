#include "resolve/locks.h"

#include <string.h>

#include "analysis/findings.h"
#include "locks/glibc/mutex.h"
#include "resolve/holders.h"
#include "resolve/sharers.h"

static bool names_still_thread(const struct lock_entry *entry)
{
	vec_each (claim, &entry->reading.claims) {
		const struct task *task =
			process_inner_task(&entry->process->state, claim->inner_tid);
		if (!task || task->sample.blocked || task->sample.held)
			return true;
	}
	return false;
}

// Prefers the lock as it was during the stop of a thread that held it then. Returns that thread.
static const struct task *prefer_copy_from_stop(struct lock_entry *entry)
{
	if (!entry->readable || entry->wait.kind->role != ROLE_LOCK || names_still_thread(entry))
		return NULL;
	vec_each (task, &entry->process->with_lock_copies) {
		const struct lock_copy *copy = entry_copy_in(entry, &(*task)->sample.locks);
		if (!copy)
			continue;
		struct reading then = entry_inspect(entry, copy->image);
		bool is_holder = then.claims.count == 1 &&
				 then.claims.at->inner_tid == (*task)->sample.inner_tid;
		// Where no holder is recorded, any moment at which it was held will do.
		if (is_holder || (then.unnamed_holders && entry->reading.state == LOCK_FREE)) {
			entry->was_free = entry->reading.state == LOCK_FREE;
			entry->bygone |= entry->was_free;
			vec_free(&entry->reading.claims);
			entry->reading = then;
			return is_holder ? *task : NULL;
		}
		vec_free(&then.claims);
	}
	return NULL;
}

static const char *explain_invalid(struct arena *arena, const struct lock_entry *entry)
{
	const struct mapping *mapping =
		target_mapping(entry->process->state.target, entry->wait.address);
	if (!entry->readable)
		return "its memory is unmapped, or cannot be read";
	return arena_format(arena, "%s, in %s", entry->reading.note,
			    mapping && *mapping->path ? mapping->path : "anonymous memory");
}

static void read_lock(struct builder *builder, struct lock_entry *entry)
{
	struct arena *arena = &builder->snapshot->arena;
	struct target *target = entry->process->state.target;
	struct lock *lock = entry->lock;
	struct lock_copy *copy = &entry->copy;
	entry->readable = copy->moment;
	if (copy->address && !entry->readable && target->ops->omits &&
	    target->ops->omits(target, copy->address)) {
		lock->more_holders = true;
		lock->note = "its memory is not in the core";
		return;
	}
	const struct lock_copy *then = entry_copy_in(entry, &entry->process->at_instant);
	if (then && entry->readable) {
		entry->bygone = memcmp(then->image, copy->image, copy->size) != 0;
		*copy = *then;
	}
	entry->reading = entry_inspect(entry, entry->readable ? copy->image : NULL);
	const struct task *witness = prefer_copy_from_stop(entry);

	const struct reading *reading = &entry->reading;
	lock->kind = reading->kind ?: lock->kind;
	lock->address = reading->address ?: lock->address;
	lock->advice = reading->advice;
	lock->awaits_answer = reading->awaits_answer;
	vec_each (waiter, &lock->waiters)
		waiter->actor->timed |= reading->may_time_out;
	lock->state = reading->state;
	lock->any_holder = reading->any_holder;
	lock->more_holders = reading->more_holders;
	lock->detail = *reading->detail ? arena_copy(arena, reading->detail) : NULL;
	lock->changing_hands = reading->changing_hands;
	if (reading->state == LOCK_INVALID || reading->doubtful)
		lock->note = explain_invalid(arena, entry);
	else if (*reading->note)
		lock->note = arena_copy(arena, reading->note);
	else if (reading->changing_hands)
		lock->note = NOTE_CHANGING_HANDS;
	vec_each (claim, &reading->claims)
		add_claimed_holder(builder, entry, claim, witness);
	if (*reading->name)
		lock->name = arena_copy(arena, reading->name);
	else if (lock->kind == &kind_join && lock->holders.count == 1)
		lock->name = arena_format(arena, "the end of thread %s",
					  holder_label(lock->holders.at).text);
	weigh_kernel_wait(builder, entry);
	weigh_shared_event(builder, entry);
	if (reading->mutex) {
		struct wait mutex = {0};
		wait_for_mutex(&entry->process->state, &mutex, reading->mutex);
		lock->mutex = builder_lock(builder, entry->process, &mutex)->lock;
	}
}

void read_locks(struct builder *builder)
{
	lock_copies copies = {0};
	// Reading a condvar adds its mutex to the list.
	for (size_t first = 0, end; first < builder->entries.count; first = end) {
		const struct resolver_process *process = builder->entries.at[first]->process;
		copies.count = 0;
		for (end = first;
		     end < builder->entries.count && builder->entries.at[end]->process == process;
		     end++) {
			const struct wait *wait = &builder->entries.at[end]->wait;
			if (wait->address)
				vec_push(&copies,
					 (struct lock_copy){.address = wait->address,
							    .size = wait_image_size(wait)});
		}
		lock_copies_read(&copies, process->state.target);
		for (size_t i = first, next = 0; i < end; i++) {
			struct lock_entry *entry = builder->entries.at[i];
			if (entry->wait.address && next < copies.count)
				entry->copy = copies.at[next++];
			read_lock(builder, entry);
		}
	}
	vec_free(&copies);
}

// A mutex has no owner for a moment as it changes hands. One that stays so is not a mutex.
void settle_doubt(const struct builder *builder, struct lock_entry *entry)
{
	const struct resolver *resolver = builder->resolver;
	struct lock *lock = entry->lock;
	if (!entry->reading.doubtful)
		return;
	bool lasting = lock_is_motionless(builder->snapshot, lock, resolver->options.settle_s) ||
		       (resolver->at_rest && lock->is_private);
	// A signal handler can keep a thread between the two stores for as long as it likes.
	vec_each (task, &entry->process->state.tasks) {
		lasting &=
			(*task)->trace.frames.count > 0 || (*task)->sample.state == THREAD_EXITED;
		for (size_t i = 0; lasting && i < (*task)->trace.frames.count; i++)
			lasting = !(*task)->trace.frames.at[i].signal;
	}
	lock->changing_hands = !lasting;
	if (lasting)
		lock->state = LOCK_INVALID;
	else
		lock->note = NOTE_CHANGING_HANDS;
}
