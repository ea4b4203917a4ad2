#include "store/recording_block.h"

#include <errno.h>
#include <string.h>
#include <zlib.h>

#include "store/recording.h"
#include "store/recording_format.h"

// Where the fields of a block's header are.
enum {
	AT_KIND = 0,
	AT_PACKING = 2,
	AT_STORED_SIZE = 4,
	AT_SIZE = 8,
	AT_START = 12,
	AT_END = 20,
	AT_CONTENT_CRC = 28,
	AT_HEADER_CRC = 32,
	HEADER_SIZE = 36,
};

enum { PACKING_NONE, PACKING_ZSTD };
enum { VERSION_SIZE = 4, PREAMBLE_SIZE = RECORDING_MAGIC_SIZE + VERSION_SIZE };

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

static void store_le(uint8_t *to, uint64_t number, size_t size)
{
	for (size_t i = 0; i < size; i++)
		to[i] = (uint8_t)(number >> 8 * i);
}

static uint64_t load_le(const uint8_t *from, size_t size)
{
	uint64_t number = 0;
	for (size_t i = 0; i < size; i++)
		number |= (uint64_t)from[i] << 8 * i;
	return number;
}

static uint64_t checksum(const uint8_t *data, size_t size)
{
	return crc32(0, data, (uInt)size);
}

// Keeps a small file from unpacking to a great deal.
static bool is_modest(size_t stored_size, size_t size)
{
	return size <= 4096 + 200 * (uint64_t)stored_size;
}

static int write_all(int fd, const uint8_t *data, size_t size)
{
	while (size) {
		ssize_t written = write(fd, data, size);
		if (written < 0 && errno == EINTR)
			continue;
		if (written <= 0)
			return written ? errno : ENOSPC;
		data += written;
		size -= (size_t)written;
	}
	return 0;
}

int block_write_magic(struct block_writer *writer)
{
	uint8_t preamble[PREAMBLE_SIZE] = RECORDING_MAGIC;
	store_le(preamble + RECORDING_MAGIC_SIZE, RECORDING_VERSION, VERSION_SIZE);
	return write_all(writer->fd, preamble, sizeof(preamble));
}

int block_write(struct block_writer *writer, struct block block, const struct bytes *content)
{
	writer->zstd = writer->zstd ?: ZSTD_createCCtx();
	if (!writer->zstd)
		return ENOMEM;
	size_t size = content->count;
	reserve(&writer->out, HEADER_SIZE + size);
	uint8_t *header = writer->out.at, *stored = header + HEADER_SIZE;
	size_t stored_size = ZSTD_compressCCtx(writer->zstd, stored, size, content->at, size,
					       ZSTD_CLEVEL_DEFAULT);
	bool compressed = !ZSTD_isError(stored_size) && is_modest(stored_size, size);
	if (!compressed) {
		stored_size = size;
		if (size)
			memcpy(stored, content->at, size);
	}
	store_le(header + AT_KIND, block.kind, 2);
	store_le(header + AT_PACKING, compressed ? PACKING_ZSTD : PACKING_NONE, 2);
	store_le(header + AT_STORED_SIZE, stored_size, 4);
	store_le(header + AT_SIZE, size, 4);
	store_le(header + AT_START, block.start_us, 8);
	store_le(header + AT_END, block.end_us, 8);
	store_le(header + AT_CONTENT_CRC, checksum(stored, stored_size), 4);
	store_le(header + AT_HEADER_CRC, checksum(header, AT_HEADER_CRC), 4);
	return write_all(writer->fd, header, HEADER_SIZE + stored_size);
}

void block_writer_deinit(struct block_writer *writer)
{
	ZSTD_freeCCtx(writer->zstd);
	free(writer->out.at);
}

bool is_recording(const void *start, size_t size)
{
	return size >= RECORDING_MAGIC_SIZE &&
	       memcmp(start, RECORDING_MAGIC, RECORDING_MAGIC_SIZE) == 0;
}

static const char *what_it_is(const char *start, size_t size)
{
	static const struct {
		const char *magic, *verdict;
	} formats[] = {
		{"\x1f\x8b", "is compressed with gzip: unpack it with gunzip first"},
		{"\x28\xb5\x2f\xfd", "is compressed with zstd: unpack it with unzstd first"},
		{"\3757zXZ", "is compressed with xz: unpack it with unxz first"},
		{"PK\3\4", "is a zip archive: unpack it with unzip first"},
		{"PERFILE2", "was recorded by perf, not by lockwatch: read it with 'perf report'"},
	};
	if (!size)
		return "is empty: make a recording with 'lockwatch record'";
	if (memcmp(start, RECORDING_MAGIC,
		   size < RECORDING_MAGIC_SIZE ? size : RECORDING_MAGIC_SIZE) == 0)
		return "is a recording that ends before its first sample: copy or record it again";
	// The magic has the bytes that a change of line ends or of encoding spoils.
	if (memmem(start, size, "LWR\r", 4) || memmem(start, size, "LWR\n", 4) ||
	    memmem(start, size, "L\0W\0R\0", 6))
		return "is a recording that was converted as if it were text: copy the original "
		       "again in binary mode, as scp and rsync do";
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t length = strlen(formats[i].magic);
		if (size >= length && memcmp(start, formats[i].magic, length) == 0)
			return formats[i].verdict;
	}
	const char *brace = memchr(start, '{', size);
	if (brace && start + strspn(start, " \t\r\n\xef\xbb\xbf\xff\xfe") == brace)
		return "is JSON, not a recording: show a snapshot with 'lockwatch dump FILE', or "
		       "make a recording with 'lockwatch record'";
	return "is not a lockwatch recording: make one with 'lockwatch record'";
}

struct error *block_read_magic(struct block_reader *reader, const char *name)
{
	char start[PREAMBLE_SIZE + 1] = "";
	size_t size = fread(start, 1, PREAMBLE_SIZE, reader->file);
	if (ferror(reader->file))
		return error_create(errno, "cannot read %s: %s", name, strerror(errno));
	if (size < PREAMBLE_SIZE || !is_recording(start, size))
		return error_create(EINVAL, "%s %s", name, what_it_is(start, size));
	unsigned version = (unsigned)load_le((uint8_t *)start + RECORDING_MAGIC_SIZE, VERSION_SIZE);
	if (version == 0)
		return error_create(EINVAL, "%s is damaged at its start: copy or record it again",
				    name);
	if (version > RECORDING_VERSION)
		return error_create(ENOTSUP,
				    "%s is a recording of version %u, and this lockwatch reads up "
				    "to version %d: open it with a newer lockwatch",
				    name, version, RECORDING_VERSION);
	reader->offset = PREAMBLE_SIZE;
	return NULL;
}

static enum block_result damaged(struct block_reader *reader, const char *fault)
{
	reader->fault = fault;
	return BLOCK_DAMAGED;
}

static enum block_result short_read(struct block_reader *reader, enum block_result at_end)
{
	reader->code = errno;
	return ferror(reader->file) ? BLOCK_UNREADABLE : at_end;
}

enum block_result block_read(struct block_reader *reader, struct block *ret)
{
	uint8_t header[HEADER_SIZE];
	size_t got = fread(header, 1, sizeof(header), reader->file);
	if (got < sizeof(header))
		return short_read(reader, got ? BLOCK_CUT : BLOCK_NONE);
	if (load_le(header + AT_HEADER_CRC, 4) != checksum(header, AT_HEADER_CRC))
		return damaged(reader, "the checksum of a block's header is wrong");
	uint64_t packing = load_le(header + AT_PACKING, 2);
	size_t stored_size = (size_t)load_le(header + AT_STORED_SIZE, 4);
	*ret = (struct block){
		.kind = (unsigned)load_le(header + AT_KIND, 2),
		.start_us = load_le(header + AT_START, 8),
		.end_us = load_le(header + AT_END, 8),
		.compressed = packing == PACKING_ZSTD,
		.size = (uint32_t)load_le(header + AT_SIZE, 4),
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
		return short_read(reader, BLOCK_CUT);
	if (load_le(header + AT_CONTENT_CRC, 4) != checksum(reader->stored.at, stored_size))
		return damaged(reader, "a block's checksum is wrong");
	reader->offset += HEADER_SIZE + stored_size;
	return BLOCK_WHOLE;
}

struct cursor block_unpack(struct block_reader *reader, const struct block *block)
{
	if (!block->compressed)
		return (struct cursor){reader->stored.at, reader->stored.at + block->size, NULL};
	reader->zstd = reader->zstd ?: ZSTD_createDCtx();
	if (!reader->zstd)
		abort(); // out of memory, as in allocate()
	reserve(&reader->unpacked, block->size);
	struct cursor cursor = {reader->unpacked.at, reader->unpacked.at + block->size, NULL};
	if (ZSTD_decompressDCtx(reader->zstd, reader->unpacked.at, block->size, reader->stored.at,
				reader->stored.count) != block->size)
		cursor_fail(&cursor, "a block does not unpack to its stated size");
	return cursor;
}

void block_reader_deinit(struct block_reader *reader)
{
	ZSTD_freeDCtx(reader->zstd);
	free(reader->stored.at);
	free(reader->unpacked.at);
}
