// The locks of one look: one entry for each, however many wait for it, read once.
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "locks/glibc/mutex.h"
#include "sampler/core.h"
#include "sampler/recent.h"

struct entry_index {
	UT_hash_handle hh;
	uint64_t key;
	struct lock_entry entry;
};

static const struct mapping *shared_mapping(const struct target *target, uint64_t address)
{
	const struct mapping *mapping = address ? target_mapping(target, address) : NULL;
	return mapping && mapping->shared && mapping->inode ? mapping : NULL;
}

static uint64_t offset_in_file(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

static uint64_t key_of(const struct target *target, const struct wait *wait)
{
	uint64_t key = 0;
	for (const char *letter = wait->kind->name; *letter; letter++)
		key = key * 131 + (unsigned char)*letter;
	if (wait->key)
		return hash_mix(key, wait->key);
	// Shared memory is one lock, wherever each process has it mapped.
	const struct mapping *shared = shared_mapping(target, wait->address);
	if (shared)
		return hash_mix(hash_mix(hash_mix(key, shared->device), shared->inode),
				offset_in_file(shared, wait->address));
	return hash_mix(hash_mix(key, (uint64_t)target->pid), wait->address);
}

static const char *name_of(struct arena *arena, struct process_state *process,
			   const struct wait *wait)
{
	if (wait->name || !wait->address)
		return wait->name;
	const struct mapping *shared = shared_mapping(process->target, wait->address);
	if (shared)
		return arena_format(arena, "%s+0x%" PRIx64,
				    name_matches(shared->path, "/dev/zero") ? "shared memory"
									    : shared->path,
				    offset_in_file(shared, wait->address));
	return symbols_variable(process->symbols, wait->address, wait->size);
}

struct lock_entry *picture_lock(struct picture *picture, struct observed *process,
				const struct wait *wait)
{
	uint64_t key = key_of(process->state.target, wait);
	struct entry_index *item;
	HASH_FIND(hh, picture->index, &key, sizeof(key), item);
	if (item)
		return &item->entry;
	struct lock *lock = snapshot_add_lock(picture->snapshot, wait->kind);
	lock->key = key;
	lock->pid = process->live->target.pid;
	lock->address = wait->address;
	lock->is_private = wait->address && !shared_mapping(process->state.target, wait->address);
	lock->name = name_of(&picture->snapshot->arena, &process->state, wait);
	item = allocate(1, sizeof(*item));
	item->key = key;
	item->entry = (struct lock_entry){.lock = lock, .process = process, .wait = *wait};
	HASH_ADD(hh, picture->index, key, sizeof(key), item);
	vec_push(&picture->entries, &item->entry);
	return &item->entry;
}

static void destroy_item(struct entry_index *item)
{
	vec_free(&item->entry.reading.claims);
	free(item);
}

void picture_forget_locks(struct picture *picture)
{
	hash_destroy(picture->index, destroy_item);
	vec_free(&picture->entries);
}

struct reading picture_inspect(const struct lock_entry *entry, const uint8_t *image)
{
	struct reading reading = inspect_wait(&entry->process->state, &entry->wait, image);
	return reading;
}

static bool names_blocked_thread(const struct lock_entry *entry)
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
static const struct task *prefer_glimpse(struct lock_entry *entry)
{
	if (!entry->readable || entry->wait.kind->role != ROLE_LOCK || names_blocked_thread(entry))
		return NULL;
	vec_each (task, &entry->process->running) {
		const uint8_t *image = task_glimpse(*task, &entry->wait);
		if (!image)
			continue;
		struct reading then = picture_inspect(entry, image);
		bool is_holder = then.claims.count == 1 &&
				 then.claims.at->inner_tid == (*task)->sample.inner_tid;
		// Where no holder is recorded, any moment at which it was held will do to go on
		// with.
		if (is_holder || (then.unnamed_holders && entry->reading.state == LOCK_FREE)) {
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

void picture_read_lock(struct picture *picture, struct lock_entry *entry)
{
	struct arena *arena = &picture->snapshot->arena;
	struct lock *lock = entry->lock;
	entry->readable = entry->wait.address &&
			  target_read(entry->process->state.target, entry->wait.address,
				      entry->image, wait_image_size(&entry->wait));
	if (core_omits(entry)) {
		lock->more_holders = true;
		lock->note = "its memory is not in the core";
		return;
	}
	const uint8_t *then = entry->readable ? recent_image(entry->process, &entry->wait) : NULL;
	entry->bygone = then && memcmp(then, entry->image, wait_image_size(&entry->wait)) != 0;
	if (entry->bygone)
		memcpy(entry->image, then, wait_image_size(&entry->wait));
	entry->reading = picture_inspect(entry, entry->readable ? entry->image : NULL);
	const struct task *witness = prefer_glimpse(entry);

	const struct reading *reading = &entry->reading;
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
		picture_add_holder(picture, entry, claim, witness);
	if (lock->kind == &kind_join && lock->holders.count == 1)
		lock->name = arena_format(arena, "the end of thread %s",
					  holder_label(lock->holders.at).text);
	picture_finish_lock(picture, entry);
	if (reading->mutex) {
		struct wait mutex = {0};
		wait_for_mutex(&entry->process->state, &mutex, reading->mutex);
		lock->mutex = picture_lock(picture, entry->process, &mutex)->lock;
	}
}
