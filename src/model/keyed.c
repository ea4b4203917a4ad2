#include "model/keyed.h"

uint64_t key_text(uint64_t key, const char *text)
{
	key = hash_mix(key, 0x5851f42d4c957f2d); // or (0, 1) and (1, 0) would give one key
	while (text && *text)
		key = hash_mix(key, (unsigned char)*text++);
	return key;
}

void *keyed_item(struct keyed *table, const void *key, size_t size)
{
	struct keyed *entry;
	HASH_FIND(hh, table, key, (unsigned)size, entry);
	return entry ? entry->item : NULL;
}

struct keyed *keyed_obtain(struct keyed **table, struct arena *arena, const void *key, size_t size)
{
	struct keyed *entry;
	HASH_FIND(hh, *table, key, (unsigned)size, entry);
	bool is_new = !entry;
	if (is_new) {
		entry = arena_allocate(arena, sizeof(*entry) + size + 1);
		entry->number = HASH_COUNT(*table) + 1;
		memcpy(entry->key, key, size);
		HASH_ADD_KEYPTR(hh, *table, entry->key, (unsigned)size, entry);
	}
	entry->is_new = is_new;
	return entry;
}
