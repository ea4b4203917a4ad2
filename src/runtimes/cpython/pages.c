#include "runtimes/cpython/pages.h"

#include <string.h>
#include <sys/param.h>

enum { PAGE_BYTES = 4096, SLOTS = 251 };

struct page {
	uint64_t address, moment;
	size_t size;
	uint8_t bytes[PAGE_BYTES];
};

static const struct page *page_at(struct pages *pages, struct target *target, uint64_t address)
{
	pages->slots = pages->slots ?: allocate(SLOTS, sizeof(*pages->slots));
	struct page *page = &pages->slots[address / PAGE_BYTES % SLOTS];
	if (page->address != address || page->moment <= pages->good_after) {
		page->address = address;
		page->moment = moment_next();
		page->size = target_read_some(target, address, page->bytes, PAGE_BYTES);
	}
	return page;
}

size_t pages_read(struct pages *pages, struct target *target, uint64_t address, void *buffer,
		  size_t size)
{
	if (!pages->good_after || size > PAGE_BYTES)
		return target_read_some(target, address, buffer, size);
	size_t done = 0;
	while (done < size) {
		size_t offset = (address + done) % PAGE_BYTES;
		const struct page *page = page_at(pages, target, address + done - offset);
		if (page->size <= offset)
			break;
		size_t part = MIN(size - done, page->size - offset);
		memcpy((uint8_t *)buffer + done, page->bytes + offset, part);
		done += part;
	}
	return done;
}
