// Nothing here recurses, because a chain can be as long as there are threads.
#include "ui/view_forest.h"

#include "analysis/waits.h"
#include "model/keyed.h"

struct grower {
	const struct snapshot *snapshot;
	struct arena *arena;
	struct branch *branches; // the threads by index, and then the locks
	size_t count;
	struct forest forest;
};

static struct branch *lock_branch(const struct grower *grower, const struct lock *lock)
{
	return &grower->branches[grower->snapshot->actors.count + lock->index];
}

// A spinner's pc moves, so the line counts rather than the stack.
static uint64_t likeness(const struct actor *actor)
{
	const struct frame *own = stack_own_frame(actor->stack);
	uint64_t hash = hash_mix(actor->waits_for->key, actor->spinning);
	if (!own)
		return hash;
	return hash_mix(key_text(hash, own->function),
			own->function ? (uint64_t)own->line : own->offset);
}

static void hang_waiters(struct grower *grower, const struct lock *lock)
{
	struct branch *parent = lock_branch(grower, lock);
	const struct holder *holder = telling_holder(lock);
	if (parent->standing == STANDING_ORDINARY && is_quiet_pipe(lock))
		return;
	if (holder && holder->actor)
		parent = &grower->branches[holder->actor->index];
	else if (lock->kind->role == ROLE_EVENT && parent->standing == STANDING_ORDINARY)
		return;
	vec_each (waiter, &lock->waiters) {
		struct branch *branch = &grower->branches[waiter->actor->index];
		// One that holds up others is the root, rather than the outsider that it reads
		// from.
		if (parent->lock && parent->lock->kind->role != ROLE_LOCK &&
		    (branch->standing == STANDING_STALLS || branch->standing == STANDING_BLOCKS))
			continue;
		branch->parent = parent;
		branch->likeness = likeness(waiter->actor);
	}
}

static struct branch **add_tree(struct grower *grower, size_t root_count, bool is_cycle)
{
	struct branch **roots = arena_allocate(grower->arena, root_count * sizeof(struct branch *));
	grower->forest.trees[grower->forest.count++] = (struct tree){roots, root_count, is_cycle};
	return roots;
}

// Members come each before the one it waits for, and are drawn the other way round.
static void place_in_cycle(struct branch **roots, size_t count, size_t i, struct branch *member)
{
	roots[(count - i) % count] = member;
	member->parent = NULL;
	member->in_cycle = true;
}

static void cut_deadlocks(struct grower *grower)
{
	vec_each (finding, &grower->snapshot->findings) {
		size_t count = finding->actors.count;
		if (!finding->kind->is_cycle || !count)
			continue;
		struct branch **roots = add_tree(grower, count, true);
		for (size_t i = 0; i < count; i++)
			place_in_cycle(roots, count, i,
				       &grower->branches[finding->actors.at[i]->index]);
	}
}

// Those that are no finding: not yet confirmed, or with a timeout or another way out.
static void cut_other_cycles(struct grower *grower)
{
	for (size_t walk = 1; walk <= grower->count; walk++) {
		struct branch *at = &grower->branches[walk - 1];
		for (; at && !at->walk; at = at->parent)
			at->walk = walk;
		if (!at || at->walk != walk)
			continue;
		size_t count = 1;
		for (const struct branch *next = at->parent; next != at; next = next->parent)
			count++;
		struct branch **roots = add_tree(grower, count, true);
		for (size_t i = 0; at && i < count; i++) {
			struct branch *next = at->parent;
			place_in_cycle(roots, count, i, at);
			at = next;
		}
	}
}

static int compare_children(const void *left, const void *right)
{
	const struct branch *a = *(struct branch *const *)left, *b = *(struct branch *const *)right;
	return COMPARE(b->contending, a->contending) ?: COMPARE(b->below, a->below)
		?: COMPARE(a->actor->waits_for->index, b->actor->waits_for->index)
		?: COMPARE(a->likeness, b->likeness) ?: COMPARE(a, b);
}

// From the leaves up: a branch joins its parent once all its own children have joined it.
static void gather_children(struct grower *grower)
{
	struct branch *end = grower->branches + grower->count;
	for (struct branch *branch = grower->branches; branch < end; branch++)
		if (branch->parent)
			branch->parent->pending++;
	for (struct branch *branch = grower->branches; branch < end; branch++)
		branch->children =
			arena_allocate(grower->arena, branch->pending * sizeof(struct branch *));
	for (struct branch *leaf = grower->branches; leaf < end; leaf++) {
		if (leaf->child_count)
			continue;
		for (struct branch *at = leaf; at->parent && !at->pending; at = at->parent) {
			struct branch *parent = at->parent;
			parent->children[parent->child_count++] = at;
			parent->below += at->below + 1;
			parent->contending +=
				at->contending + (at->actor->waits_for->kind->role == ROLE_LOCK);
			parent->pending--;
		}
	}
	for (struct branch *branch = grower->branches; branch < end; branch++)
		qsort(branch->children, branch->child_count, sizeof(struct branch *),
		      compare_children);
}

static int compare_trees(const void *left, const void *right)
{
	const struct branch *a = ((const struct tree *)left)->roots[0];
	const struct branch *b = ((const struct tree *)right)->roots[0];
	return COMPARE(a->standing, b->standing) ?: COMPARE(b->contending, a->contending)
		?: COMPARE(a, b);
}

struct forest grow_forest(const struct snapshot *snapshot, struct arena *arena)
{
	struct grower grower = {snapshot, arena,
				.count = snapshot->actors.count + snapshot->locks.count};
	grower.branches = arena_allocate(arena, grower.count * sizeof(*grower.branches));
	grower.forest.trees = arena_allocate(arena, (grower.count + snapshot->findings.count) *
							    sizeof(struct tree));
	const enum standing *standings = find_standings(snapshot, arena);
	for (size_t i = 0; i < snapshot->actors.count; i++)
		grower.branches[i] =
			(struct branch){.actor = snapshot->actors.at[i], .standing = standings[i]};
	vec_each (lock, &snapshot->locks)
		*lock_branch(&grower, *lock) =
			(struct branch){.lock = *lock, .standing = STANDING_ORDINARY};
	vec_each (finding, &snapshot->findings)
		vec_each (lock, &finding->locks)
			lock_branch(&grower, *lock)->standing =
				finding->kind->is_hang ? STANDING_STUCK : STANDING_STALLS;

	vec_each (lock, &snapshot->locks)
		hang_waiters(&grower, *lock);
	cut_deadlocks(&grower);
	cut_other_cycles(&grower);
	gather_children(&grower);
	for (size_t i = 0; i < grower.count; i++) {
		struct branch *branch = &grower.branches[i];
		if (!branch->parent && !branch->in_cycle && branch->child_count)
			*add_tree(&grower, 1, false) = branch;
	}
	qsort(grower.forest.trees, grower.forest.count, sizeof(struct tree), compare_trees);
	return grower.forest;
}
