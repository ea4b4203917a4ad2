// What the resolver keeps from one pass to the next, and what it asks for.
#pragma once

#include "process/state.h"

struct resolver_options {
	// How long a wait must be seen to make no progress before it is a finding that one pass
	// cannot prove, such as a stall.
	double settle_s;
	bool all_locks;	   // search memory for held locks
	bool rescan;	   // and do so again every few seconds
	bool brief;	   // snapshots follow each other closely, so only long waits lead to other
			   // processes
	bool recent_locks; // go on reading a few that were lately contended, to see them held
	const char *const *locks; // names or addresses to follow; must outlive the resolver
	size_t lock_count;
};

struct recent_lock {
	struct wait wait; // as a waiter saw it
	double contended_at;
};

struct resolver_process {
	struct process_state state;
	struct resolver *resolver;
	bool followed; // reached through a wait, and not named by the user
	bool may_stop; // in this pass
	VEC(struct recent_lock) recent;
	lock_copies at_instant; // those, as a source read them at this pass's instant
	struct requested *requested;
	double frozen_at, thawed_at; // the last passes that found its cgroup so

	// For the snapshot being built:
	size_t first_actor;
	VEC(const struct task *) with_lock_copies;
	struct survey {
		bool done, has_every_thread;
		const struct task *free_thread; // one that can act
		const struct task *stand_in;	// one that is stuck only if they all are
		unsigned listings;		// locks that have every thread as a holder
	} survey;
};

enum need_kind {
	NEED_AGAIN,	   // the thread again, as it woke while it was read
	NEED_DEEPER,	   // the thread again, with more of its stack
	NEED_STOP,	   // its registers, and the lock's bytes during that stop
	NEED_LATER_SAMPLE, // for a proof, in *later
	// These two come with a finished snapshot:
	NEED_POLL,    // the lock's bytes without a pause, and then another pass
	NEED_HOLDERS, // the processes outside the snapshot that hold the lock
};

struct need {
	enum need_kind kind;
	struct resolver_process *process;
	pid_t tid;
	uint64_t address; // of a lock, or 0
	size_t size;
	union {
		struct sample *later;
		struct poll *poll;
		struct {
			const struct lock *lock;
			bool explains; // a wait for a lock leads there, not just a possible cycle
			bool awaited;  // or a wait for a child or an answer, which may be hung in
				       // any way
		};
	};
};

typedef VEC(struct need) need_list;

struct resolver {
	struct resolver_options options;
	VEC(struct resolver_process *) processes; // those that the user named come first
	double first_pass, now;			  // when this pass began
	double round_began;    // in which the locks are read: no earlier than now
	double run_began;      // the first of the passes that go to make one snapshot
	bool single_moment;    // as in a core: nothing can be watched
	bool at_rest;	       // and every thread that could touch private memory is asleep
	bool nobody_woken;     // and every thread is in a futex wait that nobody has ended
	bool last_round;       // ask for nothing more but later samples
	bool may_carry;	       // the last snapshot over, in a pass for a profile
	double held_at;	       // when this pass began to hold threads, or 0
	bool hang_before_hold; // was found in this pass, before its threads were held

	need_list needs;
	// Of the last snapshot:
	bool unproven;		    // it has what may be a hang, with a member that moved
	double too_young;	    // or one that will count if it lasts until then; or 0
	pid_list witnesses;	    // the threads that its proofs rest on
	pid_list sharers;	    // outside it, that may have taken one of its semaphores
	VEC(struct lock *) unswept; // their holders need a search of the host

	struct inference_cost {
		long steps;
		int stops;
	} inference; // in this pass
	bool has_new_samples;
	struct builder *builder;
	struct snapshot *carried;
	size_t carried_warnings;
	double built_at; // the last round that built a snapshot
	struct lock_history *history;
	VEC(struct poll *) polls;
	struct lock_name *lock_names;
	VEC(struct error *) lock_misses; // for each of options.locks; NULL once it has been found
};

static inline struct resolver_process *resolver_process_of(const struct task *task)
{
	return (struct resolver_process *)task->process;
}

// Notes a wait that will count if it lasts that much longer.
static inline void resolver_wait_for_age(struct resolver *resolver, double left_s)
{
	resolver->too_young = fmax(resolver->too_young, resolver->round_began + left_s);
}

static inline struct resolver_process *resolver_find(const struct resolver *resolver, pid_t pid)
{
	vec_each (process, &resolver->processes)
		if ((*process)->state.target->pid == pid)
			return *process;
	return NULL;
}
