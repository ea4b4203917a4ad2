#include "runtimes/hotspot/setup.h"

#include <string.h>
#include <sys/param.h>

#include "arch/cpus.h"
#include "base/intern.h"
#include "runtimes/hotspot/zgc.h"
#include "unwind/unwind.h"

enum { MOST_FLAGS = 4096 };

static void read_flags(struct jvm *jvm)
{
	bool z = false, generational = false, shenandoah = false;
	const struct {
		const char *name;
		bool *value;
	} wanted[] = {
		{"UseCompressedOops", &jvm->narrow_oops},
		{"UseCompressedClassPointers", &jvm->narrow_classes},
		{"UseCompactObjectHeaders", &jvm->compact_headers},
		{"UseShenandoahGC", &shenandoah},
		{"UseZGC", &z},
		{"ZGenerational", &generational},
	};
	uint64_t flag = jvm_static(jvm, jvm->at.flags, WORD);
	for (uint64_t left = MIN(jvm_static(jvm, jvm->at.flag_count, WORD), MOST_FLAGS); left--;
	     flag += (uint64_t)jvm->at.flag_size) {
		char name[32];
		read_c_string(jvm->process->target, jvm_word(jvm, flag, jvm->at.flag_name), name,
			      sizeof(name));
		for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
			if (strcmp(name, wanted[i].name) == 0)
				*wanted[i].value = jvm_read(
					jvm, jvm_word(jvm, flag, jvm->at.flag_value), 0, 1);
	}
	jvm->collector = shenandoah ? LEAVES_FORWARDING : MOVES_IN_PAUSES;
	if (z)
		zgc_open(jvm, generational);
}

static void find_code(struct jvm *jvm)
{
	const struct jvm_layout *at = &jvm->at;
	uint64_t stubs = jvm_static(jvm, at->interpreter, WORD);
	jvm->code.start = jvm_static(jvm, at->code_start, WORD);
	jvm->code.end = jvm_static(jvm, at->code_end, WORD);
	jvm->interpreter.start = jvm_word(jvm, stubs, at->stubs_start);
	jvm->interpreter.end = jvm->interpreter.start + jvm_read(jvm, stubs, at->stubs_size, 4);
	jvm->call_stub_return = jvm_static(jvm, at->call_stub_return, WORD);
	uint64_t list = jvm_static(jvm, at->code_heaps, WORD);
	int64_t count = MIN((int64_t)jvm_read(jvm, list, at->list_length, 4), MOST_CODE_HEAPS);
	for (int64_t i = 0; i < count; i++) {
		uint64_t heap = jvm_word(jvm, jvm_word(jvm, list, at->list_items), i * WORD);
		jvm->code_heaps[i] = (struct code_heap){
			.start = jvm_word(jvm, heap, at->code_heap_memory + at->space_start),
			.end = jvm_word(jvm, heap, at->code_heap_memory + at->space_end),
			.map = jvm_word(jvm, heap, at->code_heap_map + at->space_start),
			.shift = jvm_read(jvm, heap, at->code_heap_shift, 4) & 31};
	}
}

static const char *read_layout(struct jvm *jvm)
{
	struct target *target = jvm->process->target;
	const struct module *libjvm = target_module(target, jvm->libjvm);
	if (target->arch != &arch_x86_64 || !libjvm)
		return "it knows HotSpot's frames only on x86-64";
	return jvm_layout_read(target, jvm->process->symbols, libjvm, &jvm->at);
}

static const char *read_setup(struct jvm *jvm)
{
	const struct jvm_layout *at = &jvm->at;
	// Only the second thread shows that the heap and the interpreter have been made.
	if (jvm_static(jvm, at->thread_count, 4) < 2)
		return "the JVM has not started";
	jvm->version = (unsigned)jvm_static(jvm, at->version, 4);
	if (jvm->version < OLDEST_JDK || jvm->version > NEWEST_JDK) {
		AUTO_FREE char *why = format_string("it is JDK %u, and lockwatch knows %d to %d",
						    jvm->version, OLDEST_JDK, NEWEST_JDK);
		return intern(why);
	}
	jvm->heap = jvm_static(jvm, at->heap, WORD);
	jvm->address_mask = UINT64_MAX;
	read_flags(jvm);
	find_code(jvm);
	jvm->oop_base = jvm_static(jvm, at->oop_base, WORD);
	jvm->oop_shift = jvm_static(jvm, at->oop_shift, 4) & 31;
	jvm->class_base = jvm_static(jvm, at->class_base, WORD);
	jvm->class_shift = jvm_static(jvm, at->class_shift, 4) & 31;
	return jvm->heap && jvm->code_heaps->map && extent_has(jvm->code, jvm->interpreter.start)
		       ? NULL
		       : "the JVM's own data is missing or damaged";
}

bool jvm_is_ready(struct jvm *jvm)
{
	// The tables are filled in as the library loads, so even they may come later.
	enum { MOST_TRIES = 32 };
	if (!jvm->why_unread)
		return true;
	if (!jvm->has_layout && jvm->tried_at != jvm->now && jvm->tries++ < MOST_TRIES) {
		jvm->tried_at = jvm->now;
		jvm->why_unread = read_layout(jvm);
		jvm->has_layout = !jvm->why_unread;
	}
	if (jvm->has_layout)
		jvm->why_unread = read_setup(jvm);
	if (!jvm->why_unread)
		unwinder_leave_to_runtime(jvm->process->unwinder, jvm->code.start, jvm->code.end);
	return !jvm->why_unread;
}
