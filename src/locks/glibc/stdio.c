// The lock of a FILE. Dozens of functions take it, so it is known by the FILE that points to it.
#include "locks/glibc/frames.h"
#include "locks/glibc/thread.h"
#include "locks/posix.h"
#include "process/words.h"

enum { FILE_MAGIC = 0xfbad, MAX_DISTANCE = 512, MAX_DATA_BYTES = 4 << 20 };

// The FILE between start and end whose lock this is, or 0.
static uint64_t search(struct target *target, uint64_t start, uint64_t end, uint64_t lock)
{
	size_t field = libc_layout_of(target->arch->elf_machine)->file.lock;
	size_t size = target->arch->pointer_size;
	each_word (file, target, start, end, field + size)
		if ((uint32_t)file.value >> 16 == FILE_MAGIC &&
		    !memcmp(file.bytes + field, &lock, size))
			return file.address;
	return 0;
}

// The three standard streams are in libc's data, and their locks in its bss.
static uint64_t standard_stream(struct code *code, uint64_t lock)
{
	const struct module *module = target_module(code->target, lock);
	uint64_t file = 0;
	vec_each (mapping, &code->target->mappings)
		if (!file && mapping->writable && mapping->inode &&
		    mapping->start >= module->start && mapping->start < module->end &&
		    mapping->end - mapping->start <= MAX_DATA_BYTES)
			file = search(code->target, mapping->start, mapping->end, lock);
	return file;
}

// Any other stream is allocated together with its lock, which comes second.
static uint64_t allocated_stream(struct target *target, uint64_t lock)
{
	enum { PAGE = 4096 };
	uint64_t file = search(target, lock - MAX_DISTANCE, lock, lock);
	// The page before may be unmapped.
	return file || lock % PAGE >= MAX_DISTANCE ? file
						   : search(target, lock - lock % PAGE, lock, lock);
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	struct process_state *process = site->process;
	uint64_t lock = site->futex.address;
	if (!site_waits_like_small_lock(site) || lock % pointer_size(process) ||
	    lock < MAX_DISTANCE || !(site_waits_in_glibc(site) || site_is_nameless(site)))
		return false;
	const struct module *module = target_module(process->target, lock);
	uint64_t file = module ? code_answer(&process->code, standard_stream, lock)
			       : allocated_stream(process->target, lock);
	if (!file)
		return false;
	wait_on(ret, &kind_stdio, lock, owned_lock_size(process));
	uint32_t fd;
	if (target_read_u32(process->target, file + libc_layout(process)->file.descriptor, &fd))
		ret->name = stream_name(site->task, fd, module != NULL);
	return true;
}

const struct lock_family glibc_stdio = {.recognise_nameless = recognise_nameless,
					.needs_image = true,
					.read = glibc_read_owned_lock};
