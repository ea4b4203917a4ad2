// The branches that one exploration has met, the ways between them, and the work still to do.
#pragma once

#include "infer/question.h"

// The straight stretch of code that leaves a junction in one direction.
struct way {
	bool taken;
	bool arrives; // it ends in something that the question cares about, or in a return
	bool aborts, exits;
	bool promising; // arrives, or leads to a way that does
	VEC(struct junction *) leads_to;
};

struct junctions {
	struct explorer *explorer;
	struct way first;
	VEC(struct junction *) all;
	VEC(struct pending_way) queue;
	size_t queue_head;
	unsigned last_mark;
};

struct pending_way {
	struct way *way;
	struct machine *machine;
};

void junctions_init(struct junctions *junctions, struct explorer *explorer,
		    const struct machine *start);
void junctions_deinit(struct junctions *junctions);

void junctions_queue(struct junctions *junctions, struct way *way, const struct machine *machine);
// The oldest piece of work, so that what is near is seen before the budget runs out; or NULL.
struct way *junctions_next(struct junctions *junctions, struct machine *ret);

// Queues the ways on from a branch or a backward jump, unless this adds nothing new.
void junctions_arrive(struct junctions *junctions, struct way *from, struct machine *machine,
		      const struct insn *test, const struct insn *insn);

// A switch on a value that we do not know is followed into each of its cases. branch follows
// compare. If the two guard a jump table, queues every case and returns true.
bool queue_switch_cases(struct junctions *junctions, struct way *way, const struct machine *machine,
			const struct insn *compare, const struct insn *branch);

// Queues the way out of each loop that spins on shared memory, and past each assertion that fails
// on it. False if there is none. A loop on the lock's own word stays shut, and sets waits_on_lock.
bool junctions_end_waits(struct junctions *junctions, bool *waits_on_lock);

// What the branches that went one way were decided by, of FROM_SHARED and FROM_LOCK.
unsigned junctions_decided_by(const struct junctions *junctions);

// Whether a branch that went both ways has one that leads nowhere. It may then be the very test
// of whether the thread holds the lock.
bool junctions_have_dead_end(struct junctions *junctions);
