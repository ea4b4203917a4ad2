#include "runtimes/hotspot/zgc.h"

#include <sys/param.h>

enum { YOUNG, OLD };
enum { GRANULE_SHIFT = 21, MOST_PROBES = 64, LARGEST_HEAP_OBJECT = 1 << 15 };

// The generations are not exported. Each lies in the ZHeap, and begins with its id, pointers to two
// of that heap's members, and its forwarding table.
static void find_generations(struct jvm *jvm, uint64_t heap)
{
	enum { ID, ALLOCATOR, PAGE_TABLE, FORWARDING };
	const struct jvm_layout *at = &jvm->at;
	uint64_t words[LARGEST_HEAP_OBJECT / WORD];
	size_t count = target_read_some(jvm->process->target, heap, words,
					MIN((size_t)at->z_heap_size, sizeof(words))) /
		       WORD;
	for (size_t i = 0; i + FORWARDING < count; i++)
		if ((uint8_t)words[i + ID] <= OLD &&
		    words[i + ALLOCATOR] == heap + (uint64_t)at->z_allocator &&
		    words[i + PAGE_TABLE] == heap + (uint64_t)at->z_page_table)
			jvm->zgc.forwardings[(uint8_t)words[i + ID]] =
				jvm_word(jvm, heap + (i + FORWARDING) * WORD, at->z_granules);
}

// JDK 21 to 23 have both kinds, and call the old one X. Their forwarding tables differ in size.
void zgc_open(struct jvm *jvm, bool asked_for_generations)
{
	const struct jvm_layout *at = &jvm->at;
	struct zgc *zgc = &jvm->zgc;
	bool is_x = at->x_globals != ABSENT && !asked_for_generations;
	uint64_t globals = jvm_static(jvm, is_x ? at->x_globals : at->z_globals, WORD);
	uint64_t heap = jvm->heap + (uint64_t)(is_x ? at->x_heap : at->z_heap);
	uint64_t mask_at = jvm_word(jvm, globals, is_x ? at->x_offset_mask : at->z_offset_mask);
	jvm->collector = at->z_load_shift != ABSENT && !is_x ? SHIFTS_ADDRESSES : COLOURS_ADDRESSES;
	jvm->address_mask = jvm_word(jvm, mask_at, 0) ?: (1ULL << 42) - 1; // fixed in JDK 11
	zgc->good_colour_at = jvm_word(jvm, globals, is_x ? at->x_good_mask : at->z_good_mask);
	zgc->forwarding_size = is_x ? at->x_forwarding_size : at->z_forwarding_size;
	int64_t table = is_x ? at->x_forwarding_table : at->z_forwarding_table;
	if (jvm->collector == SHIFTS_ADDRESSES)
		find_generations(jvm, heap);
	else if (table != ABSENT)
		zgc->forwardings[YOUNG] = zgc->forwardings[OLD] =
			jvm_word(jvm, heap + (uint64_t)table, at->z_granules);
}

// Thomas Wang's hash of an integer.
static uint32_t hash_index(uint32_t key)
{
	key = ~key + (key << 15);
	key ^= key >> 12;
	key += key << 2;
	key ^= key >> 4;
	key *= 2057;
	return key ^ key >> 16;
}

static uint64_t forwarding_of(const struct jvm *jvm, int generation, uint64_t address)
{
	return jvm_word(jvm, jvm->zgc.forwardings[generation],
			(int64_t)((address & jvm->address_mask) >> GRANULE_SHIFT) * WORD);
}

// A page that has been emptied has a hash table of where its objects went.
static bool forward(struct jvm *jvm, int generation, uint64_t *address)
{
	enum { IS_USED = 1, INDEX_SHIFT = 46 };
	const struct jvm_layout *at = &jvm->at;
	if (!jvm->zgc.forwardings[generation] || jvm->zgc.forwarding_size == ABSENT) {
		jvm->zgc.has_lost_objects = true;
		return false;
	}
	uint64_t table = forwarding_of(jvm, generation, *address);
	if (!table)
		return true;
	uint64_t index =
		((*address & jvm->address_mask) - jvm_word(jvm, table, at->z_page_start)) >>
		(jvm_word(jvm, table, at->z_alignment_shift) & 63);
	uint64_t slots = jvm_word(jvm, table, at->z_entry_count);
	for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
		uint64_t slot = (hash_index((uint32_t)index) + probe) & (slots - 1);
		uint64_t entry = jvm_word(jvm, table + slot * WORD, jvm->zgc.forwarding_size);
		if (!(entry & IS_USED))
			break;
		if (entry >> INDEX_SHIFT == index) {
			*address =
				(*address & ~jvm->address_mask) | (entry >> 1 & jvm->address_mask);
			return true;
		}
	}
	return false;
}

// The heap is mapped once for each colour. Objects go by their addresses in the last of these.
static bool follow_coloured(struct jvm *jvm, uint64_t pointer, uint64_t good, uint64_t *ret)
{
	uint64_t remapped = (jvm->address_mask + 1) << 2;
	*ret = (pointer & jvm->address_mask) | remapped;
	return pointer & (good | remapped) || forward(jvm, OLD, ret);
}

// One of four bits is set. Its number has a bit for each generation, which flips as that relocates.
static bool follow_shifted(struct jvm *jvm, uint64_t pointer, uint64_t good, uint64_t *ret)
{
	enum { REMAPPED_SHIFT = 12, REMAPPED_BITS = 0xf, OLD_TO_OLD = 0x30, COLOUR_BITS = 16 };
	unsigned colour = pointer >> REMAPPED_SHIFT & REMAPPED_BITS;
	unsigned wanted = good >> REMAPPED_SHIFT & REMAPPED_BITS;
	*ret = 0;
	if (!(pointer >> COLOUR_BITS))
		return true;
	if (!colour || !wanted)
		return false;
	*ret = pointer >> (REMAPPED_SHIFT + 1 + __builtin_ctz(colour));
	int flipped = __builtin_ctz(colour) ^ __builtin_ctz(wanted);
	bool is_young = flipped == 1 << YOUNG ||
			(flipped != 1 << OLD && (pointer & OLD_TO_OLD) != OLD_TO_OLD &&
			 forwarding_of(jvm, YOUNG, *ret));
	return !flipped || forward(jvm, is_young ? YOUNG : OLD, ret);
}

bool zgc_follow(struct jvm *jvm, uint64_t pointer, uint64_t *ret)
{
	uint64_t good = zgc_good_colour(jvm);
	return jvm->collector == SHIFTS_ADDRESSES ? follow_shifted(jvm, pointer, good, ret)
						  : follow_coloured(jvm, pointer, good, ret);
}
