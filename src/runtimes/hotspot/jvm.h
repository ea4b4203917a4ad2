// One HotSpot JVM: how it is set up, and what has been read of it.
#pragma once

#include "code/functions.h"
#include "process/state.h"
#include "runtimes/hotspot/layout.h"

enum { WORD = 8, MOST_CODE_HEAPS = 4 };

enum collector {
	MOVES_IN_PAUSES,
	LEAVES_FORWARDING, // Shenandoah
	COLOURS_ADDRESSES, // ZGC with one generation
	SHIFTS_ADDRESSES,  // generational ZGC
};

struct zgc {
	uint64_t good_colour_at;
	uint64_t forwardings[2]; // by generation, a pointer for each 2 MiB; 0 if they are not known
	int64_t forwarding_size;
	bool has_lost_objects; // for want of those
};

struct code_heap {
	uint64_t start, end;
	uint64_t map; // a byte for each segment, that leads back to the start of its block
	unsigned shift;
};

struct jvm {
	struct process_state *process;
	uint64_t libjvm;	 // where it is loaded
	const char *libjvm_name; // interned
	const char *why_unread;	 // NULL once it has started, and all below is known
	double tried_at;
	unsigned tries;
	bool has_layout;
	struct jvm_layout at;
	unsigned version;

	uint64_t heap, oop_base, class_base;
	uint64_t address_mask; // the bits that tell objects apart
	unsigned oop_shift, class_shift;
	bool narrow_oops, narrow_classes, compact_headers;
	enum collector collector;
	struct zgc zgc;

	struct extent code, interpreter;
	uint64_t call_stub_return;
	struct code_heap code_heaps[MOST_CODE_HEAPS];

	double now; // the time of the latest sample's pass
	double threads_listed_at;
	struct java_thread *threads;
	size_t names_met;
	struct java_class *classes;
	struct java_method *methods;
	struct compiled *compiled;
	size_t places_kept; // in those
	struct known_object *objects;
	uint64_t last_object_key;
	struct known_lock *locks;
	uint64_t virtual_thread_class;
};

// The number of size bytes at an offset from base. 0 if base is, or if that cannot be read.
uint64_t jvm_read(const struct jvm *jvm, uint64_t base, int64_t offset, size_t size);

static inline uint64_t jvm_word(const struct jvm *jvm, uint64_t base, int64_t offset)
{
	return jvm_read(jvm, base, offset, WORD);
}

static inline uint64_t jvm_static(const struct jvm *jvm, int64_t address, size_t size)
{
	return address == ABSENT ? 0 : jvm_read(jvm, (uint64_t)address, 0, size);
}

// The start of a structure, read in one go.
struct excerpt {
	size_t size;
	uint8_t bytes[1024];
};

void excerpt_take(struct excerpt *ret, const struct jvm *jvm, uint64_t address, size_t size);
uint64_t excerpt_read(const struct excerpt *excerpt, int64_t offset, size_t size); // 0 beyond it

// HotSpot's compressed streams of numbers. One that has run out gives zeros.
struct number_stream {
	const uint8_t *at, *end;
	bool skips_zero; // from JDK 20, no byte of a number is 0
	bool ran_out;
};

struct number_stream stream_over(const struct jvm *jvm, const uint8_t *bytes, size_t size);
uint8_t stream_byte(struct number_stream *stream);
uint32_t stream_number(struct number_stream *stream);

static inline bool extent_has(struct extent extent, uint64_t address)
{
	return address >= extent.start && address < extent.end;
}
