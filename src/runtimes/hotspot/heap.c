#include "runtimes/hotspot/heap.h"

#include <string.h>
#include <sys/param.h>

#include "base/intern.h"
#include "runtimes/hotspot/zgc.h"

enum { MARK_LOCK_BITS = 3, MARK_FORWARDED = 3 };
enum { LONGEST_STRING = 200 };

struct heap_view heap_look(struct jvm *jvm)
{
	struct excerpt heap;
	const struct jvm_layout *at = &jvm->at;
	excerpt_take(&heap, jvm, jvm->heap,
		     (size_t)MAX(at->heap_collections, at->heap_collecting) + 4);
	return (struct heap_view){
		jvm, hash_mix(excerpt_read(&heap, at->heap_collections, 4), zgc_good_colour(jvm)),
		!heap.size || excerpt_read(&heap, at->heap_collecting, 1)};
}

bool heap_held_still(const struct heap_view *view)
{
	struct heap_view now = heap_look(view->jvm);
	return !view->is_spoilt && !now.is_spoilt && now.collections == view->collections;
}

static uint64_t follow(struct heap_view *view, uint64_t pointer)
{
	if (!pointer || view->jvm->collector == MOVES_IN_PAUSES)
		return pointer;
	if (view->jvm->collector != LEAVES_FORWARDING) {
		view->is_spoilt |= !zgc_follow(view->jvm, pointer, &pointer);
		return pointer;
	}
	uint64_t mark = jvm_word(view->jvm, pointer, 0);
	return (mark & MARK_LOCK_BITS) == MARK_FORWARDED ? mark - MARK_FORWARDED : pointer;
}

// What leads on from an old address is kept only until every pointer to that has been mended.
static uint64_t load(struct heap_view *view, uint64_t base, int64_t offset, size_t size)
{
	uint64_t pointer = jvm_read(view->jvm, base, offset, size);
	uint64_t object = size == WORD ? follow(view, pointer) : heap_decode(view, pointer);
	if (pointer && view->jvm->collector != MOVES_IN_PAUSES)
		view->is_spoilt |= jvm_read(view->jvm, base, offset, size) != pointer;
	return object;
}

uint64_t heap_root(struct heap_view *view, uint64_t slot)
{
	return load(view, slot, 0, WORD);
}

// JDK 11 keeps most of them directly.
uint64_t heap_handle(struct heap_view *view, uint64_t field)
{
	return heap_root(view, view->jvm->at.handle == ABSENT
				       ? field
				       : jvm_word(view->jvm, field, view->jvm->at.handle));
}

uint64_t heap_decode(struct heap_view *view, uint64_t reference)
{
	const struct jvm *jvm = view->jvm;
	return follow(view, reference && jvm->narrow_oops
				    ? jvm->oop_base + (reference << jvm->oop_shift)
				    : reference);
}

uint64_t heap_reference_at(struct heap_view *view, uint64_t object, int64_t offset)
{
	return load(view, object, offset, reference_size(view->jvm));
}

uint64_t class_mirror(struct heap_view *view, uint64_t class)
{
	return heap_root(view, jvm_word(view->jvm, class, view->jvm->at.class_mirror));
}

struct java_class *object_class(struct heap_view *view, uint64_t object)
{
	struct jvm *jvm = view->jvm;
	uint64_t class = jvm->compact_headers
				 ? jvm_word(jvm, object, 0) >> (jvm->at.mark_class_shift & 63)
				 : jvm_read(jvm, object, WORD, jvm->narrow_classes ? 4 : WORD);
	if (!class)
		return NULL;
	return jvm_class(jvm, jvm->narrow_classes ? jvm->class_base + (class << jvm->class_shift)
						  : class);
}

uint64_t object_reference(struct heap_view *view, uint64_t object, const char *field)
{
	return heap_reference_at(view, object,
				 class_field(view->jvm, object_class(view, object), field));
}

uint64_t object_number(struct heap_view *view, uint64_t object, const char *field, size_t size)
{
	return jvm_read(view->jvm, object,
			class_field(view->jvm, object_class(view, object), field), size);
}

uint64_t array_length(struct heap_view *view, uint64_t array)
{
	const struct jvm *jvm = view->jvm;
	return jvm_read(jvm, array, jvm->compact_headers ? 8 : jvm->narrow_classes ? 12 : 16, 4);
}

static uint64_t array_start(struct heap_view *view, uint64_t array)
{
	enum { HEADER_SIZE_SHIFT = 16 };
	const struct java_class *class = object_class(view, array);
	return class && class->shape < 0
		       ? array + ((uint32_t) class->shape >> HEADER_SIZE_SHIFT & UINT8_MAX)
		       : 0;
}

uint64_t array_element(struct heap_view *view, uint64_t array, uint64_t index)
{
	return heap_reference_at(view, array_start(view, array),
				 (int64_t)(index * reference_size(view->jvm)));
}

static char *put_utf8(char *out, uint32_t point)
{
	int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
	*out++ = (char)((more ? 0xff80u >> more : 0) | point >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
	return out;
}

const char *string_text(struct heap_view *view, uint64_t string)
{
	enum { HIGH_HALF = 0xd800, LOW_HALF = 0xdc00, HALF_BITS = 10, HALF_MASK = 0x3ff };
	const struct java_class *class = object_class(view, string);
	if (!class || strcmp(class->name, "java.lang.String") != 0)
		return NULL;
	uint64_t array = object_reference(view, string, "value");
	size_t width = object_number(view, string, "coder", 1) ? 2 : 1; // UTF-16 or Latin-1
	struct excerpt units;
	excerpt_take(&units, view->jvm, array_start(view, array),
		     MIN(array_length(view, array), LONGEST_STRING * width));
	char text[3 * LONGEST_STRING + 1], *out = text;
	for (size_t at = 0; at + width <= units.size; at += width) {
		uint32_t point = (uint32_t)excerpt_read(&units, (int64_t)at, width);
		uint32_t next = (uint32_t)excerpt_read(&units, (int64_t)(at + width), width);
		if (point - HIGH_HALF <= HALF_MASK && next - LOW_HALF <= HALF_MASK) {
			point = 0x10000 + ((point & HALF_MASK) << HALF_BITS | (next & HALF_MASK));
			at += width;
		}
		out = put_utf8(out, point);
	}
	*out = '\0';
	return *text ? intern(text) : NULL;
}
