// The lock of a FILE. Dozens of functions take it, so it is known by the FILE that points to it.
#include "locks/families.h"
#include "locks/glibc_frames.h"
#include "locks/glibc_thread.h"

// struct _IO_FILE is part of the ABI.
enum { FILE_MAGIC = 0xfbad, FILE_DESCRIPTOR = 112, FILE_LOCK = 136 };
enum { MAX_DISTANCE = 512, MAX_DATA_BYTES = 4 << 20 };

// The FILE between start and end whose lock this is, or 0.
static uint64_t search(struct target *target, uint64_t start, uint64_t end, uint64_t lock)
{
	AUTO_FREE uint8_t *bytes = allocate(end - start, 1);
	size_t size = target_read_some(target, start, bytes, end - start);
	for (size_t at = 0; at + FILE_LOCK + sizeof(lock) <= size; at += sizeof(lock))
		if (image_u64(bytes, at + FILE_LOCK) == lock &&
		    image_u32(bytes, at) >> 16 == FILE_MAGIC)
			return start + at;
	return 0;
}

// The three standard streams are in libc's data, and their locks in its bss.
static uint64_t standard_stream(struct subject *subject, const struct module *module, uint64_t lock)
{
	static const char question;
	uint64_t file = 0;
	if (code_recall(&subject->code, &question, lock, &file))
		return file;
	vec_each (mapping, &subject->target->mappings)
		if (!file && mapping->writable && mapping->inode &&
		    mapping->start >= module->start && mapping->start < module->end &&
		    mapping->end - mapping->start <= MAX_DATA_BYTES)
			file = search(subject->target, mapping->start, mapping->end, lock);
	return code_remember(&subject->code, &question, lock, file);
}

// Any other stream is allocated together with its lock, which comes second.
static uint64_t allocated_stream(struct target *target, uint64_t lock)
{
	enum { PAGE = 4096 };
	uint64_t file = search(target, lock - MAX_DISTANCE, lock, lock);
	// The page before may be unmapped.
	return file || lock % PAGE >= MAX_DISTANCE || lock % PAGE == 0
		       ? file
		       : search(target, lock - lock % PAGE, lock, lock);
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	struct subject *subject = site->subject;
	uint64_t lock = site->futex.address;
	if (!site_waits_like_small_lock(site) || lock % 8 || lock < MAX_DISTANCE ||
	    !(site_waits_in_glibc(site) || site_is_nameless(site)))
		return false;
	const struct module *module = target_module(subject->target, lock);
	uint64_t file = module ? standard_stream(subject, module, lock)
			       : allocated_stream(subject->target, lock);
	if (!file)
		return false;
	ret->kind = "stdio";
	ret->address = lock;
	ret->size = OWNED_LOCK_SIZE;
	uint32_t fd;
	if (target_read_u32(subject->target, file + FILE_DESCRIPTOR, &fd))
		ret->name = stream_name(site->task, fd, module != NULL);
	return true;
}

static void inspect(struct subject *subject, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	(void)wait;
	glibc_read_owned_lock(subject, image, ret);
}

const struct lock_family glibc_stdio = {.recognise_nameless = recognise_nameless,
					.inspect = inspect};
