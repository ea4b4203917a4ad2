#include "scan/resident.h"

#include <sys/param.h>

enum { ENTRIES = 4096, PRESENT_BIT = 63 };

bool resident_init(struct resident *ret, struct target *target)
{
	*ret = (struct resident){target, -1, (uint64_t)sysconf(_SC_PAGESIZE), 0};
	if (!target->ops->open_pagemap) // a core, all of which is safe to read
		return true;
	ret->pagemap_fd = target->ops->open_pagemap(target);
	return ret->pagemap_fd >= 0;
}

void resident_deinit(struct resident *resident)
{
	close_descriptor(&resident->pagemap_fd);
}

// Where the run of pages that are, or are not, present ends; at most ENTRIES pages on.
static uint64_t end_of_run(struct resident *resident, uint64_t start, uint64_t end, bool present)
{
	if (resident->pagemap_fd < 0)
		return present ? end : start;
	uint64_t entries[ENTRIES], first = start / resident->page_size;
	size_t wanted = MIN((end - 1) / resident->page_size - first + 1, ENTRIES), run = 0;
	ssize_t got = pread(resident->pagemap_fd, entries, wanted * sizeof(*entries),
			    (off_t)(first * sizeof(*entries)));
	if (got < (ssize_t)sizeof(*entries))
		return present ? start : end;
	while (run < (size_t)got / sizeof(*entries) && entries[run] >> PRESENT_BIT == present)
		run++;
	return MIN(MAX((first + run) * resident->page_size, start), end);
}

uint64_t resident_skip(struct resident *resident, uint64_t start, uint64_t end)
{
	// Where memory is dense, asking about one page is enough.
	if (end_of_run(resident, start, start + 1, true) > start)
		return start;
	return end_of_run(resident, start, end, false);
}

size_t resident_read(struct resident *resident, uint64_t address, void *buffer, size_t size)
{
	size = size ? end_of_run(resident, address, address + size, true) - address : 0;
	size = size ? target_read_some(resident->target, address, buffer, size) : 0;
	resident->bytes_read += size;
	return size;
}
