// java.util.concurrent. The frames of a parked thread say what kind of thing it waits for, and its
// Thread.parkBlocker says which.
#include <sys/param.h>

#include "base/intern.h"
#include "runtimes/hotspot/calls.h"
#include "runtimes/hotspot/known.h"
#include "runtimes/hotspot/waits.h"

#define LOCKS "java.util.concurrent.locks."
#define QUEUED LOCKS "AbstractQueued*Synchronizer"

static const char OWNER[] = "exclusiveOwnerThread";
static const char REENTRANT_LOCK[] = LOCKS "ReentrantLock$Sync";
static const char READ_WRITE_LOCK[] = LOCKS "ReentrantReadWriteLock$Sync";

enum { LONGEST_QUEUE = 256, MOST_PROBES = 16 };

// signal moves a thread to the lock's queue without waking it, and its blocker stays the condition.
static uint64_t lock_queued_for(struct heap_view *view, uint64_t thread, uint64_t condition)
{
	uint64_t lock = object_reference(view, condition, "this$0");
	uint64_t node = object_reference(view, lock, "tail");
	for (int left = LONGEST_QUEUE; node && left--; node = object_reference(view, node, "prev"))
		if ((object_reference(view, node, "waiter")
			     ?: object_reference(view, node, "thread")) == thread)
			return lock;
	return 0;
}

static uint64_t find_blocker(struct heap_view *view, const struct java_thread *thread,
			     bool *was_signalled)
{
	uint64_t self = thread_mounted_object(view, thread);
	uint64_t blocker = object_reference(view, self, "parkBlocker");
	uint64_t lock =
		class_extends(view->jvm, object_class(view, blocker), QUEUED "$ConditionObject")
			? lock_queued_for(view, self, blocker)
			: 0;
	*was_signalled = lock;
	return lock ?: blocker;
}

// A synchronizer of the program's own is a lock if it records an owner.
static const struct lock_kind *queued_kind(struct heap_view *view, const struct java_thread *thread,
					   uint64_t blocker)
{
	const struct java_class *class = object_class(view, blocker);
	if (class_extends(view->jvm, class, READ_WRITE_LOCK) ||
	    thread_has_called(thread, LOCKS "ReentrantReadWriteLock$*"))
		return &kind_java_rwlock;
	if (class_extends(view->jvm, class, REENTRANT_LOCK) ||
	    thread_has_called(thread, LOCKS "ReentrantLock* " QUEUED "$ConditionObject.*") ||
	    object_reference(view, blocker, OWNER))
		return &kind_java_lock;
	return thread_awaited_kind(thread, &kind_java_synchronizer);
}

static const struct lock_kind *parked_kind(struct heap_view *view, const struct java_thread *thread,
					   uint64_t blocker, bool was_signalled)
{
	if (was_signalled || thread_has_called(thread, QUEUED ".acquire* " QUEUED ".doAcquire*"))
		return queued_kind(view, thread, blocker);
	if (thread_has_called(thread, LOCKS "StampedLock.acquire*"))
		return &kind_java_rwlock;
	return thread_awaited_kind(thread, thread_has_called(thread, QUEUED "$ConditionObject.*")
						   ? &kind_condvar
						   : &kind_java_park);
}

void explain_park(struct jvm *jvm, const struct java_thread *thread, struct wait *wait)
{
	struct heap_view view = heap_look(jvm);
	bool was_signalled, had_object = wait->layout == WAIT_PARKED && wait->partner;
	uint64_t blocker = find_blocker(&view, thread, &was_signalled);
	bool is_sure = heap_held_still(&view);
	if (!is_sure && wait->layout == WAIT_PARKED)
		return;
	const struct lock_kind *before = wait->kind;
	wait->kind = parked_kind(&view, thread, is_sure ? blocker : 0, is_sure && was_signalled);
	wait->layout = WAIT_PARKED;
	wait->timed |= thread_has_called(thread, LOCKS "LockSupport.parkNanos " LOCKS
						       "LockSupport.parkUntil");
	wait->mode = wait->kind == &kind_java_rwlock &&
				     thread_has_called(thread, QUEUED ".*Shared* *.acquireRead")
			     ? MODE_SHARED
			     : MODE_EXCLUSIVE;
	wait->partner = is_sure ? blocker : 0;
	wait->size = (uint32_t)reference_size(jvm);
	if (!wait->partner) {
		// Results that cannot be told apart must not be taken for several.
		wait->key = wait->kind->gives_result ? (uint64_t)jvm->process->target->pid
						     : (uint64_t)thread->address;
		return;
	}
	wait->key = object_key(jvm, blocker, view.collections,
			       had_object && before == wait->kind ? wait->key : 0);
	// A copy of the owner can then be taken with a thread's stack.
	int64_t owner = class_field(jvm, object_class(&view, blocker), OWNER);
	if (jvm->collector == MOVES_IN_PAUSES)
		wait->address = blocker + (uint64_t)MAX(owner, 0);
}

void follow_parked_object(struct jvm *jvm, const struct java_thread *thread, struct wait *wait)
{
	struct heap_view view = heap_look(jvm);
	if (!object_is_in_place(&view, wait))
		explain_park(jvm, thread, wait);
}

// Unless they agree, the view is spoilt.
static uint64_t ask_waiters(struct heap_view *view, const struct wait *wait)
{
	struct jvm *jvm = view->jvm;
	uint64_t object = 0;
	for (const struct task *task = NULL; (task = next_waiter(jvm, wait, task));) {
		const struct java_thread *thread = jvm_known_thread(jvm, task->sample.inner_tid);
		bool was_signalled;
		uint64_t blocker = thread ? find_blocker(view, thread, &was_signalled) : 0;
		view->is_spoilt |= object && blocker && blocker != object;
		object = object ?: blocker;
		if (object && wait->kind->role != ROLE_LOCK)
			break;
	}
	return object;
}

static void claim_owner(struct heap_view *view, uint64_t lock, uint64_t owner, struct reading *ret)
{
	const struct java_thread *thread = thread_of_object(view, owner);
	if (thread) {
		claim_thread(ret, thread, -1, MODE_EXCLUSIVE);
		return;
	}
	ret->state = LOCK_HELD;
	bool has_ended = thread_object_status(view, owner) == STATUS_TERMINATED;
	const char *name = string_text(view, object_reference(view, owner, "name"));
	// In this order: it may have unlocked just before it ended.
	if (object_reference(view, lock, OWNER) != owner) {
		ret->changing_hands = true;
	} else if (has_ended && ret->owner_must_release) {
		AUTO_FREE char *reason =
			format_string("\"%.100s\" ended without unlocking it", name ?: "");
		vec_push(&ret->claims, (struct claim){.gone = true, .reason = intern(reason)});
	} else {
		ret->more_holders = true;
		reading_note(ret, "its owner, \"%.100s\", has ended or is a parked virtual thread",
			     name ?: "");
	}
}

// What a ThreadLocal holds for a thread, or 0.
static uint64_t local_value(struct heap_view *view, uint64_t thread, uint64_t local)
{
	uint64_t table =
		object_reference(view, object_reference(view, thread, "threadLocals"), "table");
	uint64_t size = array_length(view, table);
	uint64_t hash = size ? object_number(view, local, "threadLocalHashCode", 4) : 0;
	for (uint64_t probe = 0; probe < MIN(size, MOST_PROBES); probe++) {
		uint64_t entry = array_element(view, table, (hash + probe) & (size - 1));
		if (!entry || object_reference(view, entry, "referent") == local)
			return object_reference(view, entry, "value");
	}
	return 0;
}

// The first reader counts its holds in the lock, and each other in a thread-local.
static void claim_readers(struct heap_view *view, const struct wait *wait, uint64_t lock,
			  struct reading *ret)
{
	struct jvm *jvm = view->jvm;
	size_t size = class_extends(jvm, object_class(view, lock), "*LongSynchronizer") ? WORD : 4;
	int64_t holds = (int64_t)(object_number(view, lock, "state", size) >> 4 * size);
	ret->changing_hands = !holds;
	if (!holds)
		return;
	ret->state = LOCK_HELD;
	const struct java_thread *first =
		thread_of_object(view, object_reference(view, lock, "firstReader"));
	if (first) {
		claim_thread(ret, first, -1, MODE_SHARED);
		holds -= (int64_t)object_number(view, lock, "firstReaderHoldCount", 4);
	}
	// A profile sees many brief waits, which are not worth a look at every thread.
	const struct task *waiter = next_waiter(jvm, wait, NULL);
	bool is_brief =
		!waiter || (waiter->sample.at_instant && waiter->age.since == waiter->sample.time);
	uint64_t local = object_reference(view, lock, "readHolds");
	each_java_thread(thread, jvm)
	{
		if (holds <= 0 || is_brief)
			break;
		uint64_t count = object_number(
			view, local_value(view, thread_mounted_object(view, thread), local),
			"count", 4);
		if (count && thread != first && thread_is_current(jvm, thread)) {
			claim_thread(ret, thread, -1, MODE_SHARED);
			holds -= (int64_t)count;
		}
	}
	ret->more_holders = holds > 0;
}

void read_synchronizer(struct jvm *jvm, const struct wait *wait, const uint8_t *image,
		       struct reading *ret)
{
	struct heap_view view = heap_look(jvm);
	bool is_in_place = object_is_in_place(&view, wait);
	uint64_t object = is_in_place ? wait->partner : ask_waiters(&view, wait);
	if (object || wait->kind != &kind_java_park)
		name_object(&view, wait, object, ret);
	else
		snprintf(ret->name, sizeof(ret->name), "LockSupport.park");
	if (wait->kind->role != ROLE_LOCK)
		return;
	struct java_class *class = object_class(&view, object);
	int64_t field = class_field(jvm, class, OWNER);
	bool has_readers = class_extends(jvm, class, READ_WRITE_LOCK);
	bool has_copy = image && is_in_place && wait->address == object + (uint64_t)field;
	uint64_t owner = !has_copy	    ? heap_reference_at(&view, object, field)
			 : jvm->narrow_oops ? heap_decode(&view, image_u32(image, 0))
					    : image_u64(image, 0);
	ret->owner_must_release = has_readers || class_extends(jvm, class, REENTRANT_LOCK);
	if (owner) {
		claim_owner(&view, object, owner, ret);
	} else if (has_readers) {
		claim_readers(&view, wait, object, ret);
	} else if (class && field == ABSENT) {
		ret->state = LOCK_HELD;
		ret->more_holders = true;
		reading_note(ret, "it records no owner");
	} else {
		ret->changing_hands = true;
	}
	vouch_for_claims(&view, wait, ret);
}
