// What is remembered of the objects that threads wait for, as collections move them about.
#pragma once

#include "locks/family.h"
#include "runtimes/hotspot/threads.h"

// How often what an idle thread waits for is read again. A JVM may have thousands of those.
static const double EVENTS_EVERY_S = 0.25;

// A key for the object at that address after that many collections. Waiters that bring the keys
// that they had before it moved come to agree on the oldest. earlier is 0 for a new waiter.
uint64_t object_key(struct jvm *jvm, uint64_t object, uint64_t collections, uint64_t earlier);
// Whether the object that a wait has as its key and partner is still at that address.
bool object_is_in_place(const struct heap_view *view, const struct wait *wait);

// Some task that is in the same wait, after the given one if that is not NULL; or NULL.
const struct task *next_waiter(const struct jvm *jvm, const struct wait *wait,
			       const struct task *after);

// Gives the reading the object's address, and a name: its field, or its class.
// While the heap cannot be read, those that it had last.
void name_object(struct heap_view *view, const struct wait *wait, uint64_t object,
		 struct reading *ret);

// The same from memory, if they were read lately. That will do for an event.
bool recall_name(struct jvm *jvm, const struct wait *wait, struct reading *ret);

// Completes a reading whose claims came from the heap. If that moved meanwhile they are dropped,
// and the last good one stands where it can close no new cycle.
void vouch_for_claims(struct heap_view *view, const struct wait *wait, struct reading *ret);

// frame is an index into thread->frames, or -1.
void claim_thread(struct reading *reading, const struct java_thread *thread, ptrdiff_t frame,
		  enum lock_mode mode);

void jvm_trim_known(struct jvm *jvm, size_t most); // forgets all if there are more
