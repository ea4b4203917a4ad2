#include "locks/glibc_thread.h"

#include <inttypes.h>

#include "locks/glibc_frames.h"

enum { BLOCK_SIZE = 2304, MAX_HEADER = 240 };

static size_t header_size(const struct subject *subject)
{
	size_t word = pointer_size(subject);
	return word + (libc_layout(subject)->thread.robust_offset ?: 2 * word);
}

static bool is_header(const struct subject *subject, const uint8_t *bytes, uint64_t address)
{
	const struct libc_layout *libc = libc_layout(subject);
	size_t word = pointer_size(subject), mark = libc->thread.robust_offset;
	if (!mark)
		return image_pointer(subject, bytes, 0) == address &&
		       image_pointer(subject, bytes, 2 * word) == address;
	// The two links of the robust list come before the mark. They lead to its head, or to
	// mutexes that the thread holds.
	uint64_t head = address + mark - word;
	uint64_t next = image_pointer(subject, bytes, mark - word);
	uint64_t last = image_pointer(subject, bytes, mark - 2 * word);
	return image_pointer(subject, bytes, mark) == -(uint64_t)(libc->mutex.list + word) &&
	       image_u32(bytes, libc->thread.usual_id) + 1 <= LARGEST_TID + 1 &&
	       (next == head ||
		(target_mapping(subject->target, next) && target_mapping(subject->target, last)));
}

bool glibc_is_thread_block(struct subject *subject, uint64_t address)
{
	uint8_t bytes[MAX_HEADER];
	return address && target_read(subject->target, address, bytes, header_size(subject)) &&
	       is_header(subject, bytes, address);
}

uint64_t glibc_find_thread_block(const struct subject *subject, const uint8_t *bytes, size_t size,
				 uint64_t address)
{
	size_t word = pointer_size(subject), header = header_size(subject);
	for (size_t at = -address % word; at + header <= size; at += word)
		if (is_header(subject, bytes + at, address + at))
			return address + at;
	return 0;
}

uint64_t glibc_thread_block_around(struct subject *subject, uint64_t address)
{
	const struct libc_layout *libc = libc_layout(subject);
	uint8_t bytes[BLOCK_SIZE];
	uint64_t start = address - address % libc->thread.alignment - BLOCK_SIZE;
	// What lies before the block may be unmapped, so the usual distance is tried by itself.
	if (glibc_is_thread_block(subject, address - libc->thread.usual_id))
		return address - libc->thread.usual_id;
	const struct mapping *mapping = target_mapping(subject->target, address);
	if (mapping && !target_mapping(subject->target, start))
		start = mapping->start;
	size_t size = address - start < BLOCK_SIZE ? address - start : BLOCK_SIZE;
	return target_read(subject->target, start, bytes, size)
		       ? glibc_find_thread_block(subject, bytes, size, start)
		       : 0;
}

uint64_t glibc_thread_block_of(struct subject *subject, uint64_t thread_pointer)
{
	return thread_pointer && subject->target->arch->thread_record_precedes
		       ? glibc_thread_block_around(subject, thread_pointer)
		       : thread_pointer;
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
	return libc_layout(subject)->thread.usual_id;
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
		if ((*task)->state != THREAD_EXITED && task_pthread(*task) == block)
			return (*task)->inner_tid;
	return id <= LARGEST_TID ? (pid_t)id : 0;
}

// A dead thread's block is kept for reuse or unmapped. Any other memory was never a thread's.
static bool was_a_thread(struct subject *subject, uint64_t block)
{
	uint64_t word;
	const struct libc_layout *libc = libc_layout(subject);
	return glibc_is_thread_block(subject, block) ||
	       (block % libc->thread.alignment == 0 && block > libc->thread.lowest &&
		block < libc->thread.highest &&
		!target_read_pointer(subject->target, block, &word));
}

void glibc_read_owned_lock(struct subject *subject, const uint8_t *image, struct reading *ret)
{
	ret->state = LOCK_INVALID;
	if (!image)
		return;
	uint32_t word = image_u32(image, 0), depth = image_u32(image, 4);
	uint64_t owner = image_pointer(subject, image, 8);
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
