#include "binary/cache.h"

#include "base/hash.h"

struct cache_item {
	UT_hash_handle hh;
	uint64_t key[2];
	max_align_t answer[];
};

static unsigned hash_of(const uint64_t key[2])
{
	return (unsigned)hash_mix(hash_mix(0, key[0]), key[1]);
}

void *cache_find(const struct cache *cache, uint64_t first, uint64_t second)
{
	const uint64_t key[] = {first, second};
	struct cache_item *item;
	HASH_FIND_BYHASHVALUE(hh, cache->items, key, sizeof(key), hash_of(key), item);
	return item ? item->answer : NULL;
}

void *cache_add(struct cache *cache, size_t limit, uint64_t first, uint64_t second, size_t size)
{
	if (HASH_COUNT(cache->items) >= limit)
		cache_clear(cache);
	struct cache_item *item = allocate(1, sizeof(*item) + size);
	item->key[0] = first;
	item->key[1] = second;
	HASH_ADD_BYHASHVALUE(hh, cache->items, key, sizeof(item->key), hash_of(item->key), item);
	return item->answer;
}

void cache_clear(struct cache *cache)
{
	hash_destroy(cache->items, free);
}
