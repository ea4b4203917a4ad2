// The JVM's threads, by the ids that they have in its PID namespace.
#pragma once

#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/heap.h"

struct java_frame {
	struct guest_frame shown;
	uint64_t class; // 0 for a stub
};

struct locked_object {
	size_t frame;
	struct object_slot slot;
	uint64_t value; // as the sample has it
};

struct java_thread {
	UT_hash_handle hh;
	pid_t tid;
	uint64_t address; // of its JavaThread; 0 for a thread that runs no Java
	struct extent stack;
	const char *name; // the last that could be read

	// As of its last sample with a stack:
	VEC(struct java_frame) frames;
	VEC(struct locked_object) locked;
	uint64_t java_sp; // where the innermost of those frames begins
	const char *cut;
	double revisited_at;
	uint64_t entering_sp; // its java_sp when it was last seen asleep on its way into a monitor
};

// Never NULL. The JVM's list is read again if this thread is new, or has begun to run Java.
struct java_thread *jvm_meet_thread(struct jvm *jvm, pid_t tid, bool runs_java);
struct java_thread *jvm_known_thread(const struct jvm *jvm, pid_t tid); // NULL unless it runs Java
void jvm_forget_threads(struct jvm *jvm);

#define each_java_thread(thread, jvm)                                                              \
	for (struct java_thread * (thread) = (jvm)->threads; thread; (thread) = (thread)->hh.next) \
		if ((thread)->address)

bool thread_is_current(const struct jvm *jvm, const struct java_thread *thread); // not since ended
struct java_thread *jvm_thread_at(struct jvm *jvm, uint64_t address); // by its JavaThread, or NULL

// Its java.lang.Thread; and the one that runs on it now, which may be virtual.
uint64_t thread_object(struct heap_view *view, const struct java_thread *thread);
uint64_t thread_mounted_object(struct heap_view *view, const struct java_thread *thread);
// The thread that a java.lang.Thread is or runs on, or NULL.
struct java_thread *thread_of_object(struct heap_view *view, uint64_t object);

enum {
	STATUS_TERMINATED = 2,
	STATUS_TIMED = 0x20,
	STATUS_BLOCKED = 0x401
}; // as JVMTI defines them
uint64_t thread_object_status(struct heap_view *view, uint64_t object);
