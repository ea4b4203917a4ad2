#include "runtimes/hotspot/threads.h"

#include <sys/param.h>

enum { MOST_THREADS = 1 << 17 };

static pid_t tid_at(const struct jvm *jvm, uint64_t address)
{
	return (pid_t)jvm_read(jvm, jvm_word(jvm, address, jvm->at.thread_os), jvm->at.os_thread_id,
			       4);
}

bool thread_is_current(const struct jvm *jvm, const struct java_thread *thread)
{
	return tid_at(jvm, thread->address) == thread->tid;
}

static struct java_thread *find_thread(const struct jvm *jvm, pid_t tid)
{
	struct java_thread *thread;
	HASH_FIND(hh, jvm->threads, &tid, sizeof(tid), thread);
	return thread;
}

static struct java_thread *record_of(struct jvm *jvm, pid_t tid)
{
	struct java_thread *thread = find_thread(jvm, tid);
	if (!thread) {
		thread = allocate(1, sizeof(*thread));
		thread->tid = tid;
		HASH_ADD(hh, jvm->threads, tid, sizeof(tid), thread);
	}
	return thread;
}

static void destroy_thread(struct java_thread *thread)
{
	vec_free(&thread->frames);
	vec_free(&thread->locked);
	free(thread);
}

void jvm_forget_threads(struct jvm *jvm)
{
	hash_destroy(jvm->threads, destroy_thread);
}

static void enrol(struct jvm *jvm, uint64_t address)
{
	pid_t tid = tid_at(jvm, address);
	if (tid <= 0)
		return;
	struct java_thread *thread = record_of(jvm, tid);
	thread->address = address;
	thread->stack.end = jvm_word(jvm, address, jvm->at.thread_stack_base);
	thread->stack.start = thread->stack.end - jvm_word(jvm, address, jvm->at.thread_stack_size);
}

static void drop_ended_threads(struct jvm *jvm)
{
	struct java_thread *thread = jvm->threads;
	HASH_CLEAR(hh, jvm->threads);
	for (struct java_thread *next; thread; thread = next) {
		next = thread->hh.next;
		if (thread->address ? thread_is_current(jvm, thread)
				    : process_inner_task(jvm->process, thread->tid) != NULL)
			HASH_ADD(hh, jvm->threads, tid, sizeof(thread->tid), thread);
		else
			destroy_thread(thread);
	}
}

static void list_threads(struct jvm *jvm)
{
	const struct jvm_layout *at = &jvm->at;
	jvm->threads_listed_at = jvm->now;
	uint64_t count = MIN(jvm_static(jvm, at->thread_count, 4), MOST_THREADS);
	uint64_t address = jvm_static(jvm, at->first_thread, WORD);
	for (uint64_t left = 2 * count; address && left--;
	     address = jvm_word(jvm, address, at->thread_next))
		enrol(jvm, address);
	uint64_t list = jvm_static(jvm, at->thread_list, WORD);
	uint64_t threads = jvm_word(jvm, list, at->thread_list_threads);
	count = MIN(jvm_read(jvm, list, at->thread_list_length, 4), 2 * count);
	for (uint64_t i = 0; i < count; i++)
		enrol(jvm, jvm_word(jvm, threads, (int64_t)i * WORD));
}

struct java_thread *jvm_meet_thread(struct jvm *jvm, pid_t tid, bool runs_java)
{
	struct java_thread *thread = find_thread(jvm, tid);
	if (thread && thread->address && !thread_is_current(jvm, thread))
		thread->address = 0;
	if (thread && (thread->address || !runs_java))
		return thread;
	if (jvm->threads_listed_at != jvm->now)
		drop_ended_threads(jvm);
	if (jvm->threads_listed_at != jvm->now || runs_java)
		list_threads(jvm);
	return record_of(jvm, tid);
}

struct java_thread *jvm_known_thread(const struct jvm *jvm, pid_t tid)
{
	struct java_thread *thread = find_thread(jvm, tid);
	return thread && thread->address ? thread : NULL;
}

struct java_thread *jvm_thread_at(struct jvm *jvm, uint64_t address)
{
	pid_t tid = tid_at(jvm, address);
	struct java_thread *thread = jvm_known_thread(jvm, tid);
	return thread && thread->address == address ? thread : NULL;
}

uint64_t thread_object(struct heap_view *view, const struct java_thread *thread)
{
	return heap_handle(view, thread->address + (uint64_t)view->jvm->at.thread_object);
}

uint64_t thread_mounted_object(struct heap_view *view, const struct java_thread *thread)
{
	int64_t field = view->jvm->at.thread_mounted;
	return field == ABSENT ? thread_object(view, thread)
			       : heap_handle(view, thread->address + (uint64_t)field);
}

struct java_thread *thread_of_object(struct heap_view *view, uint64_t object)
{
	uint64_t carrier = object_reference(view, object, "carrierThread");
	struct java_thread *thread =
		jvm_thread_at(view->jvm, object_number(view, object, "eetop", WORD)
						 ?: object_number(view, carrier, "eetop", WORD));
	return thread && (thread_object(view, thread) == object ||
			  thread_mounted_object(view, thread) == object)
		       ? thread
		       : NULL;
}

// From JDK 19 it is kept in another object, which a virtual thread lacks.
uint64_t thread_object_status(struct heap_view *view, uint64_t object)
{
	return object_number(view, object, "threadStatus", 4)
		       ?: object_number(view, object_reference(view, object, "holder"),
					"threadStatus", 4);
}
