// The parts that the summaries of findings are made of.
#pragma once

#include "model/snapshot.h"

const char *held_by(const struct lock *lock, const struct holder *holder); // "held by", or the like
const char *noun_of(const struct snapshot *snapshot, const struct actor *actor); // "thread", "pid"

const char *common_noun(const actor_list *actors); // "thread", unless none is one
void put_actor(FILE *out, const struct snapshot *snapshot, const struct actor *actor);
void put_identity(FILE *out, const struct snapshot *snapshot, const struct holder *holder);
void put_evidence(FILE *out, const struct holder *holder); // " (inferred)" or nothing; accepts NULL
void put_holder(FILE *out, const struct snapshot *snapshot, const struct holder *holder); // both
// "2 threads wait for cache_lock".
void put_waiters(FILE *out, const struct snapshot *snapshot, const struct finding *finding,
		 const char *singular, const char *plural_verb);
// Whether text has " in main (a.c:3)" already, as it does if it names a lock by that place.
bool says_place(const char *text, const struct frame *frame);
void put_activity(FILE *out, const struct actor *actor); // "is sleeping in main (a.c:3)"
// "thread 5 is waiting on a, and thread 6 is waiting on b", for a few of the finding's actors.
void put_each_wait(FILE *out, const struct snapshot *snapshot, const struct finding *finding);
// Points at a signal handler on the stack, if there is one, and at what it interrupted.
void put_interruption(FILE *out, const struct stack *stack);
// Ends the sentence. It counts the finding's actors too, unless they were named.
void put_queue(FILE *out, const struct finding *finding, bool named);
