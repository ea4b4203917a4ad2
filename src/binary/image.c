#include "binary/image.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

// The signal handler walks this list, so its nodes are reused and never freed.
struct guard {
	struct guard *next;
	_Atomic uintptr_t start, end; // end is 0 while unused
};

static struct guard *_Atomic guards;
static struct sigaction earlier_action;

static size_t page_size(void)
{
	return (size_t)getpagesize();
}

static size_t whole_pages(size_t size)
{
	return (size + page_size() - 1) & ~(page_size() - 1);
}

static const struct guard *find_guard(uintptr_t address)
{
	for (const struct guard *guard = guards; guard; guard = guard->next)
		if (address < guard->end && address >= guard->start)
			return guard;
	return NULL;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	(void)context;
	uintptr_t page = (uintptr_t)info->si_addr & ~(page_size() - 1);
	const struct guard *guard = info->si_code > 0 ? find_guard(page) : NULL;
	if (guard &&
	    mmap((void *)page, guard->end - page,
		 PROT_READ | (page == guard->start ? PROT_WRITE : 0),
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED)
		return;
	sigaction(number, &earlier_action, NULL);
	raise(number);
}

void image_catch_faults(void)
{
	struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, old;
	if (sigaction(SIGBUS, &ours, &old) == 0 && old.sa_sigaction != on_bus_error)
		earlier_action = old;
}

static void add_guard(const struct image *image)
{
	image_catch_faults();
	struct guard *guard = guards;
	while (guard && guard->end)
		guard = guard->next;
	if (!guard) {
		guard = allocate(1, sizeof(*guard));
		guard->next = guards;
		guards = guard;
	}
	guard->start = (uintptr_t)image->bytes;
	guard->end = (uintptr_t)image->bytes + whole_pages(image->size);
}

static bool reserve(size_t size, int protection, struct image *ret)
{
	if (size > SIZE_MAX / 2) {
		errno = EFBIG;
		return false;
	}
	char *area = mmap(NULL, size + page_size(), protection,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (area == MAP_FAILED)
		return false;
	*ret = (struct image){area, size};
	return true;
}

bool image_allocate(size_t size, struct image *ret)
{
	return reserve(size, PROT_READ | PROT_WRITE, ret);
}

// Writable pages would count against the limit on committed memory, and a core can be huge.
bool image_map(int fd, struct image *ret)
{
	struct stat status;
	if (fstat(fd, &status) < 0 || !reserve((size_t)status.st_size, PROT_READ, ret))
		return false;
	if ((ret->size && mmap(ret->bytes, ret->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) ==
				  MAP_FAILED) ||
	    mprotect(ret->bytes, page_size(), PROT_READ | PROT_WRITE) != 0) {
		int code = errno;
		image_deinit(ret);
		errno = code;
		return false;
	}
	add_guard(ret);
	return true;
}

void image_deinit(struct image *image)
{
	if (!image->bytes)
		return;
	for (struct guard *guard = guards; guard; guard = guard->next)
		if (guard->start == (uintptr_t)image->bytes)
			guard->end = 0;
	munmap(image->bytes, image->size + page_size());
	*image = (struct image){0};
}

void image_evict(const void *start, size_t size)
{
	uintptr_t first = whole_pages((uintptr_t)start);
	uintptr_t end = ((uintptr_t)start + size) & ~(page_size() - 1);
	if (first < end && find_guard(first))
		madvise((void *)first, end - first, MADV_DONTNEED);
}
