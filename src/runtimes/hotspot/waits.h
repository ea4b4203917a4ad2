// What a thread of the JVM waits for, and who holds it.
#pragma once

#include "locks/family.h"
#include "runtimes/hotspot/threads.h"

// As wait.layout has it, with what wait.partner then is.
enum java_wait {
	WAIT_TO_ENTER,	 // an ObjectMonitor
	WAIT_ON_OBJECT,	 // likewise
	WAIT_PARKED,	 // the object that blocks it, where that was last seen; or 0
	WAIT_FOR_CLASS,	 // an InstanceKlass
	WAIT_AT_BARRIER, // that stops threads at a safepoint
	WAIT_IN_JVM,
	WAIT_FOR_WORK,	  // as a thread of the JVM's own
	WAIT_FOR_HELPERS, // likewise, on a semaphore
};

// Each explain_ function is given the libc wait, or its own earlier answer.

bool explain_monitor_entry(struct jvm *jvm, const struct java_thread *thread, struct wait *wait);
void explain_object_wait(struct jvm *jvm, const struct java_thread *thread, struct wait *wait);
void read_monitor(struct jvm *jvm, const struct wait *wait, const uint8_t *image,
		  struct reading *ret);

void explain_park(struct jvm *jvm, const struct java_thread *thread, struct wait *wait);
void follow_parked_object(struct jvm *jvm, const struct java_thread *thread, struct wait *wait);
void read_synchronizer(struct jvm *jvm, const struct wait *wait, const uint8_t *image,
		       struct reading *ret);

bool explain_class_wait(struct jvm *jvm, const struct task *task, const struct java_thread *thread,
			struct wait *wait);
void read_class_initialiser(struct jvm *jvm, const struct wait *wait, struct reading *ret);
void read_safepoint(struct jvm *jvm, struct reading *ret);
