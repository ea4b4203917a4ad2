#include "runtimes/go/gather.h"

#include <sys/param.h>

// The kernel takes longer to find a page than to copy half of it.
enum { MOST_SPANS = 256, WIDEST_GAP = 2048 };

static bool follows_closely(const struct piece *piece)
{
	return piece->address - (piece[-1].address + piece[-1].size) <= WIDEST_GAP;
}

// Returns how many of the first pieces it has read.
static size_t read_together(struct piece *pieces, size_t count, struct target *target)
{
	struct iovec local[MOST_SPANS], remote[MOST_SPANS];
	size_t spans = 0, planned = 0, done = 0;
	for (; target->ops->read_many && planned < count && spans < MOST_SPANS; planned++) {
		const struct piece *piece = &pieces[planned];
		if (!planned || !follows_closely(piece)) {
			local[spans].iov_base = piece->bytes;
			remote[spans++].iov_base = (void *)piece->address;
		}
		local[spans - 1].iov_len = remote[spans - 1].iov_len =
			(size_t)(piece->bytes + piece->size - (uint8_t *)local[spans - 1].iov_base);
	}
	size_t bytes = spans ? target->ops->read_many(target, local, remote, spans) : 0;
	while (done < planned && pieces[done].bytes + pieces[done].size <= pieces->bytes + bytes)
		done++;
	return done ?: target_read(target, pieces->address, pieces->bytes, pieces->size);
}

// In the buffer, between a piece and the one before it.
static size_t gap_before(const struct gather *gather, const struct piece *piece)
{
	return piece != gather->pieces.at && follows_closely(piece)
		       ? piece->address - (piece[-1].address + piece[-1].size)
		       : 0;
}

void gather_read(struct gather *gather, struct target *target)
{
	size_t total = 1;
	vec_each (piece, &gather->pieces)
		total += gap_before(gather, piece) + piece->size;
	if (total > gather->capacity)
		gather->buffer = reallocate(gather->buffer, gather->capacity = total, 1);
	uint8_t *next = gather->buffer;
	vec_each (piece, &gather->pieces) {
		piece->bytes = next + gap_before(gather, piece);
		next = piece->bytes + piece->size;
	}
	for (size_t at = 0; at < gather->pieces.count;) {
		struct piece *first = &gather->pieces.at[at];
		size_t done = read_together(first, gather->pieces.count - at, target);
		if (!done)
			first->bytes = NULL;
		at += done ?: 1;
	}
}

void gather_deinit(struct gather *gather)
{
	vec_free(&gather->pieces);
	free(gather->buffer);
	*gather = (struct gather){0};
}
