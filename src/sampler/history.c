// How long each lock has stayed as it is.
#include "base/hash.h"
#include "sampler/picture.h"

struct lock_history {
	UT_hash_handle hh;
	uint64_t key, signature;
	uint64_t inferred; // the last holders that were inferred
	double since;
	pid_t self_holder; // a spinner that was inferred to hold it, since it last changed
	double its_cpu_s;  // when that was first seen
};

static uint64_t hash_holders(const struct lock_entry *entry, enum evidence evidence)
{
	uint64_t hash = 0;
	vec_each (holder, &entry->lock->holders)
		if (holder->evidence == evidence &&
		    (!entry->reading.by_descriptor || holder->tid == holder->pid))
			hash += hash_mix(0, (uint64_t)holder->tid);
	return hash;
}

static uint64_t signature_of(const struct lock_entry *entry)
{
	return hash_mix(hash_mix(entry->lock->state + 1, entry->reading.progress),
			hash_holders(entry, EVIDENCE_READ));
}

static struct lock_history *take_record(struct lock_history **table, uint64_t key)
{
	struct lock_history *record;
	HASH_FIND(hh, *table, &key, sizeof(key), record);
	if (record)
		HASH_DEL(*table, record);
	return record;
}

// A reader that has added itself to the word and is about to back out looks, for a few
// instructions, like a spinner that holds its own lock. On a busy machine it can be left there for
// a whole settle time, so it must be seen that way again after it has really spun.
static bool may_be_backing_out(struct lock_history *record, const struct lock_entry *entry)
{
	static const double LEAST_SPIN_S = 0.001;
	vec_each (holder, &entry->lock->holders) {
		const struct actor *thread = holder->actor;
		if (holder->evidence != EVIDENCE_INFERRED || !thread || entry->process->core ||
		    thread->waits_for != entry->lock || thread->state != THREAD_RUNNING)
			continue;
		if (record->self_holder != thread->thread->tid) {
			record->self_holder = thread->thread->tid;
			record->its_cpu_s = thread->thread->cpu_s;
		}
		return thread->thread->cpu_s - record->its_cpu_s < LEAST_SPIN_S;
	}
	return false;
}

void picture_apply_history(struct picture *picture)
{
	struct sampler *sampler = picture->sampler;
	struct lock_history *kept = NULL;
	vec_each (entry, &picture->entries) {
		struct lock *lock = (*entry)->lock;
		uint64_t signature = signature_of(*entry);
		struct lock_history *record = take_record(&sampler->history, lock->key);
		if (!record)
			record = allocate(1, sizeof(*record));
		// An inference can fail in one look and succeed in the next while nothing changes.
		uint64_t inferred = hash_holders(*entry, EVIDENCE_INFERRED);
		if (record->signature != signature ||
		    (inferred && record->inferred && inferred != record->inferred)) {
			record->since = sampler->now;
			record->self_holder = 0;
		}
		record->inferred = inferred ?: record->inferred;
		record->key = lock->key;
		record->signature = signature;
		lock->unchanged_s =
			may_be_backing_out(record, *entry) ? 0 : sampler->now - record->since;
		HASH_ADD(hh, kept, key, sizeof(record->key), record);
	}
	history_forget(sampler);
	sampler->history = kept;
}

void history_forget(struct sampler *sampler)
{
	hash_destroy(sampler->history, free);
}
