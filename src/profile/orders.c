// Lock-order inversions: A held while waiting for B, and at another time the reverse.
#include "profile/cells.h"

enum { MAX_ORDERS = 100000, MAX_INVERSIONS = 100 };

static struct order *find_order(const struct profile *profile, uint64_t held, uint64_t wanted)
{
	const uint64_t key[2] = {held, wanted};
	struct order *order;
	HASH_FIND(hh, profile->orders, key, sizeof(key), order);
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

static bool holds_as_reader(const struct actor *actor, const struct lock *lock)
{
	const struct holder *holder = lock_holder(lock, actor);
	return holder && holder->mode == MODE_SHARED;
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
	order = allocate(1, sizeof(*order));
	order->key[0] = held->key;
	order->key[1] = wanted->key;
	order->only_reads = actor->wait_mode == MODE_SHARED && holds_as_reader(actor, held);
	order->seen = (struct lock_order){
		profile_lock_name(profile, held),     profile_lock_name(profile, wanted),
		profile_name(profile, actor->name),   actor_tid(actor),
		profile_stack(profile, actor->stack), 1};
	HASH_ADD(hh, profile->orders, key, sizeof(order->key), order);
	struct order *reverse = find_order(profile, wanted->key, held->key);
	if (reverse && (profile_wants_lock(profile, held) || profile_wants_lock(profile, wanted)))
		note_inversion(profile, reverse, order);
}

void orders_add(struct profile *profile, const struct actor *waiter)
{
	// Only a hold from the very moment of the wait shows an order. Orders go by key, and two
	// locks that share one would be each other's inversion.
	vec_each (held, &waiter->holds)
		if ((*held)->kind->role == ROLE_LOCK && !(*held)->any_holder &&
		    (*held)->key != waiter->waits_for->key && actor_holds_now(waiter, *held))
			add_order(profile, waiter, *held);
}
