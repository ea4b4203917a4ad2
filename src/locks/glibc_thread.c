#include "locks/glibc_thread.h"

#include <inttypes.h>

#include "locks/glibc_frames.h"

enum { BLOCK_ALIGNMENT = 64, BLOCK_SIZE = 2304, USUAL_ID_OFFSET = 720 };

// The first and third words point to the block itself.
static bool is_header(const uint64_t *words, uint64_t address)
{
	return words[0] == address && words[2] == address;
}

bool glibc_is_thread_block(struct subject *subject, uint64_t address)
{
	uint64_t words[3];
	return address && target_read(subject->target, address, words, sizeof(words)) &&
	       is_header(words, address);
}

uint64_t glibc_thread_block_around(struct subject *subject, uint64_t address)
{
	uint64_t words[BLOCK_SIZE / 8], end = address - address % BLOCK_ALIGNMENT;
	// What lies before the block may be unmapped, so the usual distance is tried by itself.
	if (glibc_is_thread_block(subject, address - USUAL_ID_OFFSET))
		return address - USUAL_ID_OFFSET;
	if (!target_read(subject->target, end - BLOCK_SIZE, words, sizeof(words)))
		return 0;
	for (uint64_t back = BLOCK_ALIGNMENT; back <= BLOCK_SIZE; back += BLOCK_ALIGNMENT)
		if (is_header(&words[(BLOCK_SIZE - back) / 8], end - back))
			return end - back;
	return 0;
}

// glibc describes the field for debuggers as three numbers: bits, count and offset.
static uint32_t id_offset(struct subject *subject)
{
	const struct module *libc = glibc_module(subject);
	struct elf_symbol symbol;
	uint32_t field[3];
	if (libc && symbols_find(subject->symbols, libc, "_thread_db_pthread_tid", &symbol) &&
	    code_read_constant(&subject->code, symbol.address, field, sizeof(field)) &&
	    field[2] < BLOCK_SIZE)
		return field[2];
	return USUAL_ID_OFFSET;
}

pid_t glibc_thread_id(struct subject *subject, uint64_t block)
{
	uint32_t id;
	if (!glibc_is_thread_block(subject, block) ||
	    !target_read_u32(subject->target, block + id_offset(subject), &id))
		return 0;
	if (subject_inner_task(subject, (pid_t)id))
		return (pid_t)id;
	// Before a thread is called dead on the strength of an offset, the living are asked.
	vec_each (task, &subject->tasks)
		if ((*task)->state != THREAD_EXITED && task_thread_pointer(*task) == block)
			return (*task)->inner_tid;
	return id <= LARGEST_TID ? (pid_t)id : 0;
}

// A dead thread's block is kept for reuse or unmapped. Any other memory was never a thread's.
static bool was_a_thread(struct subject *subject, uint64_t block)
{
	uint64_t word;
	const uint64_t lowest = 1ULL << 32, highest = 1ULL << 47; // where mmap puts stacks
	return glibc_is_thread_block(subject, block) ||
	       (block % BLOCK_ALIGNMENT == 0 && block > lowest && block < highest &&
		!target_read_pointer(subject->target, block, &word));
}

void glibc_read_owned_lock(struct subject *subject, const uint8_t *image, struct reading *ret)
{
	ret->state = LOCK_INVALID;
	if (!image)
		return;
	uint32_t word = image_u32(image, 0), depth = image_u32(image, 4);
	uint64_t owner = image_u64(image, 8);
	if (word > 2 || depth > INT32_MAX) {
		reading_note(ret, "not a stdio lock: lock=0x%x depth=0x%x owner=0x%" PRIx64, word,
			     depth, owner);
		return;
	}
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (!word || !owner)
		return;
	pid_t id = glibc_thread_id(subject, owner);
	if (id)
		reading_owner(ret, (uint32_t)id);
	else if (was_a_thread(subject, owner))
		vec_push(&ret->claims,
			 (struct claim){.gone = true,
					.reason = "exited or was cancelled without unlocking it"});
	else
		reading_note(ret, "its owner field, 0x%" PRIx64 ", is no thread", owner);
}
