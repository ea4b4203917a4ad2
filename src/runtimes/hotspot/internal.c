// Waits that the JVM imposes on a program: for a class to be initialised, and at a safepoint.
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "runtimes/hotspot/known.h"
#include "runtimes/hotspot/waits.h"

enum { SEARCHED_WORDS = 512, LARGEST_MIRROR = 320, LARGEST_VM_MONITOR = 160 };

static uint64_t initialiser_of(const struct jvm *jvm, uint64_t class)
{
	return (int64_t)jvm_read(jvm, class, jvm->at.class_state, 1) == jvm->at.being_initialised
		       ? jvm_word(jvm, class, jvm->at.class_initialiser)
		       : 0;
}

// Its waiters wait on an object that its mirror keeps; in some versions, on a condvar of its own.
static bool is_awaited(struct jvm *jvm, uint64_t class, uint64_t monitor, uint64_t condvar)
{
	if (!monitor) {
		struct excerpt fields;
		excerpt_take(&fields, jvm, class, (size_t)jvm->at.class_size);
		for (int64_t at = 0; at < (int64_t)fields.size; at += WORD)
			if (condvar - excerpt_read(&fields, at, WORD) < LARGEST_VM_MONITOR)
				return true;
		return false;
	}
	struct heap_view view = heap_look(jvm);
	uint64_t lock = heap_handle(&view, monitor + (uint64_t)jvm->at.monitor_object);
	uint64_t mirror = class_mirror(&view, class);
	for (int64_t at = WORD; lock && at < LARGEST_MIRROR; at += (int64_t)reference_size(jvm)) {
		struct heap_view trial = view; // most of these are no pointers
		if (heap_reference_at(&trial, mirror, at) == lock)
			return heap_held_still(&trial);
	}
	return false;
}

// The JVM exports no record of which class it is, but its own frames have to keep it.
bool explain_class_wait(struct jvm *jvm, const struct task *task, const struct java_thread *thread,
			struct wait *wait)
{
	uint64_t words[SEARCHED_WORDS], sp = task->trace.frames.at->sp;
	uint64_t monitor = jvm_word(jvm, thread->address, jvm->at.thread_waiting);
	size_t count = MIN((thread->java_sp - sp) / WORD, SEARCHED_WORDS);
	if (!task_read(task, sp, words, count * WORD))
		return false;
	for (const uint64_t *word = words; word < words + count; word++) {
		if (*word % WORD || *word <= UINT32_MAX >> 12 || extent_has(thread->stack, *word))
			continue;
		uint64_t initialiser = initialiser_of(jvm, *word);
		if (initialiser == thread->address || !jvm_thread_at(jvm, initialiser) ||
		    !jvm_class(jvm, *word) ||
		    !is_awaited(jvm, *word, monitor, futex_call_of(&task->sample.call).address))
			continue;
		wait_on(wait, &kind_class_init, *word, WORD);
		wait->layout = WAIT_FOR_CLASS;
		wait->partner = *word;
		wait->key = 0;
		return true;
	}
	return false;
}

void read_class_initialiser(struct jvm *jvm, const struct wait *wait, struct reading *ret)
{
	const struct java_class *class = jvm_class(jvm, wait->partner);
	const struct java_thread *thread = jvm_thread_at(jvm, initialiser_of(jvm, wait->partner));
	snprintf(ret->name, sizeof(ret->name), "class %s", class ? class->name : "?");
	ret->changing_hands = !thread;
	if (!thread)
		return;
	ptrdiff_t at = (ptrdiff_t)thread->frames.count - 1;
	while (at >= 0 && !(thread->frames.at[at].class == wait->partner &&
			    name_matches(thread->frames.at[at].shown.frame.function, "*.<clinit>")))
		at--;
	claim_thread(ret, thread, at, MODE_EXCLUSIVE);
}

static bool is_in_wait(const struct task *task, enum java_wait wait)
{
	const struct lock_kind *kind = task->wait.kind;
	return (kind == &kind_safepoint || kind == &kind_jvm_idle) &&
	       task->wait.layout == (int)wait;
}

// The thread that stops the others, if it is at work. A core does not name threads.
static const struct task *find_busy_vm_thread(const struct process_state *process)
{
	vec_each (task, &process->tasks)
		if (strcmp((*task)->sample.name, "VM Thread") == 0)
			return is_in_wait(*task, WAIT_FOR_WORK) ? NULL : *task;
	return NULL;
}

// The id of the safepoint that threads sleep at, or 0.
static uint32_t armed_barrier(const struct process_state *process)
{
	vec_each (task, &process->tasks) {
		struct futex_call futex = futex_call_of(&(*task)->sample.call);
		if (is_in_wait(*task, WAIT_AT_BARRIER) &&
		    number_at(process, futex.address) == futex.expected)
			return futex.expected;
	}
	return 0;
}

// A thread in native code or in a wait counts as stopped. Any other has to come by itself.
static void claim_laggards(struct jvm *jvm, struct reading *ret)
{
	each_java_thread(thread, jvm)
	{
		int64_t state = (int64_t)jvm_read(jvm, thread->address, jvm->at.thread_state, 4);
		const struct task *task = process_inner_task(jvm->process, thread->tid);
		if ((state == jvm->at.in_java || state == jvm->at.in_vm) && task &&
		    task->wait.kind != &kind_safepoint && thread_is_current(jvm, thread))
			claim_thread(ret, thread, -1, MODE_EXCLUSIVE);
	}
}

void read_safepoint(struct jvm *jvm, struct reading *ret)
{
	const struct task *vm_thread = find_busy_vm_thread(jvm->process);
	uint32_t safepoint = armed_barrier(jvm->process);
	if (!safepoint && !vm_thread) {
		ret->kind = &kind_jvm_wait;
		ret->awaits_answer = true;
		ret->advice = "see what the JVM itself is doing, with lockwatch dump --full";
		snprintf(ret->name, sizeof(ret->name), "the JVM");
		return;
	}
	ret->state = LOCK_HELD;
	ret->progress = hash_mix(safepoint, heap_look(jvm).collections);
	// It naps between its rounds of the threads.
	if (!vm_thread || !vm_thread->sample.blocked || vm_thread->sample.call.id == CALL_SLEEP)
		claim_laggards(jvm, ret);
	if (ret->claims.count)
		ret->advice = "keep that code from running so long without a safepoint poll, as "
			      "with -XX:+UseCountedLoopSafepoints";
	else if (vm_thread)
		reading_owner(ret, (uint32_t)vm_thread->sample.inner_tid);
	else
		reading_note(ret, "every thread has stopped, as for a collection");
	// Not every wait inside the JVM needs the safepoint to end, so a cycle is only a stall.
	vec_each (claim, &ret->claims) {
		const struct task *holder = process_inner_task(jvm->process, claim->inner_tid);
		ret->any_holder |= holder && holder->wait.family;
	}
	ret->more_holders = !ret->claims.count || ret->any_holder;
	if (armed_barrier(jvm->process) != safepoint) {
		ret->claims.count = 0;
		ret->changing_hands = true;
	}
}
