#include "runtimes/go/ledger.h"

#include <string.h>

// Keeps a loop that only takes locks from making ever new ledgers.
enum { MOST_TAKEN = 3 };

bool is_refuted(const struct refuted *refuted, lock_use use)
{
	for (size_t i = 0; i < refuted->count; i++)
		if (i == MAX_REFUTED || refuted->uses[i] == use)
			return true;
	return false;
}

void refute(struct refuted *refuted, lock_use use)
{
	if (is_refuted(refuted, use))
		return;
	if (refuted->count < MAX_REFUTED)
		refuted->uses[refuted->count] = use;
	refuted->count++;
}

const struct ledger_entry *ledger_find(const struct ledger *ledger, lock_use use)
{
	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->entries[i].use == use)
			return &ledger->entries[i];
	return NULL;
}

static struct ledger_entry *entry_for(struct ledger *ledger, lock_use use)
{
	struct ledger_entry *entry = (struct ledger_entry *)ledger_find(ledger, use);
	if (!entry && ledger->count < MAX_LEDGER_LOCKS) {
		entry = &ledger->entries[ledger->count++];
		entry->use = use;
	}
	return entry;
}

bool ledger_take(struct ledger *ledger, lock_use use)
{
	struct ledger_entry *entry = use ? entry_for(ledger, use) : NULL;
	uint32_t *taken = entry ? &entry->taken : &ledger->unknown;
	*taken += *taken < MOST_TAKEN;
	return entry || !use;
}

bool ledger_release(struct ledger *ledger, lock_use use)
{
	const struct ledger_entry *known = ledger_find(ledger, use);
	// It may be one of those that we could not tell.
	if (!use || (ledger->unknown && !(known && known->taken))) {
		ledger->unknown -= ledger->unknown > 0;
		return true;
	}
	struct ledger_entry *entry = entry_for(ledger, use);
	if (!entry)
		return false;
	entry->released |= !entry->taken;
	entry->taken -= entry->taken > 0;
	if (!entry->taken && !entry->released) {
		struct ledger_entry *last = &ledger->entries[--ledger->count];
		memmove(entry, entry + 1, (size_t)(last - entry) * sizeof(*entry));
		*last = (struct ledger_entry){0};
	}
	return true;
}
