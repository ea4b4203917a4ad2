// The outer layer of a recording: its first bytes, its blocks, and the numbers within them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

struct bytes {
	uint8_t *at;
	size_t count, capacity;
};

void bytes_append(struct bytes *bytes, const void *data, size_t size);
void bytes_number(struct bytes *bytes, uint64_t number);
void bytes_text(struct bytes *bytes, const char *text); // cut to MAX_TEXT_SIZE; NULL counts as ""

// Reads untrusted bytes. After the first fault it is at its end, and gives zeros.
struct cursor {
	const uint8_t *at, *end;
	const char *fault;
};

void cursor_fail(struct cursor *cursor, const char *fault);
uint64_t cursor_number(struct cursor *cursor);
const char *cursor_sized(struct cursor *cursor, size_t most, size_t *size); // not terminated

enum block_kind { BLOCK_INFO = 1, BLOCK_KEY, BLOCK_CHANGES, BLOCK_END };

struct block {
	unsigned kind;
	uint64_t start_us, end_us; // the time that its samples stand for
	bool compressed;
	uint32_t size; // once unpacked
};

// These return an errno value, or 0.
int block_write_magic(int fd);
int block_write(int fd, struct block block, const struct bytes *content);
// Appends the block at *offset of one file to another, with earlier times, and moves offset past
// it.
int block_copy(int from, off_t *offset, int to, uint64_t earlier_us);

struct block_reader {
	FILE *file;
	uint64_t offset; // of the next block, from the start of the recording
	struct bytes stored, unpacked;
	const char *fault; // for BLOCK_DAMAGED
};

// BLOCK_CUT: the file ends within the block, or before it. BLOCK_UNREADABLE leaves errno set.
enum block_result { BLOCK_WHOLE, BLOCK_CUT, BLOCK_DAMAGED, BLOCK_UNREADABLE };

// These follow the file's name.
#define NO_SAMPLE "is a recording that ends before its first sample: copy or record it again"
#define DAMAGED_START "is damaged at its start: copy or record it again"

// The error says what the file is instead.
struct error *block_read_magic(struct block_reader *reader, const char *name);
enum block_result block_read(struct block_reader *reader, struct block *ret);
// The content of the block just read, which lasts until the next is.
struct cursor block_unpack(struct block_reader *reader, const struct block *block);
void block_reader_deinit(struct block_reader *reader); // leaves the file open
