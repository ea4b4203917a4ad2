#include "runtimes/cpython/objects.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

enum { MOST_TYPES = 8192, IS_READY = 1 << 12, IS_TYPE = 1U << 31 };

// A class that is written in Python has no module in its name, so it is checked where it is used.
static const char *const shape_names[] = {
	[SHAPE_STRING] = "str",
	[SHAPE_INTEGER] = "int",
	[SHAPE_TUPLE] = "tuple",
	[SHAPE_LIST] = "list",
	[SHAPE_DEQUE] = "collections.deque",
	[SHAPE_DICT] = "dict collections.defaultdict collections.OrderedDict",
	[SHAPE_MODULE] = "module",
	[SHAPE_CELL] = "cell",
	[SHAPE_CODE] = "code",
	[SHAPE_FUNCTION] = "function",
	[SHAPE_METHOD] = "method",
	[SHAPE_BUILTIN] = "builtin_function_or_method builtin_method",
	[SHAPE_DESCRIPTOR] = "method_descriptor",
	[SHAPE_GENERATOR] = "generator",
	[SHAPE_LOCK] = "_thread.lock",
	[SHAPE_RLOCK] = "_thread.RLock",
	[SHAPE_SIMPLE_QUEUE] = "_queue.SimpleQueue",
	[SHAPE_BUFFERED_FILE] = "_io.BufferedWriter _io.BufferedReader _io.BufferedRandom",
	[SHAPE_CONDITION] = "Condition",
	[SHAPE_SEMAPHORE] = "Semaphore BoundedSemaphore",
	[SHAPE_GENERATOR_CONTEXT] = "_GeneratorContextManager",
	[SHAPE_IMPORT_CONTEXT] = "_ImportLockContext",
	[SHAPE_EXIT_STACK] = "ExitStack",
};

static const struct python_type no_type;

static bool read_type(struct python *python, uint64_t address, struct python_type *ret)
{
	struct excerpt type;
	if (!excerpt_read(python, address, &type))
		return false;
	*ret = (struct python_type){
		.address = address,
		.flags = excerpt_field(python, &type, TYPE_FLAGS),
		.size = excerpt_field(python, &type, TYPE_SIZE),
		.dict_offset = (int64_t)excerpt_field(python, &type, TYPE_DICT_OFFSET)};
	uint64_t metatype = excerpt_field(python, &type, OBJECT_TYPE);
	if (!(ret->flags & IS_READY) || !(field_at(python, metatype, TYPE_FLAGS) & IS_TYPE) ||
	    !python_read(python, excerpt_field(python, &type, TYPE_NAME), ret->name,
			 sizeof(ret->name) - 1))
		return false;
	ret->shape = ret->flags & IS_TYPE ? SHAPE_CLASS : SHAPE_OTHER;
	for (size_t shape = 0; shape < ARRAY_SIZE(shape_names); shape++)
		if (shape_names[shape] && name_matches(ret->name, shape_names[shape]))
			ret->shape = (enum shape)shape;
	return true;
}

const struct python_type *type_at(struct python *python, uint64_t address)
{
	struct python_type *known, type;
	HASH_FIND(hh, python->types, &address, sizeof(address), known);
	if (known)
		return known;
	if (HASH_COUNT(python->types) >= MOST_TYPES || !read_type(python, address, &type))
		return &no_type;
	known = allocate(1, sizeof(*known));
	*known = type;
	HASH_ADD(hh, python->types, address, sizeof(known->address), known);
	return known;
}

const struct python_type *type_of(struct python *python, uint64_t object)
{
	return object % 8 ? &no_type : type_at(python, field_at(python, object, OBJECT_TYPE));
}

void types_forget(struct python *python)
{
	hash_destroy(python->types, free);
}

static size_t put_utf8(char *out, uint32_t point)
{
	if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
		point = 0xfffd;
	size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
	for (size_t i = size - 1; i > 0; i--, point >>= 6)
		out[i] = (char)(0x80 | (point & 0x3f));
	out[0] = (char)(size == 1 ? point : 0xff00 >> size | point);
	return size;
}

struct text string_at(struct python *python, uint64_t object)
{
	enum { WIDTH = 7, COMPACT = 8, ASCII = 16 };
	struct text out = {""};
	struct excerpt string;
	if (!excerpt_read(python, object, &string) ||
	    type_at(python, excerpt_field(python, &string, OBJECT_TYPE))->shape != SHAPE_STRING)
		return out;
	uint64_t state = excerpt_field(python, &string, STRING_STATE) >>
			 offset_of(python, STRING_KIND_SHIFT);
	size_t width = state & WIDTH;
	if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4))
		return out;
	size_t start = offset_of(python, state & ASCII ? STRING_ASCII_TEXT : STRING_WIDE_TEXT);
	size_t size = MIN(excerpt_field(python, &string, OBJECT_BODY), sizeof(out.text)) * width;
	uint8_t far[4 * sizeof(out.text)];
	const uint8_t *units = string.bytes + start;
	if (start + size > string.size) {
		size = python_read(python, object + start, far, size);
		units = far;
	}
	for (size_t at = 0, used = 0; at + width <= size && used + 4 < sizeof(out.text);
	     at += width) {
		uint32_t point = 0;
		memcpy(&point, units + at, width);
		used += put_utf8(out.text + used, point);
	}
	return out;
}

bool string_is(struct python *python, uint64_t object, const char *text)
{
	return strcmp(string_at(python, object).text, text) == 0;
}

uint64_t integer_at(struct python *python, uint64_t object)
{
	enum { DIGIT_BITS = 30, MOST_DIGITS = 3, TAG_BITS = 3, SIGN = 3 };
	struct excerpt integer;
	if (shape_of(python, object) != SHAPE_INTEGER || !excerpt_read(python, object, &integer))
		return 0;
	uint64_t digits = excerpt_field(python, &integer, OBJECT_BODY), value = 0;
	if (python->layout.minor >= 12)
		digits = digits & SIGN ? 0 : digits >> TAG_BITS;
	for (size_t i = digits > MOST_DIGITS ? 0 : digits; i-- > 0;)
		value = value << DIGIT_BITS |
			excerpt_word(&integer, offset_of(python, OBJECT_BODY) + 4 + 4 * i) >> 32;
	return value;
}

void words_at(struct python *python, uint64_t address, size_t count, object_list *ret)
{
	uint64_t words[256];
	for (size_t got = ARRAY_SIZE(words); count && got == ARRAY_SIZE(words); count -= got) {
		got = python_read(python, address, words,
				  MIN(count, ARRAY_SIZE(words)) * sizeof(*words)) /
		      sizeof(*words);
		for (size_t i = 0; i < got; i++)
			vec_push(ret, words[i]);
		address += sizeof(words);
	}
}

// No header has these structures. A block has a link, and then its items.
static void items_of_deque(struct python *python, uint64_t address, size_t most, object_list *ret)
{
	enum { BLOCK_ITEMS = 64 };
	struct {
		uint64_t count, first_block, last_block, first_index;
	} deque;
	if (target_read(python->process->target, address + offset_of(python, OBJECT_BODY), &deque,
			sizeof(deque)) &&
	    deque.first_index < BLOCK_ITEMS)
		words_at(python, deque.first_block + 8 + 8 * deque.first_index,
			 MIN(MIN(deque.count, most), BLOCK_ITEMS - deque.first_index), ret);
}

void items_of(struct python *python, uint64_t sequence, size_t most, object_list *ret)
{
	enum shape shape = shape_of(python, sequence);
	if (shape == SHAPE_DEQUE)
		items_of_deque(python, sequence, most, ret);
	if (shape != SHAPE_TUPLE && shape != SHAPE_LIST)
		return;
	uint64_t items = shape == SHAPE_TUPLE ? sequence + offset_of(python, TUPLE_ITEMS)
					      : field_at(python, sequence + 8, OBJECT_BODY);
	uint64_t count = field_at(python, sequence, OBJECT_BODY);
	words_at(python, items, MIN(count, most), ret);
}

void bytes_of(struct python *python, uint64_t object, size_t most, byte_list *ret)
{
	uint64_t size = field_at(python, object, OBJECT_BODY);
	if (!size || size > most)
		return;
	ret->capacity = ret->count + size;
	ret->at = reallocate(ret->at, ret->capacity, 1);
	ret->count += python_read(python, object + offset_of(python, BYTES_TEXT),
				  ret->at + ret->count, size);
}

// Both kinds of method have what they call first, and then their object.
uint64_t bound_self(struct python *python, uint64_t object)
{
	enum shape shape = shape_of(python, object);
	return shape == SHAPE_METHOD || shape == SHAPE_BUILTIN
		       ? field_at(python, object + 8, OBJECT_BODY)
		       : 0;
}

static uint64_t unbound(struct python *python, uint64_t callable)
{
	return shape_of(python, callable) == SHAPE_METHOD ? field_at(python, callable, OBJECT_BODY)
							  : callable;
}

uint64_t function_of(struct python *python, uint64_t callable)
{
	callable = unbound(python, callable);
	return shape_of(python, callable) == SHAPE_FUNCTION ? callable : 0;
}

bool callable_is(struct python *python, uint64_t object, const char *name)
{
	char text[32] = "";
	object = unbound(python, object);
	switch (shape_of(python, object)) {
	case SHAPE_FUNCTION:
		return string_is(python, field_at(python, object, FUNCTION_NAME), name);
	case SHAPE_DESCRIPTOR:
		return string_is(python, field_at(python, object, DESCRIPTOR_NAME), name);
	case SHAPE_BUILTIN:
		python_read(python, word_at(python, field_at(python, object, OBJECT_BODY)), text,
			    sizeof(text) - 1);
		return strcmp(text, name) == 0;
	default:
		return false;
	}
}
