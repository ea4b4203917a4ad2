// How long each lock has stayed as it is.
#include "base/hash.h"
#include "sample/picture.h"

struct lock_history {
	UT_hash_handle hh;
	uint64_t key, signature;
	uint64_t inferred; // the last holders that were inferred
	double since;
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
		    (inferred && record->inferred && inferred != record->inferred))
			record->since = sampler->now;
		record->inferred = inferred ?: record->inferred;
		record->key = lock->key;
		record->signature = signature;
		lock->unchanged_s = sampler->now - record->since;
		HASH_ADD(hh, kept, key, sizeof(record->key), record);
	}
	history_forget(sampler);
	sampler->history = kept;
}

void history_forget(struct sampler *sampler)
{
	hash_destroy(sampler->history, free);
}
