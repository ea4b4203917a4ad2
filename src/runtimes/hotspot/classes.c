#include "runtimes/hotspot/classes.h"

#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "base/text.h"

enum { LONGEST_SYMBOL = 400, DEEPEST_CLASS = 64, MOST_FIELDS = 4096, LARGEST_TABLE = 1 << 16 };
enum { ACC_STATIC = 8 };
enum { ARRAY_DATA = 4 }; // of bytes or shorts, after their count

struct symbol_text {
	char text[LONGEST_SYMBOL + 1];
};

static struct symbol_text read_symbol(const struct jvm *jvm, uint64_t symbol)
{
	struct symbol_text ret = {""};
	struct excerpt excerpt;
	size_t body = (size_t)jvm->at.symbol_body;
	excerpt_take(&excerpt, jvm, symbol, body + LONGEST_SYMBOL);
	size_t length = MIN(excerpt_read(&excerpt, jvm->at.symbol_length, 2), LONGEST_SYMBOL);
	if (body + length <= excerpt.size)
		memcpy(ret.text, excerpt.bytes + body, length);
	return ret;
}

static struct symbol_text pool_symbol(const struct jvm *jvm, uint64_t pool, uint64_t index)
{
	return read_symbol(
		jvm, index ? jvm_word(jvm, pool, jvm->at.pool_size + (int64_t)index * WORD) : 0);
}

// A hidden class, as for a lambda, has its address after its name.
static const char *class_name(struct symbol_text symbol)
{
	char *address = strstr(symbol.text, "+0x") ?: strstr(symbol.text, "/0x");
	if (address)
		*address = '\0';
	for (char *at = symbol.text; (at = strchr(at, '/'));)
		*at = '.';
	return intern(symbol.text);
}

// An instance's class is the holder of its own constant pool.
static bool is_class(const struct jvm *jvm, uint64_t address, int32_t shape)
{
	enum { ARRAY_TAG_SHIFT = 30, OF_OBJECTS = 2 };
	return (uint32_t)shape >> ARRAY_TAG_SHIFT >= OF_OBJECTS ||
	       jvm_word(jvm, jvm_word(jvm, address, jvm->at.class_pool), jvm->at.pool_class) ==
		       address;
}

struct java_class *jvm_class(struct jvm *jvm, uint64_t address)
{
	struct java_class *class;
	HASH_FIND(hh, jvm->classes, &address, sizeof(address), class);
	if (class && class->checked_at == jvm->now)
		return class;
	uint64_t symbol = address % WORD ? 0 : jvm_word(jvm, address, jvm->at.class_name);
	if (!class || class->symbol != symbol) {
		int32_t shape = (int32_t)jvm_read(jvm, address, jvm->at.class_shape, 4);
		struct symbol_text name = read_symbol(jvm, symbol);
		if (!*name.text || !is_class(jvm, address, shape))
			return NULL;
		if (!class) {
			class = allocate(1, sizeof(*class));
			class->address = address;
			HASH_ADD(hh, jvm->classes, address, sizeof(address), class);
		}
		class->symbol = symbol;
		class->super = jvm_word(jvm, address, jvm->at.class_super);
		class->name = class_name(name);
		class->shape = shape;
		class->has_fields = false;
		class->fields.count = 0;
	}
	class->checked_at = jvm->now;
	return class;
}

bool class_extends(struct jvm *jvm, const struct java_class *class, const char *names)
{
	for (int depth = 0; class && depth < DEEPEST_CLASS; depth++) {
		if (name_matches(class->name, names))
			return true;
		class = jvm_class(jvm, class->super);
	}
	return false;
}

struct field_entry {
	uint32_t access, name, type, offset;
};

// Up to JDK 20, each field has six shorts.
static struct field_entry next_packed_field(struct number_stream *stream)
{
	enum { ACCESS, NAME, TYPE, VALUE, LOW, HIGH, SLOTS, TAG_BITS = 2 };
	uint32_t slots[SLOTS];
	for (size_t i = 0; i < SLOTS; i++) {
		slots[i] = stream_byte(stream);
		slots[i] |= (uint32_t)stream_byte(stream) << 8;
	}
	return (struct field_entry){slots[ACCESS], slots[NAME], slots[TYPE],
				    (slots[HIGH] << 16 | slots[LOW]) >> TAG_BITS};
}

static struct field_entry next_streamed_field(struct number_stream *stream)
{
	enum { HAS_VALUE = 1, IS_GENERIC = 4, IS_CONTENDED = 16 }; // each adds a number
	struct field_entry entry;
	entry.name = stream_number(stream);
	entry.type = stream_number(stream);
	entry.offset = stream_number(stream);
	entry.access = stream_number(stream);
	uint32_t more = stream_number(stream) & (HAS_VALUE | IS_GENERIC | IS_CONTENDED);
	for (; more; more &= more - 1)
		stream_number(stream);
	return entry;
}

void class_load_fields(struct jvm *jvm, struct java_class *class)
{
	const struct jvm_layout *at = &jvm->at;
	if (class->has_fields || class->shape < 0)
		return;
	class->has_fields = true;
	bool streamed = at->class_field_stream != ABSENT;
	uint64_t pool = jvm_word(jvm, class->address, at->class_pool);
	uint64_t array =
		jvm_word(jvm, class->address, streamed ? at->class_field_stream : at->class_fields);
	size_t size = MIN(jvm_read(jvm, array, 0, 4) * (streamed ? 1 : 2), LARGEST_TABLE);
	AUTO_FREE uint8_t *bytes = allocate(size + 1, 1);
	struct number_stream stream = stream_over(
		jvm, bytes,
		target_read_some(jvm->process->target, array + ARRAY_DATA, bytes, size));
	uint64_t count = streamed ? stream_number(&stream)
				  : jvm_read(jvm, class->address, at->class_field_count, 2);
	if (streamed)
		stream_number(&stream); // how many the JVM added, which come last
	for (count = MIN(count, MOST_FIELDS); count--;) {
		struct field_entry entry =
			streamed ? next_streamed_field(&stream) : next_packed_field(&stream);
		if (stream.ran_out)
			break;
		char type = *pool_symbol(jvm, pool, entry.type).text;
		vec_push(&class->fields,
			 (struct java_field){intern(pool_symbol(jvm, pool, entry.name).text),
					     entry.offset, entry.access & ACC_STATIC,
					     type == 'L' || type == '['});
	}
}

// The eldest of that name, since a program's subclass may reuse one of the JDK's.
int64_t class_field(struct jvm *jvm, struct java_class *class, const char *name)
{
	int64_t offset = ABSENT;
	for (int depth = 0; class && depth < DEEPEST_CLASS; depth++) {
		class_load_fields(jvm, class);
		vec_each (field, &class->fields)
			if (!field->is_static && strcmp(field->name, name) == 0)
				offset = field->offset;
		class = class->super ? jvm_class(jvm, class->super) : NULL;
	}
	return offset;
}

static uint32_t stream_step(struct number_stream *stream)
{
	uint32_t number = stream_number(stream);
	return (number >> 1) ^ -(number & 1);
}

// Each entry is a step from the last: in one byte if it is small.
static void read_lines(const struct jvm *jvm, struct java_method *method, uint64_t end)
{
	size_t size = MIN(end - method->code.end, LARGEST_TABLE);
	AUTO_FREE uint8_t *bytes = allocate(size + 1, 1);
	struct number_stream stream = stream_over(
		jvm, bytes, target_read_some(jvm->process->target, method->code.end, bytes, size));
	struct line_start start = {0};
	for (uint8_t step; (step = stream_byte(&stream));) {
		start.bytecode += step == UINT8_MAX ? stream_step(&stream) : step >> 3;
		start.line += step == UINT8_MAX ? stream_step(&stream) : step & 7;
		vec_push(&method->lines, start);
	}
}

int method_line(const struct java_method *method, int64_t bytecode)
{
	const struct line_start *best = NULL;
	vec_each (start, &method->lines)
		if (start->bytecode <= MAX(bytecode, 0) &&
		    (!best || (start->bytecode >= best->bytecode && best->bytecode != bytecode)))
			best = start;
	return best ? (int)(best->line & UINT16_MAX) : 0;
}

static bool describe_method(struct jvm *jvm, uint64_t body, const struct excerpt *header,
			    struct java_method *ret)
{
	const struct jvm_layout *at = &jvm->at;
	uint64_t pool = excerpt_read(header, at->body_pool, WORD);
	const struct java_class *class = jvm_class(jvm, jvm_word(jvm, pool, at->pool_class));
	struct symbol_text name = pool_symbol(jvm, pool, excerpt_read(header, at->body_name, 2));
	if (!class || !*name.text)
		return false;
	struct symbol_text file =
		pool_symbol(jvm, pool,
			    jvm_read(jvm, pool, at->pool_source, 2) |
				    jvm_read(jvm, class->address, at->class_source, 2));
	AUTO_FREE char *function = format_string("%s.%s", class->name, name.text);
	ret->class = class->address;
	ret->function = intern(function);
	ret->file = *file.text ? intern(file.text) : NULL;
	ret->is_library = name_matches(class->name, "java.* jdk.* sun.* *$$Lambda*");
	ret->code.start = body + (uint64_t)at->body_size;
	ret->code.end = ret->code.start + excerpt_read(header, at->body_code_size, 2);
	ret->lines.count = 0;
	if (excerpt_read(header, at->body_flags, 2) & (uint64_t)at->has_lines)
		read_lines(jvm, ret, body + WORD * excerpt_read(header, at->body_words, 4));
	return true;
}

const struct java_method *jvm_method(struct jvm *jvm, uint64_t address)
{
	const struct jvm_layout *at = &jvm->at;
	struct java_method *method;
	HASH_FIND(hh, jvm->methods, &address, sizeof(address), method);
	if (method && method->checked_at == jvm->now)
		return method;
	struct excerpt header;
	uint64_t body = address % WORD ? 0 : jvm_word(jvm, address, at->method_body);
	excerpt_take(&header, jvm, body, (size_t)at->body_size);
	// Another method that has come to lie here will differ in one of these.
	uint64_t signature = hash_mix(hash_mix(body, excerpt_read(&header, at->body_pool, WORD)),
				      excerpt_read(&header, at->body_name, 2) << 16 |
					      excerpt_read(&header, at->body_code_size, 2));
	if (!method) {
		struct java_method described = {.address = address};
		if (!describe_method(jvm, body, &header, &described))
			return NULL;
		method = allocate(1, sizeof(*method));
		*method = described;
		HASH_ADD(hh, jvm->methods, address, sizeof(address), method);
	} else if (method->signature != signature && !describe_method(jvm, body, &header, method)) {
		return NULL;
	}
	method->signature = signature;
	method->checked_at = jvm->now;
	return method;
}

static void destroy_class(struct java_class *class)
{
	vec_free(&class->fields);
	free(class);
}

static void destroy_method(struct java_method *method)
{
	vec_free(&method->lines);
	free(method);
}

void jvm_trim_classes(struct jvm *jvm, size_t most)
{
	if (HASH_COUNT(jvm->classes) + HASH_COUNT(jvm->methods) <= most)
		return;
	hash_destroy(jvm->classes, destroy_class);
	hash_destroy(jvm->methods, destroy_method);
}
