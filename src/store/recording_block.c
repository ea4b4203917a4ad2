#include "store/recording_block.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/packing.h"
#include "base/text.h"
#include "store/recording.h"
#include "store/recording_format.h"

// These two are as in the file, and so little-endian.
struct preamble {
	char magic[RECORDING_MAGIC_SIZE];
	uint32_t version;
};

struct __attribute__((packed)) header {
	uint16_t kind, packing;
	uint32_t stored_size, size;
	uint64_t start_us, end_us;
	uint32_t content_crc, header_crc;
};

enum { PACKING_NONE, PACKING_ZSTD };

static void reserve(struct bytes *bytes, size_t more)
{
	if (bytes->at && more <= bytes->capacity - bytes->count)
		return;
	bytes->capacity = 2 * bytes->count + more + 64;
	bytes->at = reallocate(bytes->at, bytes->capacity, 1);
}

void bytes_append(struct bytes *bytes, const void *data, size_t size)
{
	reserve(bytes, size);
	if (size)
		memcpy(bytes->at + bytes->count, data, size);
	bytes->count += size;
}

void bytes_number(struct bytes *bytes, uint64_t number)
{
	reserve(bytes, 10);
	for (; number >= 0x80; number >>= 7)
		bytes->at[bytes->count++] = (uint8_t)(number | 0x80);
	bytes->at[bytes->count++] = (uint8_t)number;
}

void bytes_text(struct bytes *bytes, const char *text)
{
	size_t size = text ? strnlen(text, MAX_TEXT_SIZE) : 0;
	bytes_number(bytes, size);
	bytes_append(bytes, text, size);
}

void cursor_fail(struct cursor *cursor, const char *fault)
{
	cursor->fault = cursor->fault ?: fault;
	cursor->at = cursor->end;
}

uint64_t cursor_number(struct cursor *cursor)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && cursor->at != cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	cursor_fail(cursor, "a number does not end");
	return 0;
}

const char *cursor_sized(struct cursor *cursor, size_t most, size_t *size)
{
	uint64_t stated = cursor_number(cursor);
	*size = 0;
	if (stated > most || stated > (size_t)(cursor->end - cursor->at))
		cursor_fail(cursor, "a text or record is too long");
	if (cursor->fault)
		return "";
	*size = (size_t)stated;
	cursor->at += stated;
	return (const char *)cursor->at - stated;
}

static uint32_t checksum(const void *data, size_t size)
{
	return htole32((uint32_t)crc32(0, data, (uInt)size));
}

// Keeps a small file from unpacking to a great deal.
static bool is_modest(size_t stored_size, size_t size)
{
	return size <= 4096 + 200 * (uint64_t)stored_size;
}

static int write_all(int fd, const uint8_t *data, size_t size)
{
	while (size) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, size));
		if (written <= 0)
			return written ? errno : ENOSPC;
		data += written;
		size -= (size_t)written;
	}
	return 0;
}

int block_write_magic(int fd)
{
	struct preamble preamble = {RECORDING_MAGIC, htole32(RECORDING_VERSION)};
	return write_all(fd, (const uint8_t *)&preamble, sizeof(preamble));
}

int block_write(int fd, struct block block, const struct bytes *content)
{
	size_t size = content->count;
	AUTO_FREE struct header *header = allocate(1, sizeof(*header) + size);
	void *stored = header + 1;
	size_t stored_size = ZSTD_compress(stored, size, content->at, size, ZSTD_CLEVEL_DEFAULT);
	bool compressed = !ZSTD_isError(stored_size) && is_modest(stored_size, size);
	if (!compressed) {
		stored_size = size;
		if (size)
			memcpy(stored, content->at, size);
	}
	*header = (struct header){
		.kind = htole16((uint16_t)block.kind),
		.packing = htole16(compressed ? PACKING_ZSTD : PACKING_NONE),
		.stored_size = htole32((uint32_t)stored_size),
		.size = htole32((uint32_t)size),
		.start_us = htole64(block.start_us),
		.end_us = htole64(block.end_us),
		.content_crc = checksum(stored, stored_size),
	};
	header->header_crc = checksum(header, offsetof(struct header, header_crc));
	return write_all(fd, (const uint8_t *)header, sizeof(*header) + stored_size);
}

static int read_at(int fd, void *data, size_t size, off_t offset)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd, data, size, offset));
	return got < 0 ? errno : (size_t)got < size ? EBADMSG : 0;
}

int block_copy(int from, off_t *offset, int to, uint64_t earlier_us)
{
	struct header header;
	int code = read_at(from, &header, sizeof(header), *offset);
	if (code)
		return code;
	size_t size = sizeof(header) + le32toh(header.stored_size);
	if (header.header_crc != checksum(&header, offsetof(struct header, header_crc)) ||
	    size > sizeof(header) + MAX_BLOCK_SIZE)
		return EBADMSG;
	AUTO_FREE struct header *copy = allocate(1, size);
	code = read_at(from, copy, size, *offset);
	copy->start_us = htole64(le64toh(header.start_us) - earlier_us);
	copy->end_us = htole64(le64toh(header.end_us) - earlier_us);
	copy->header_crc = checksum(copy, offsetof(struct header, header_crc));
	*offset += (off_t)size;
	return code ?: write_all(to, (const uint8_t *)copy, size);
}

bool is_recording(const void *start, size_t size)
{
	return size >= RECORDING_MAGIC_SIZE &&
	       memcmp(start, RECORDING_MAGIC, RECORDING_MAGIC_SIZE) == 0;
}

static const char *what_it_is(const char *start, size_t size)
{
	if (!size)
		return "is empty: make a recording with 'lockwatch record'";
	if (memcmp(start, RECORDING_MAGIC,
		   size < RECORDING_MAGIC_SIZE ? size : RECORDING_MAGIC_SIZE) == 0)
		return NO_SAMPLE;
	const struct packing *packing = packing_of(start, size);
	if (packing)
		return packing->advice;
	// The magic has the bytes that a change of line ends or of encoding spoils.
	if (memmem(start, size, "LWR\r", 4) || memmem(start, size, "LWR\n", 4) ||
	    memmem(start, size, "L\0W\0R\0", 6))
		return "is a recording that was converted as if it were text: copy the original "
		       "again in binary mode, as scp and rsync do";
	if (starts_with(start, "PERFILE2"))
		return "was recorded by perf, not by lockwatch: read it with 'perf report'";
	const char *brace = memchr(start, '{', size);
	if (brace && start + strspn(start, " \t\r\n\xef\xbb\xbf\xff\xfe") == brace)
		return "is JSON, not a recording: show a snapshot with 'lockwatch dump FILE', or "
		       "make a recording with 'lockwatch record'";
	return "is not a lockwatch recording: make one with 'lockwatch record'";
}

struct error *block_read_magic(struct block_reader *reader, const char *name)
{
	struct preamble preamble;
	char start[sizeof(preamble) + 1] = "";
	size_t size = fread(start, 1, sizeof(preamble), reader->file);
	if (ferror(reader->file))
		return error_create(errno, "cannot read %s: %s", name, strerror(errno));
	if (size < sizeof(preamble) || !is_recording(start, size))
		return error_create(EINVAL, "%s %s", name, what_it_is(start, size));
	memcpy(&preamble, start, sizeof(preamble));
	unsigned version = le32toh(preamble.version);
	if (version == 0)
		return error_create(EINVAL, "%s " DAMAGED_START, name);
	if (version > RECORDING_VERSION)
		return error_create(ENOTSUP,
				    "%s is a recording of version %u, and this lockwatch reads up "
				    "to version %d: open it with a newer lockwatch",
				    name, version, RECORDING_VERSION);
	reader->offset = sizeof(preamble);
	return NULL;
}

static enum block_result damaged(struct block_reader *reader, const char *fault)
{
	reader->fault = fault;
	return BLOCK_DAMAGED;
}

enum block_result block_read(struct block_reader *reader, struct block *ret)
{
	struct header header;
	if (fread(&header, sizeof(header), 1, reader->file) != 1)
		return ferror(reader->file) ? BLOCK_UNREADABLE : BLOCK_CUT;
	if (header.header_crc != checksum(&header, offsetof(struct header, header_crc)))
		return damaged(reader, "the checksum of a block's header is wrong");
	unsigned packing = le16toh(header.packing);
	size_t stored_size = le32toh(header.stored_size);
	*ret = (struct block){
		.kind = le16toh(header.kind),
		.start_us = le64toh(header.start_us),
		.end_us = le64toh(header.end_us),
		.compressed = packing == PACKING_ZSTD,
		.size = le32toh(header.size),
	};
	if (ret->size > MAX_BLOCK_SIZE || stored_size > ret->size ||
	    !is_modest(stored_size, ret->size))
		return damaged(reader, "a block is larger than the format allows");
	if (!ret->compressed && (packing != PACKING_NONE || stored_size != ret->size))
		return damaged(reader, "a block is packed in an unknown way");
	if (ret->start_us > ret->end_us || ret->end_us > MAX_TIME_US)
		return damaged(reader, "a block's times are impossible");
	reader->stored.count = 0;
	reserve(&reader->stored, stored_size);
	reader->stored.count = fread(reader->stored.at, 1, stored_size, reader->file);
	if (reader->stored.count < stored_size)
		return ferror(reader->file) ? BLOCK_UNREADABLE : BLOCK_CUT;
	if (header.content_crc != checksum(reader->stored.at, stored_size))
		return damaged(reader, "a block's checksum is wrong");
	reader->offset += sizeof(header) + stored_size;
	return BLOCK_WHOLE;
}

struct cursor block_unpack(struct block_reader *reader, const struct block *block)
{
	if (!block->compressed)
		return (struct cursor){reader->stored.at, reader->stored.at + block->size, NULL};
	reserve(&reader->unpacked, block->size);
	struct cursor cursor = {reader->unpacked.at, reader->unpacked.at + block->size, NULL};
	if (ZSTD_decompress(reader->unpacked.at, block->size, reader->stored.at,
			    reader->stored.count) != block->size)
		cursor_fail(&cursor, "a block does not unpack to its stated size");
	return cursor;
}

void block_reader_deinit(struct block_reader *reader)
{
	free(reader->stored.at);
	free(reader->unpacked.at);
}
