// What is kept about the CPython in one process.
#pragma once

#include "runtimes/cpython/layout.h"
#include "runtimes/cpython/pages.h"
#include "runtimes/runtime.h"

struct listed_state {
	uint64_t address, ident;
	pid_t tid; // 0 before 3.11
};

struct python {
	struct process_state *process;
	const char *module; // interned
	struct extent extent, evaluator;
	uint64_t runtime, runtime_size; // _PyRuntime
	struct layout layout;
	const char *why_unread;

	struct pages *pages;
	double now; // the time of the latest sample
	VEC(struct listed_state) states;
	double states_read_at;
	uint64_t signal_handler; // where Python's handler for SIGINT is kept, once found
	double handler_sought_at;

	// Hash tables. The target may reuse any address, so they are checked on use or short-lived.
	struct python_thread *threads;
	struct python_code *codes;
	struct python_type *types;
	struct known_key *keys;
	struct known_name *names;
	double swept_at;
};

static inline uint32_t offset_of(const struct python *python, enum field field)
{
	return python->layout.at[field];
}

static inline size_t python_read(const struct python *python, uint64_t address, void *buffer,
				 size_t size)
{
	return pages_read(python->pages, python->process->target, address, buffer, size);
}

// These give 0 for what cannot be read.
static inline uint64_t word_at(const struct python *python, uint64_t address)
{
	uint64_t word;
	return python_read(python, address, &word, sizeof(word)) == sizeof(word) ? word : 0;
}

static inline uint32_t half_word_at(const struct python *python, uint64_t address)
{
	uint32_t half;
	return python_read(python, address, &half, sizeof(half)) == sizeof(half) ? half : 0;
}

static inline uint64_t field_at(const struct python *python, uint64_t object, enum field field)
{
	return object ? word_at(python, object + offset_of(python, field)) : 0;
}

static inline bool is_in_python(const struct python *python, uint64_t address)
{
	return address >= python->extent.start && address < python->extent.end;
}

// The start of a structure, taken in one read. What lies beyond it reads as 0.
struct excerpt {
	size_t size;
	uint8_t bytes[384];
};

static inline bool excerpt_read(const struct python *python, uint64_t address, struct excerpt *ret)
{
	ret->size = address && address % 8 == 0
			    ? python_read(python, address, ret->bytes, sizeof(ret->bytes))
			    : 0;
	return ret->size;
}

static inline uint64_t excerpt_word(const struct excerpt *excerpt, size_t offset)
{
	return offset + 8 <= excerpt->size ? image_u64(excerpt->bytes, offset) : 0;
}

static inline uint64_t excerpt_field(const struct python *python, const struct excerpt *excerpt,
				     enum field field)
{
	return excerpt_word(excerpt, offset_of(python, field));
}
