#include "locks/glibc/thread.h"

#include <inttypes.h>

#include "locks/posix.h"

// glibc describes the field for debuggers as three numbers: bits, count and offset.
static uint32_t id_offset(struct process_state *process)
{
	const struct module *libc = target_module_named(process->target, "libc.so.6 libc-2.*");
	struct elf_symbol symbol;
	uint32_t field[3];
	if (libc && symbols_find(process->symbols, libc, "_thread_db_pthread_tid", &symbol) &&
	    code_read_constant(&process->code, symbol.address, field, sizeof(field)) &&
	    field[2] < THREAD_BLOCK_SIZE)
		return field[2];
	return libc_layout(process)->thread.usual_id;
}

pid_t glibc_thread_id(struct process_state *process, uint64_t block)
{
	uint32_t id;
	if (!is_thread_block(process->target, block) ||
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
	return is_thread_block(process->target, block) ||
	       (block % libc->thread.alignment == 0 && block > libc->thread.lowest &&
		block < libc->thread.highest &&
		!target_read_pointer(process->target, block, &word));
}

void glibc_read_owned_lock(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct process_state *process = ret->process;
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
