#include "scan/heap_walk.h"

#include <string.h>

#include "base/clock.h"

// A chunk starts with two words: the size of the one before, then its own size and flags.
// What follows them is aligned.
enum { ALIGNMENT = 16, MIN_CHUNK_WORDS = 4, PREVIOUS_IN_USE = 1, MAPPED = 2, FLAGS = 7 };
enum { POINTER_SHIFT = 12, ARENA_BINS = 127, LARGEST_ARENA = 4096, CONVINCING_CHAIN = 2 };

static uint64_t chunk_at_or_after(const struct heap_walk *walk, uint64_t address)
{
	return address + -(address + 2 * walk->word) % ALIGNMENT;
}

static bool read_word(struct heap_walk *walk, uint64_t address, uint64_t *ret)
{
	if (address < walk->window_start ||
	    address - walk->window_start + walk->word > walk->window_size) {
		if (address >= walk->end || clock_now() > walk->deadline)
			return false;
		uint64_t left = walk->end - address;
		walk->window_start = address;
		walk->window_size =
			resident_read(walk->resident, address, walk->window,
				      left < sizeof(walk->window) ? left : sizeof(walk->window));
		if (walk->window_size < walk->word)
			return false;
	}
	*ret = 0;
	memcpy(ret, walk->window + (address - walk->window_start), walk->word);
	return true;
}

// 0 when there is no chunk there.
static uint64_t chunk_size(struct heap_walk *walk, uint64_t chunk)
{
	uint64_t field;
	if (!read_word(walk, chunk + walk->word, &field) || field & MAPPED)
		return 0;
	uint64_t size = field & ~(uint64_t)FLAGS;
	return size >= MIN_CHUNK_WORDS * walk->word && size % ALIGNMENT == 0 &&
			       size <= walk->end - chunk
		       ? size
		       : 0;
}

// The first chunk has none before it, and says that that is in use.
static bool begins_chain(struct heap_walk *walk, uint64_t chunk)
{
	uint64_t field;
	if (!read_word(walk, chunk + walk->word, &field) || !(field & PREVIOUS_IN_USE))
		return false;
	for (int i = 0; i < CONVINCING_CHAIN && walk->end - chunk >= ALIGNMENT; i++) {
		uint64_t size = chunk_size(walk, chunk);
		if (!size)
			return false;
		chunk += size;
	}
	return true;
}

// A thread's heap starts with a pointer to its arena, which in the first heap comes next.
static uint64_t first_chunk_of_arena(struct heap_walk *walk, uint64_t start)
{
	const struct libc_layout *libc = walk->libc;
	uint64_t arena;
	if (start % libc->heap.alignment || !read_word(walk, start, &arena))
		return 0;
	uint64_t header = arena % libc->heap.alignment;
	if (header != libc->heap.headers[0] && header != libc->heap.headers[1])
		return 0;
	if (arena != start + header)
		return chunk_at_or_after(walk, start + header);
	// The arena's size changes between releases, but none of its fields begins a chain of
	// chunks.
	for (uint64_t chunk = chunk_at_or_after(walk, arena + ARENA_BINS * 2 * walk->word);
	     chunk < arena + LARGEST_ARENA; chunk += ALIGNMENT)
		if (begins_chain(walk, chunk))
			return chunk;
	return 0;
}

void heap_walk_init(struct heap_walk *walk, const struct arch *arch, struct resident *resident,
		    const struct mapping *mapping, double deadline)
{
	*walk = (struct heap_walk){.resident = resident,
				   .libc = libc_layout_of(arch->elf_machine),
				   .word = arch->pointer_size,
				   .end = mapping->end,
				   .deadline = deadline};
	walk->first = strcmp(mapping->path, "[heap]") == 0
			      ? chunk_at_or_after(walk, mapping->start)
			      : first_chunk_of_arena(walk, mapping->start);
	walk->chunk = walk->first;
}

// A chunk in a thread's cache or a fast bin still counts as used, but holds a link to the next.
static bool is_cached(struct heap_walk *walk, uint64_t size)
{
	uint64_t header = 2 * walk->word, data = walk->chunk + header, link, key, field = 0;
	if (size > walk->libc->heap.largest_cached || !read_word(walk, data, &link) ||
	    !read_word(walk, data + walk->word, &key))
		return false;
	if (key == walk->first + header) // 2.29 to 2.33 point it at the cache, the first chunk
		return true;
	uint64_t next = link ^ data >> POINTER_SHIFT; // scrambled since 2.32
	if (!next || next % header)
		return !next;
	// A cache links to the data, and a fast bin to the header.
	for (uint64_t at = next - walk->word; at <= next + walk->word; at += header)
		if (next >> 32 == data >> 32 && link != next &&
		    (link < walk->first || link >= walk->end) &&
		    resident_read(walk->resident, at, &field, walk->word) == walk->word &&
		    (field & ~(uint64_t)FLAGS) == size)
			return true;
	return false;
}

bool heap_walk_is_freed(struct heap_walk *walk, uint64_t address)
{
	while (walk->chunk && address >= walk->chunk) {
		uint64_t size = chunk_size(walk, walk->chunk), next = walk->chunk + size, field;
		if (size && walk->end - next < ALIGNMENT)
			return true; // the top chunk
		if (size && address < next)
			return is_cached(walk, size) ||
			       (read_word(walk, next + walk->word, &field) &&
				!(field & PREVIOUS_IN_USE) && chunk_size(walk, next));
		walk->chunk = size ? next : 0;
	}
	return false;
}
