// Open addressing, at most half full. Each frame of each stack is looked up here several times,
// and uthash's chains took twice as long.
#include "binary/cache.h"

#include "base/hash.h"

enum { FIRST_CAPACITY = 16 };

struct cache_slot {
	uint64_t first, second;
	void *answer; // NULL in a free slot
};

// The slot with that key, or the free one where it belongs.
static struct cache_slot *slot_for(const struct cache *cache, uint64_t first, uint64_t second)
{
	for (size_t at = hash_mix(hash_mix(0, first), second);; at++) {
		struct cache_slot *slot = &cache->slots[at & (cache->capacity - 1)];
		if (!slot->answer || (slot->first == first && slot->second == second))
			return slot;
	}
}

void *cache_find(const struct cache *cache, uint64_t first, uint64_t second)
{
	return cache->slots ? slot_for(cache, first, second)->answer : NULL;
}

static void grow(struct cache *cache)
{
	struct cache old = *cache;
	cache->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
	cache->slots = allocate(cache->capacity, sizeof(*cache->slots));
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].answer)
			*slot_for(cache, old.slots[i].first, old.slots[i].second) = old.slots[i];
	free(old.slots);
}

void *cache_add(struct cache *cache, size_t limit, uint64_t first, uint64_t second, size_t size)
{
	if (cache->count >= limit)
		cache_clear(cache);
	if (2 * cache->count >= cache->capacity)
		grow(cache);
	struct cache_slot *slot = slot_for(cache, first, second);
	cache->count += !slot->answer;
	free(slot->answer);
	slot->first = first;
	slot->second = second;
	return slot->answer = allocate(1, size);
}

void cache_clear(struct cache *cache)
{
	for (size_t i = 0; i < cache->capacity; i++)
		free(cache->slots[i].answer);
	free(cache->slots);
	*cache = (struct cache){0};
}
