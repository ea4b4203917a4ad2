#include "report/groups.h"

#include <sys/param.h>

enum { FEW_LOCKS = 12, FIRST_FINDINGS = 2, SMALL_FINDING = 8, LONG_FINDING_LOCKS = 3 };

struct group *groups_add(struct groups *groups, uint64_t key, const void *member)
{
	struct group *group = hash_obtain(groups->table, key);
	if (!group->members.count) {
		group->index = groups->list.count;
		vec_push(&groups->list, group);
	}
	vec_push(&group->members, member);
	return group;
}

const struct group *groups_find(const struct groups *groups, uint64_t key)
{
	const struct group *group;
	HASH_FIND(hh, groups->table, &key, sizeof(key), group);
	return group;
}

size_t groups_members_from(const struct groups *groups, size_t first)
{
	size_t count = 0;
	for (size_t i = first; i < groups->list.count; i++)
		count += groups->list.at[i]->members.count;
	return count;
}

void groups_deinit(struct groups *groups)
{
	HASH_CLEAR(hh, groups->table);
	vec_each (group, &groups->list) {
		vec_free(&(*group)->members);
		free(*group);
	}
	vec_free(&groups->list);
}

uint64_t key_frame(uint64_t key, const struct frame *frame)
{
	key = hash_mix(key_text(key, ""), (uintptr_t)frame->function);
	key = hash_mix(key, (uintptr_t)frame->module);
	if (frame->file && frame->line && frame->function)
		return hash_mix(hash_mix(key, (uintptr_t)frame->file), (uint64_t)frame->line);
	if (frame->function && frame->runtime)
		return key;
	return hash_mix(key, frame->module ? frame->offset : frame->pc);
}

uint64_t key_place(uint64_t key, const struct actor *actor)
{
	const struct frame *frame = actor ? stack_own_frame(actor->stack) : NULL;
	return frame ? key_frame(key, frame) : key_text(key, "");
}

bool lock_is_idle(const struct lock *lock)
{
	return lock->kind->role == ROLE_EVENT && !lock->holders.count &&
	       lock->state != LOCK_INVALID;
}

static uint64_t lock_key(const struct lock *lock, uint64_t finding)
{
	uint64_t key = hash_mix(key_text(finding, lock->kind->name), lock->kind->role);
	key = hash_mix(hash_mix(key, lock->state), MIN(lock->holders.count, 2));
	if (lock->holders.count) {
		const struct holder *holder = lock->holders.at;
		key = hash_mix(hash_mix(key, holder->gone), holder->evidence);
		key = key_place(key, holder->actor);
	}
	return key_place(key, lock->waiters.count ? lock->waiters.at->actor : NULL);
}

// A condvar's mutex, for one, is in the snapshot only for reference.
static bool is_worth_showing(const struct lock *lock)
{
	return lock->state != LOCK_FREE || lock->waiters.count || lock->holders.count ||
	       lock->requested || lock->note;
}

void group_locks(const struct snapshot *snapshot, bool fold, struct groups *ret)
{
	size_t contended = 0;
	vec_each (lock, &snapshot->locks)
		contended += !lock_is_idle(*lock) && is_worth_showing(*lock);
	bool all_alone = !fold || contended <= FEW_LOCKS;

	AUTO_FREE bool *placed = allocate(snapshot->locks.count + 1, sizeof(*placed));
	vec_each (finding, &snapshot->findings) {
		size_t count = finding->locks.count, alone = 0;
		if (finding - snapshot->findings.at < FIRST_FINDINGS)
			alone = count <= SMALL_FINDING ? count : LONG_FINDING_LOCKS;
		for (size_t i = 0; i < count; i++) {
			const struct lock *lock = finding->locks.at[i];
			uint64_t key = lock_key(lock, finding->kind->number + 1);
			if (!placed[lock->index])
				groups_add(ret, all_alone || i < alone ? lock->index : key, lock);
			placed[lock->index] = true;
		}
	}
	vec_each (lock, &snapshot->locks) {
		if ((*lock)->requested && !placed[(*lock)->index])
			groups_add(ret, (*lock)->index, *lock);
		placed[(*lock)->index] |= (*lock)->requested;
	}
	vec_each (each, &snapshot->locks) {
		const struct lock *lock = *each;
		bool alone = lock_is_idle(lock) ? !fold : all_alone;
		if (!placed[lock->index] && is_worth_showing(lock))
			groups_add(ret, alone ? lock->index : lock_key(lock, 0), lock);
	}
}
