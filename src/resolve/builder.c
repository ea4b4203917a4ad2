#include "resolve/builder.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/text.h"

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

struct builder *builder_create(struct resolver *resolver)
{
	struct builder *builder = allocate(1, sizeof(*builder));
	*builder = (struct builder){.resolver = resolver, .snapshot = snapshot_create()};
	return builder;
}

static void destroy_item(struct entry_index *item)
{
	vec_free(&item->entry.reading.claims);
	vec_free(&item->entry.assumed_waiting);
}

void builder_destroy(struct builder *builder)
{
	if (!builder)
		return;
	hash_destroy(builder->index, destroy_item);
	vec_free(&builder->entries);
	vec_free(&builder->members);
	snapshot_release(builder->snapshot);
	arena_deinit(&builder->arena);
	free(builder);
}

static struct lock_entry *find_entry(const struct builder *builder, uint64_t key)
{
	struct entry_index *item;
	HASH_FIND(hh, builder->index, &key, sizeof(key), item);
	return item ? &item->entry : NULL;
}

struct lock_entry *builder_entry(const struct builder *builder, const struct lock *lock)
{
	return find_entry(builder, lock->key);
}

struct lock_entry *builder_lock(struct builder *builder, struct resolver_process *process,
				const struct wait *wait)
{
	const struct target *target = process->state.target;
	uint64_t key = key_of(target, wait);
	struct lock_entry *known = find_entry(builder, key);
	if (known)
		return known;
	struct lock *lock = snapshot_add_lock(builder->snapshot, wait->kind);
	lock->key = key;
	lock->pid = target->pid;
	lock->address = wait->address;
	lock->is_private = wait->address && !shared_mapping(target, wait->address);
	lock->name = name_of(&builder->snapshot->arena, &process->state, wait);
	struct entry_index *item = arena_allocate(&builder->arena, sizeof(*item));
	item->key = key;
	item->entry = (struct lock_entry){.lock = lock, .process = process, .wait = *wait};
	HASH_ADD(hh, builder->index, key, sizeof(key), item);
	vec_push(&builder->entries, &item->entry);
	return &item->entry;
}

struct actor *builder_actor(const struct builder *builder, const struct task *task)
{
	return builder->snapshot->actors.at[resolver_process_of(task)->first_actor +
					    process_task_index(task->process, task->sample.tid)];
}

void lock_drop_holders(struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		stack_release(holder->last_stack);
		for (size_t i = 0; holder->actor && i < holder->actor->holds.count; i++)
			if (holder->actor->holds.at[i] == lock)
				holder->actor->holds.at[i] =
					holder->actor->holds.at[--holder->actor->holds.count];
	}
	lock->holders.count = 0;
	lock->more_holders = true;
}
