#include "sample/freed.h"

#include <string.h>

#include "base/clock.h"

// A chunk starts with two words: the size of the one before, then its own size and flags.
enum { SIZE_FIELD = 8, HEADER = 16, MIN_CHUNK = 32, PREVIOUS_IN_USE = 1, MAPPED = 2, FLAGS = 7 };
enum { LARGEST_CACHED = 0x410, ARENA_ALIGNMENT = 64 << 20, POINTER_SHIFT = 12 };

static bool read_word(struct heap_walk *walk, uint64_t address, uint64_t *ret)
{
	if (address < walk->window_start ||
	    address - walk->window_start + sizeof(*ret) > walk->window_size) {
		if (address >= walk->end || clock_now() > walk->deadline)
			return false;
		uint64_t left = walk->end - address;
		walk->window_start = address;
		walk->window_size =
			resident_read(walk->resident, address, walk->window,
				      left < sizeof(walk->window) ? left : sizeof(walk->window));
		if (walk->window_size < sizeof(*ret))
			return false;
	}
	memcpy(ret, walk->window + (address - walk->window_start), sizeof(*ret));
	return true;
}

// 0 when there is no chunk there.
static uint64_t chunk_size(struct heap_walk *walk, uint64_t chunk)
{
	uint64_t field;
	if (!read_word(walk, chunk + SIZE_FIELD, &field) || field & MAPPED)
		return 0;
	uint64_t size = field & ~(uint64_t)FLAGS;
	return size >= MIN_CHUNK && size % HEADER == 0 && size <= walk->end - chunk ? size : 0;
}

// A thread's heap starts with a pointer to its arena, which in the first heap comes next.
static uint64_t first_chunk_of_arena(struct heap_walk *walk, uint64_t start)
{
	static const uint64_t arena_sizes[] = {2200, 2192};
	uint64_t arena;
	if (start % ARENA_ALIGNMENT || !read_word(walk, start, &arena))
		return 0;
	uint64_t header = arena % ARENA_ALIGNMENT;
	if (header != 32 && header != 48)
		return 0;
	if (arena != start + header)
		return start + header;
	for (size_t i = 0; i < ARRAY_SIZE(arena_sizes); i++) {
		uint64_t chunk = (arena + arena_sizes[i] + HEADER - 1) / HEADER * HEADER;
		if (chunk_size(walk, chunk))
			return chunk;
	}
	return 0;
}

void heap_walk_init(struct heap_walk *walk, struct resident *resident,
		    const struct mapping *mapping, double deadline)
{
	*walk = (struct heap_walk){.resident = resident, .end = mapping->end, .deadline = deadline};
	walk->first = strcmp(mapping->path, "[heap]") == 0
			      ? mapping->start
			      : first_chunk_of_arena(walk, mapping->start);
	walk->chunk = walk->first;
}

// A chunk in a thread's cache or a fast bin still counts as used, but holds a link to the next.
static bool is_cached(struct heap_walk *walk, uint64_t size)
{
	uint64_t data = walk->chunk + HEADER, link, key, field;
	if (size > LARGEST_CACHED || !read_word(walk, data, &link) ||
	    !read_word(walk, data + 8, &key))
		return false;
	if (key == walk->first + HEADER) // 2.29 to 2.33 point it at the cache, the first chunk
		return true;
	uint64_t next = link ^ data >> POINTER_SHIFT; // scrambled since 2.32
	if (!next || next % HEADER)
		return !next;
	// A cache links to the data, and a fast bin to the header.
	for (uint64_t at = next - SIZE_FIELD; at <= next + SIZE_FIELD; at += HEADER)
		if (next >> 32 == data >> 32 && link != next &&
		    (link < walk->first || link >= walk->end) &&
		    resident_read(walk->resident, at, &field, sizeof(field)) == sizeof(field) &&
		    (field & ~(uint64_t)FLAGS) == size)
			return true;
	return false;
}

bool heap_walk_is_freed(struct heap_walk *walk, uint64_t address)
{
	while (walk->chunk && address >= walk->chunk) {
		uint64_t size = chunk_size(walk, walk->chunk), next = walk->chunk + size, field;
		if (size && next == walk->end)
			return true; // the top chunk
		if (size && address < next)
			return is_cached(walk, size) ||
			       (read_word(walk, next + SIZE_FIELD, &field) &&
				!(field & PREVIOUS_IN_USE) && chunk_size(walk, next));
		walk->chunk = size ? next : 0;
	}
	return false;
}
