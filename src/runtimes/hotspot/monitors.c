// synchronized and Object.wait. A monitor that has a waiter lies outside the heap, and stays there.
#include <string.h>

#include "runtimes/hotspot/calls.h"
#include "runtimes/hotspot/known.h"
#include "runtimes/hotspot/waits.h"

// Besides these, an owner is a thread's id from JDK 24. Before, it is a JavaThread, or the lock
// record on the stack of a thread that locked the object before it had a monitor.
enum { NO_OWNER, ANONYMOUS_OWNER, BEING_DEFLATED };

static uint64_t monitor_object(struct heap_view *view, uint64_t monitor)
{
	return heap_handle(view, monitor + (uint64_t)view->jvm->at.monitor_object);
}

static uint64_t owner_field(const struct jvm *jvm, uint64_t monitor)
{
	return monitor + (uint64_t)jvm->at.monitor_owner;
}

static bool is_owner(const struct jvm *jvm, const struct java_thread *thread, uint64_t owner)
{
	if (jvm->at.thread_owner_id != ABSENT)
		return jvm_word(jvm, thread->address, jvm->at.thread_owner_id) == owner;
	return thread->address == owner || extent_has(thread->stack, owner);
}

static bool wait_to_enter(struct jvm *jvm, const struct java_thread *thread, uint64_t monitor,
			  struct wait *wait)
{
	// One that has just got it may be kept at a safepoint before it says so.
	uint64_t owner;
	if (!monitor ||
	    !target_read_pointer(jvm->process->target, owner_field(jvm, monitor), &owner) ||
	    (owner && is_owner(jvm, thread, owner)))
		return false;
	wait_on(wait, &kind_monitor, owner_field(jvm, monitor), WORD);
	wait->layout = WAIT_TO_ENTER;
	wait->partner = monitor;
	wait->timed = false;
	return true;
}

bool explain_monitor_entry(struct jvm *jvm, const struct java_thread *thread, struct wait *wait)
{
	return wait_to_enter(jvm, thread, jvm_word(jvm, thread->address, jvm->at.thread_entering),
			     wait);
}

// notify moves a thread to the monitor's queue without waking it. Only its status tells.
void explain_object_wait(struct jvm *jvm, const struct java_thread *thread, struct wait *wait)
{
	struct heap_view view = heap_look(jvm);
	uint64_t monitor = jvm_word(jvm, thread->address, jvm->at.thread_waiting);
	uint64_t status = thread_object_status(&view, thread_object(&view, thread));
	if (status == STATUS_BLOCKED && heap_held_still(&view) &&
	    wait_to_enter(jvm, thread, monitor, wait))
		return;
	wait->kind = monitor && thread_has_called(thread, "java.lang.Thread.join")
			     ? &kind_join
			     : thread_awaited_kind(thread, &kind_condvar);
	wait->address = monitor ? owner_field(jvm, monitor) : wait->address;
	wait->size = WORD;
	wait->layout = WAIT_ON_OBJECT;
	wait->partner = monitor;
	wait->timed |= status & STATUS_TIMED;
	wait->detail = wait->kind == &kind_condvar ? "Object.wait" : NULL;
}

// A pointer on a stack may have another of ZGC's colours.
static bool is_same_object(const struct jvm *jvm, uint64_t pointer, uint64_t object)
{
	return pointer && !((pointer ^ object) & jvm->address_mask);
}

static bool has_on_lock_stack(const struct jvm *jvm, const struct java_thread *thread,
			      uint64_t object)
{
	enum { LARGEST_LOCK_STACK = 128 };
	const struct jvm_layout *at = &jvm->at;
	struct excerpt stack;
	excerpt_take(&stack, jvm, thread->address + (uint64_t)at->thread_lock_stack,
		     LARGEST_LOCK_STACK);
	// Its top is counted from the start of the thread.
	int64_t top = (int64_t)excerpt_read(&stack, at->lock_stack_top, 4) - at->thread_lock_stack;
	for (int64_t slot = at->lock_stack_base; slot < top && slot < LARGEST_LOCK_STACK;
	     slot += WORD)
		if (is_same_object(jvm, excerpt_read(&stack, slot, WORD), object))
			return true;
	return false;
}

// The outermost frame that has locked it. The collector keeps a sleeper's slots up to date.
static ptrdiff_t locking_frame(struct jvm *jvm, const struct java_thread *thread, uint64_t object)
{
	enum { MOST_TRIED = 64 };
	for (size_t i = thread->locked.count, tried = 0; object && i-- && tried++ < MOST_TRIED;) {
		const struct locked_object *locked = &thread->locked.at[i];
		uint64_t value = locked->value;
		for (int live = 0; live < 2; live++) {
			if (live)
				value = jvm_read(jvm, locked->slot.address, 0,
						 locked->slot.is_narrow ? 4 : WORD);
			if (locked->slot.is_narrow)
				value = jvm->oop_base + (value << jvm->oop_shift);
			if (is_same_object(jvm, value, object))
				return (ptrdiff_t)locked->frame;
		}
	}
	return -1;
}

static void claim_owner(struct heap_view *view, const struct wait *wait, uint64_t owner,
			uint64_t object, struct reading *ret)
{
	struct jvm *jvm = view->jvm;
	bool is_anonymous = owner == ANONYMOUS_OWNER;
	uint64_t record =
		is_anonymous ? jvm_word(jvm, wait->partner, jvm->at.monitor_stack_locker) : 0;
	bool by_object = is_anonymous && !record && jvm->at.thread_lock_stack != ABSENT;
	const struct java_thread *found = NULL;
	each_java_thread(thread, jvm)
	{
		if ((by_object ? object && has_on_lock_stack(jvm, thread, object)
		     : record  ? extent_has(thread->stack, record)
			       : is_owner(jvm, thread, owner)) &&
		    thread_is_current(jvm, thread)) {
			found = thread;
			break;
		}
	}
	ret->state = LOCK_HELD;
	if (found)
		claim_thread(ret, found, locking_frame(jvm, found, object), MODE_EXCLUSIVE);
	else if (jvm_word(jvm, wait->address, 0) != owner)
		ret->changing_hands = true;
	else
		reading_note(ret, "its owner is a virtual thread that is parked, or a new thread");
	ret->more_holders = !found && !ret->changing_hands;
	if (by_object)
		vouch_for_claims(view, wait, ret);
}

static void claim_joined(struct heap_view *view, const struct wait *wait, uint64_t object,
			 struct reading *ret)
{
	const struct java_thread *joined = thread_of_object(view, object);
	ret->address = object;
	if (joined)
		claim_thread(ret, joined, -1, MODE_EXCLUSIVE);
	vouch_for_claims(view, wait, ret);
	if (!ret->claims.count)
		snprintf(ret->name, sizeof(ret->name), "the end of a thread");
}

void read_monitor(struct jvm *jvm, const struct wait *wait, const uint8_t *image,
		  struct reading *ret)
{
	struct heap_view view = heap_look(jvm);
	uint64_t object = wait->partner ? monitor_object(&view, wait->partner) : 0;
	if (wait->kind == &kind_join) {
		claim_joined(&view, wait, object, ret);
		return;
	}
	name_object(&view, wait, object, ret);
	if (wait->layout != WAIT_TO_ENTER || !image)
		return;
	// Never "free": a waiter that has been chosen to follow is woken only afterwards.
	uint64_t owner = image_u64(image, 0);
	if (owner == NO_OWNER || owner == BEING_DEFLATED || owner == UINT64_MAX)
		ret->changing_hands = true;
	else
		claim_owner(&view, wait, owner, object, ret);
}
