// Objects in the Java heap, which a collector may move at any time.
#pragma once

#include "runtimes/hotspot/classes.h"

// A series of reads. They are good enough for a name, and heap_held_still says whether for more.
struct heap_view {
	struct jvm *jvm;
	uint64_t collections; // a mark of how many there have been
	bool is_spoilt;	      // by a pause, or by an object that was being moved
};

struct heap_view heap_look(struct jvm *jvm);
bool heap_held_still(const struct heap_view *view); // from heap_look until now

// Objects go by their addresses. These give 0 or NULL for null, and for what cannot be read.
uint64_t heap_root(struct heap_view *view, uint64_t slot);    // a full pointer outside the heap
uint64_t heap_handle(struct heap_view *view, uint64_t field); // a C++ field that keeps an object
uint64_t heap_decode(struct heap_view *view, uint64_t reference);
uint64_t heap_reference_at(struct heap_view *view, uint64_t object, int64_t offset);
uint64_t class_mirror(struct heap_view *view, uint64_t class);

struct java_class *object_class(struct heap_view *view, uint64_t object);
uint64_t object_reference(struct heap_view *view, uint64_t object, const char *field);
uint64_t object_number(struct heap_view *view, uint64_t object, const char *field, size_t size);
uint64_t array_length(struct heap_view *view, uint64_t array);
uint64_t array_element(struct heap_view *view, uint64_t array, uint64_t index);
const char *string_text(struct heap_view *view, uint64_t string); // in UTF-8, cut and interned

static inline size_t reference_size(const struct jvm *jvm)
{
	return jvm->narrow_oops ? 4 : WORD;
}
