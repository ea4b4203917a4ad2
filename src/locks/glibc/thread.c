#include "locks/glibc/thread.h"

#include <inttypes.h>

#include "locks/glibc/frames.h"
#include "locks/posix.h"

enum { BLOCK_SIZE = 2304, MAX_HEADER = 240 };

static size_t header_size(const struct process_state *process)
{
	size_t word = pointer_size(process);
	return word + (libc_layout(process)->thread.robust_offset ?: 2 * word);
}

static bool is_header(const struct process_state *process, const uint8_t *bytes, uint64_t address)
{
	const struct libc_layout *libc = libc_layout(process);
	size_t word = pointer_size(process), mark = libc->thread.robust_offset;
	if (!mark)
		return image_pointer(process, bytes, 0) == address &&
		       image_pointer(process, bytes, 2 * word) == address;
	// The two links of the robust list come before the mark. They lead to its head, or to
	// mutexes that the thread holds.
	uint64_t head = address + mark - word;
	uint64_t next = image_pointer(process, bytes, mark - word);
	uint64_t last = image_pointer(process, bytes, mark - 2 * word);
	return image_pointer(process, bytes, mark) == -(uint64_t)(libc->mutex.list + word) &&
	       image_u32(bytes, libc->thread.usual_id) + 1 <= LARGEST_TID + 1 &&
	       (next == head ||
		(target_mapping(process->target, next) && target_mapping(process->target, last)));
}

bool glibc_is_thread_block(struct process_state *process, uint64_t address)
{
	uint8_t bytes[MAX_HEADER];
	return address && target_read(process->target, address, bytes, header_size(process)) &&
	       is_header(process, bytes, address);
}

uint64_t glibc_find_thread_block(const struct process_state *process, const uint8_t *bytes,
				 size_t size, uint64_t address)
{
	size_t word = pointer_size(process), header = header_size(process);
	for (size_t at = -address % word; at + header <= size; at += word)
		if (is_header(process, bytes + at, address + at))
			return address + at;
	return 0;
}

uint64_t glibc_thread_block_around(struct process_state *process, uint64_t address)
{
	const struct libc_layout *libc = libc_layout(process);
	uint8_t bytes[BLOCK_SIZE];
	uint64_t start = address - address % libc->thread.alignment - BLOCK_SIZE;
	// What lies before the block may be unmapped, so the usual distance is tried by itself.
	if (glibc_is_thread_block(process, address - libc->thread.usual_id))
		return address - libc->thread.usual_id;
	const struct mapping *mapping = target_mapping(process->target, address);
	if (mapping && !target_mapping(process->target, start))
		start = mapping->start;
	size_t size = address - start < BLOCK_SIZE ? address - start : BLOCK_SIZE;
	return target_read(process->target, start, bytes, size)
		       ? glibc_find_thread_block(process, bytes, size, start)
		       : 0;
}

uint64_t glibc_thread_block_of(struct process_state *process, uint64_t thread_pointer)
{
	return thread_pointer && process->target->arch->thread_record_precedes
		       ? glibc_thread_block_around(process, thread_pointer)
		       : thread_pointer;
}

// glibc describes the field for debuggers as three numbers: bits, count and offset.
static uint32_t id_offset(struct process_state *process)
{
	const struct module *libc = glibc_module(process);
	struct elf_symbol symbol;
	uint32_t field[3];
	if (libc && symbols_find(process->symbols, libc, "_thread_db_pthread_tid", &symbol) &&
	    code_read_constant(&process->code, symbol.address, field, sizeof(field)) &&
	    field[2] < BLOCK_SIZE)
		return field[2];
	return libc_layout(process)->thread.usual_id;
}

pid_t glibc_thread_id(struct process_state *process, uint64_t block)
{
	uint32_t id;
	if (!glibc_is_thread_block(process, block) ||
	    !target_read_u32(process->target, block + id_offset(process), &id))
		return 0;
	if (process_inner_task(process, (pid_t)id))
		return (pid_t)id;
	// Before a thread is called dead on the strength of an offset, the living are asked.
	vec_each (task, &process->tasks)
		if ((*task)->sample.state != THREAD_EXITED && task_pthread(*task) == block)
			return (*task)->sample.inner_tid;
	return id <= LARGEST_TID ? (pid_t)id : 0;
}

// A dead thread's block is kept for reuse or unmapped. Any other memory was never a thread's.
static bool was_a_thread(struct process_state *process, uint64_t block)
{
	uint64_t word;
	const struct libc_layout *libc = libc_layout(process);
	return glibc_is_thread_block(process, block) ||
	       (block % libc->thread.alignment == 0 && block > libc->thread.lowest &&
		block < libc->thread.highest &&
		!target_read_pointer(process->target, block, &word));
}

void glibc_read_owned_lock(struct process_state *process, const struct wait *wait,
			   const uint8_t *image, struct reading *ret)
{
	(void)wait;
	uint32_t word = image_u32(image, 0), depth = image_u32(image, 4);
	uint64_t owner = image_pointer(process, image, 8);
	if (word > 2 || depth > INT32_MAX) {
		reading_invalid(ret, "not a stdio lock: lock=0x%x depth=0x%x owner=0x%" PRIx64,
				word, depth, owner);
		return;
	}
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (!word || !owner)
		return;
	pid_t id = glibc_thread_id(process, owner);
	if (id)
		reading_owner(ret, (uint32_t)id);
	else if (was_a_thread(process, owner))
		reading_abandoned(ret);
	else
		reading_note(ret, "its owner field, 0x%" PRIx64 ", is no thread", owner);
}
