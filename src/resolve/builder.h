// A snapshot under construction, from one fixed set of tasks. A new sample discards it.
#pragma once

#include "locks/families.h"
#include "resolve/context.h"

// Of the last time that a lock was read without a pause.
enum poll_verdict {
	POLL_NONE, // or it changed hands
	POLL_STILL,
	POLL_BLIND, // so it seemed, but its owner ran on the only CPU that we may use
};

struct lock_entry {
	struct lock *lock;
	struct resolver_process *process; // through which we read it
	struct wait wait;
	struct reading reading;
	struct lock_copy copy;
	bool readable;
	bool quiet;    // its waiters have all slept for long, so it has kept its holder
	bool bygone;   // the copy is from the pass's instant, and the lock has changed since
	bool was_free; // and so is shown as it was during a stop
	enum poll_verdict poll;
	pid_t last_holder; // named in this pass, or in an earlier one if inference failed in this
	VEC(struct actor *) assumed_waiting; // its holder is right only if these stay put
};

struct member {
	struct task *task; // or else:
	const struct coroutine *coroutine;
	struct sample *later; // from after the locks were read, once that has been asked for
	bool judged;	      // actor->steady is final
};

struct builder {
	struct resolver *resolver;
	struct snapshot *snapshot;
	VEC(struct member) members; // in step with snapshot->actors
	VEC(struct lock_entry *) entries;
	struct entry_index *index;
	struct arena arena;		      // of the entries and the later samples
	uint64_t first_reading, last_reading; // the moments between which every lock was read
};

struct builder *builder_create(struct resolver *resolver);
void builder_destroy(struct builder *builder); // accepts NULL

// Finds the lock's entry, or adds it unread.
struct lock_entry *builder_lock(struct builder *builder, struct resolver_process *process,
				const struct wait *wait);
struct lock_entry *builder_entry(const struct builder *builder, const struct lock *lock);
struct actor *builder_actor(const struct builder *builder, const struct task *task);

void lock_drop_holders(struct lock *lock); // which leaves them unknown

// NULL for a coroutine.
static inline struct task *builder_task(const struct builder *builder, const struct actor *actor)
{
	return builder->members.at[actor->index].task;
}

static inline struct reading entry_inspect(const struct lock_entry *entry, const uint8_t *image)
{
	return inspect_wait(&entry->process->state, &entry->wait, image);
}

// The lock's bytes among some that a source read, or NULL.
static inline const struct lock_copy *entry_copy_in(const struct lock_entry *entry,
						    const lock_copies *locks)
{
	return lock_copies_find(locks, entry->wait.address, wait_image_size(&entry->wait));
}

// Whether a thread other than the one that took it may unlock it.
static inline bool entry_may_be_passed_on(const struct lock_entry *entry)
{
	return entry->lock->kind->anyone_may_release && !entry->reading.owner_must_release;
}
