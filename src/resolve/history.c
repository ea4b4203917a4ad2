#include "resolve/history.h"

#include "base/clock.h"
#include "base/hash.h"
#include "model/verdict.h"

// A poll stands until the lock has been unchanged for this much longer than it was then.
static const double POLL_LASTS = 1.25;

struct lock_history {
	UT_hash_handle hh;
	uint64_t key, signature;
	uint64_t inferred; // the last holders that were inferred
	pid_t holder;	   // the last that was named
	double since;
	enum poll_verdict poll;
	double polled_at; // 0 unless that was since, and with these holders
};

static uint64_t hash_holders(const struct lock_entry *entry, enum evidence evidence)
{
	uint64_t hash = 0;
	vec_each (holder, &entry->lock->holders)
		if (holder->evidence == evidence &&
		    (!entry->reading.by_descriptor || holder->tid == holder->pid))
			hash += hash_mix(0, holder->actor ? actor_key(holder->actor)
							  : (uint64_t)holder->tid);
	return hash;
}

static uint64_t hash_reading(const struct reading *reading)
{
	uint64_t hash = hash_mix(reading->state + 1, reading->progress);
	vec_each (claim, &reading->claims)
		hash += hash_mix(0, (uint64_t)claim->inner_tid);
	return hash;
}

static struct lock_history *find_record(const struct resolver *resolver, uint64_t key)
{
	struct lock_history *record;
	HASH_FIND(hh, resolver->history, &key, sizeof(key), record);
	return record;
}

static void update(struct lock_history *record, const struct lock_entry *entry, double now)
{
	uint64_t signature = hash_mix(hash_mix(entry->lock->state + 1, entry->reading.progress),
				      hash_holders(entry, EVIDENCE_READ));
	// An inference can fail in one pass and succeed in the next while nothing changes.
	uint64_t inferred = hash_holders(entry, EVIDENCE_INFERRED) ?: record->inferred;
	if (record->signature != signature || entry->was_free ||
	    (record->inferred && inferred != record->inferred))
		record->since = now;
	if (record->signature != signature || inferred != record->inferred)
		record->polled_at = 0;
	if (entry->lock->holders.count)
		record->holder = entry->lock->holders.at->tid;
	else if (record->signature != signature)
		record->holder = 0;
	record->key = entry->lock->key;
	record->signature = signature;
	record->inferred = inferred;
}

// A holder that never woke let nobody in.
static bool holder_has_slept(const struct lock *lock, double seconds)
{
	const struct actor *holder = lock->holders.count == 1 ? lock->holders.at->actor : NULL;
	return holder && holder->state != THREAD_RUNNING && !holder->spinning &&
	       holder->watched_s >= seconds;
}

// A waiter whose every sample shows it waiting, though it may have had the lock in between.
static const struct task *find_long_poller(const struct builder *builder, const struct lock *lock)
{
	double settle_s = builder->resolver->options.settle_s;
	if (lock->kind->role != ROLE_LOCK || settle_s <= 0 || lock->unchanged_s < settle_s ||
	    holder_has_slept(lock, settle_s))
		return NULL;
	vec_each (waiter, &lock->waiters) {
		const struct task *task = builder_task(builder, waiter->actor);
		if (task && task->wait.polling && !task->wait.counts_handovers &&
		    waiter->actor->watched_s >= settle_s)
			return task;
	}
	return NULL;
}

void history_ask_for_poll(struct builder *builder, const struct lock_entry *entry)
{
	const struct lock *lock = entry->lock;
	const struct task *spinner = find_long_poller(builder, lock);
	struct poll *poll = allocate(1, sizeof(*poll));
	*poll = (struct poll){
		.entry = {.process = entry->process, .wait = entry->wait, .copy = entry->copy},
		.key = lock->key,
		.signature = hash_reading(&entry->reading),
		.spinner = spinner && spinner->process == &entry->process->state
				   ? spinner->sample.tid
				   : 0,
		.holder = entry->last_holder,
		.by_any_change = true};
	// A reader may add itself and back out. And in a cycle, better no doubt than no verdict.
	vec_each (waiter, &lock->waiters)
		poll->by_any_change &= waiter->actor->wait_mode == MODE_EXCLUSIVE;
	vec_each (holder, &lock->holders)
		poll->by_any_change &= !holder->actor || !holder->actor->spinning;
	const struct task *holding = process_task(&entry->process->state, poll->holder);
	poll->holder_is_free = poll->spinner && holding &&
			       !(holding->wait.family && holding->wait.kind->role == ROLE_LOCK);
	vec_each (holder, &lock->holders)
		if (!poll->spinner && holder->tid && holder->actor &&
		    holder->actor->waits_for == lock &&
		    builder_task(builder, holder->actor)->process == &entry->process->state)
			poll->sleeper = holder->tid;
	poll->by_sleep = poll->spinner && poll->by_any_change && !spinner->age.napped;
	vec_push(&builder->resolver->polls, poll);
}

static void admit_blindness(struct builder *builder, const struct lock *lock,
			    const struct task *poller)
{
	AUTO_FREE char *what = format_string(
		"thread %d waits for a lock at every sample, but may have had it in between: its "
		"holder runs on the only CPU that lockwatch may use, and got no watchpoint",
		poller->sample.tid);
	snapshot_add_unseen(
		builder->snapshot,
		(struct unseen){
			UNSEEN_END, what,
			"let lockwatch use a second CPU, or allow perf events if they are refused",
			lock->pid});
}

void history_apply(struct builder *builder)
{
	struct resolver *resolver = builder->resolver;
	struct lock_history *kept = NULL;
	vec_each (each, &builder->entries) {
		struct lock_entry *entry = *each;
		struct lock *lock = entry->lock;
		struct lock_history *record = find_record(resolver, lock->key);
		if (record)
			HASH_DEL(resolver->history, record);
		else
			record = allocate(1, sizeof(*record));
		update(record, entry, resolver->round_began);
		HASH_ADD(hh, kept, key, sizeof(record->key), record);

		entry->last_holder = record->holder;
		lock->unchanged_s = entry->bygone ? 0 : fmax(resolver->now - record->since, 0);
		bool polled =
			record->polled_at >= resolver->run_began ||
			(record->polled_at > 0 &&
			 lock->unchanged_s < POLL_LASTS * (record->polled_at - record->since));
		entry->poll = polled ? record->poll : POLL_NONE;
		const struct task *poller = entry->readable && entry->poll != POLL_STILL
						    ? find_long_poller(builder, lock)
						    : NULL;
		if (!poller)
			continue;
		if (polled)
			admit_blindness(builder, lock, poller);
		else
			history_ask_for_poll(builder, entry);
		lock->unchanged_s = 0;
	}
	history_forget(resolver);
	resolver->history = kept;
}

bool history_reaches(const struct resolver *resolver, const struct lock *lock, double time)
{
	const struct lock_history *record = find_record(resolver, lock->key);
	return record && record->since <= time;
}

void history_postpone(struct resolver *resolver, double seconds)
{
	for (struct lock_history *record = resolver->history; record; record = record->hh.next)
		record->since += seconds;
}

void history_forget(struct resolver *resolver)
{
	hash_destroy(resolver->history, free);
}

bool poll_take_image(void *context, const uint8_t *image)
{
	struct poll *poll = context;
	struct reading reading = entry_inspect(&poll->entry, image);
	poll->changed_hands = poll->by_any_change || hash_reading(&reading) != poll->signature;
	vec_free(&reading.claims);
	return poll->changed_hands;
}

bool poll_finish(struct resolver *resolver, const struct poll *poll, struct poll_outcome outcome)
{
	struct lock_history *record = find_record(resolver, poll->key);
	bool moved =
		poll->changed_hands || outcome.holder_wrote || (poll->by_sleep && outcome.sleeps);
	if (record) {
		record->since = moved ? clock_now() : record->since;
		record->polled_at = moved ? 0 : clock_now();
		bool missed_owner = poll->sleeper && outcome.sleeps && !outcome.well_placed;
		record->poll = missed_owner || outcome.holder_unseen ? POLL_BLIND : POLL_STILL;
	}
	return !moved;
}
