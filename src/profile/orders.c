// Lock-order inversions: A held while waiting for B, and at another time the reverse.
#include "profile/cells.h"

enum { MAX_ORDERS = 100000, MAX_INVERSIONS = 100 };

static struct order *find_order(const struct profile *profile, uint64_t held, uint64_t wanted)
{
	const struct order_key key = {held, wanted};
	struct order *order;
	HASH_FIND(hh, profile->orders, &key, sizeof(key), order);
	return order;
}

static void note_inversion(struct profile *profile, struct order *one, struct order *other)
{
	struct profile_summary *summary = &profile->summary;
	if (summary->inversions.count == MAX_INVERSIONS || (one->only_reads && other->only_reads))
		return;
	// The same two places in the code, with other locks of those names or in another process.
	vec_each (known, &summary->inversions)
		if ((known->one.held == one->seen.held && known->one.wanted == one->seen.wanted) ||
		    (known->one.held == one->seen.wanted && known->one.wanted == one->seen.held))
			return;
	vec_push(&summary->inversions, (struct inversion){one->seen, other->seen});
	one->inversion = other->inversion = summary->inversions.count;
	other->is_other = true;
}

static void add_order(struct profile *profile, const struct actor *actor, const struct lock *held)
{
	const struct lock *wanted = actor->waits_for;
	struct order *order = find_order(profile, held->key, wanted->key);
	if (order && order->inversion) {
		struct inversion *inversion = &profile->summary.inversions.at[order->inversion - 1];
		(order->is_other ? &inversion->other : &inversion->one)->samples++;
	} else if (order) {
		order->seen.samples++;
	}
	if (order || HASH_COUNT(profile->orders) >= MAX_ORDERS)
		return;
	struct order_key key = {held->key, wanted->key};
	order = hash_obtain(profile->orders, key);
	const struct holder *hold = lock_holder(held, actor);
	order->only_reads = actor->wait_mode == MODE_SHARED && hold->mode == MODE_SHARED;
	order->seen = (struct lock_order){
		profile_lock_name(profile, held),     profile_lock_name(profile, wanted),
		profile_name(profile, actor->name),   actor_tid(actor),
		profile_stack(profile, actor->stack), 1};
	struct order *reverse = find_order(profile, wanted->key, held->key);
	if (reverse && (profile_wants_lock(profile, held) || profile_wants_lock(profile, wanted)))
		note_inversion(profile, reverse, order);
}

bool is_in_section(const struct actor *actor, const struct lock *lock)
{
	return lock->kind->role == ROLE_LOCK && !lock->any_holder && actor_holds_now(actor, lock);
}

void orders_add(struct profile *profile, const struct actor *waiter)
{
	// Only a hold from the very moment of the wait shows an order. Orders go by key, and two
	// locks that share one would be each other's inversion.
	vec_each (held, &waiter->holds)
		if ((*held)->key != waiter->waits_for->key && is_in_section(waiter, *held))
			add_order(profile, waiter, *held);
}
