// Python's objects, by address. Any address may be stale or no object at all.
#pragma once

#include "base/hash.h"
#include "runtimes/cpython/python.h"

// The types that are read for more than their attributes.
enum shape {
	SHAPE_NONE, // no object
	SHAPE_OTHER,
	SHAPE_STRING,
	SHAPE_INTEGER,
	SHAPE_TUPLE,
	SHAPE_LIST,
	SHAPE_DEQUE,
	SHAPE_DICT,
	SHAPE_MODULE,
	SHAPE_CLASS,
	SHAPE_CELL,
	SHAPE_CODE,
	SHAPE_FUNCTION,
	SHAPE_METHOD,
	SHAPE_BUILTIN,
	SHAPE_DESCRIPTOR,
	SHAPE_GENERATOR,
	SHAPE_LOCK,
	SHAPE_RLOCK,
	SHAPE_SIMPLE_QUEUE,
	SHAPE_BUFFERED_FILE,
	SHAPE_CONDITION,
	SHAPE_SEMAPHORE,
	SHAPE_GENERATOR_CONTEXT,
	SHAPE_IMPORT_CONTEXT,
	SHAPE_EXIT_STACK,
};

struct python_type {
	UT_hash_handle hh;
	uint64_t address;
	enum shape shape;
	uint64_t flags, size;
	int64_t dict_offset;
	char name[64];
};

// Never NULL. It lasts until types_forget().
const struct python_type *type_of(struct python *python, uint64_t object);
const struct python_type *type_at(struct python *python, uint64_t address);
void types_forget(struct python *python);

static inline enum shape shape_of(struct python *python, uint64_t object)
{
	return type_of(python, object)->shape;
}

// The object that a frame's slot refers to. From 3.14 its low bits are tags.
static inline uint64_t untag(uint64_t reference)
{
	return (reference & 3) == 3 ? 0 : reference & ~UINT64_C(3);
}

struct text {
	char text[256];
};

struct text string_at(struct python *python, uint64_t object); // as UTF-8; empty if it is none
bool string_is(struct python *python, uint64_t object, const char *text);
uint64_t integer_at(struct python *python, uint64_t object); // 0 unless it is one, and positive

typedef VEC(uint64_t) object_list;
typedef VEC(uint8_t) byte_list;

// These append up to most. The first takes a tuple, a list or the first block of a deque.
void items_of(struct python *python, uint64_t sequence, size_t most, object_list *ret);
void bytes_of(struct python *python, uint64_t object, size_t most, byte_list *ret);
void words_at(struct python *python, uint64_t address, size_t count, object_list *ret);

uint64_t bound_self(struct python *python, uint64_t object);	// of a method, or 0
uint64_t function_of(struct python *python, uint64_t callable); // written in Python, or 0
bool callable_is(struct python *python, uint64_t object, const char *name);
