// A live process between looks. Shared by the files of this folder.
#pragma once

#include "os/fd_index.h"
#include "os/proc.h"
#include "process/state.h"
#include "sampler/sampler.h"
#include "target/live.h"
#include "unwind/unwind.h"

enum { MAX_GLIMPSES = 16 };

struct recent_lock {
	struct wait wait; // as a waiter saw it
	double contended_at;
	bool has_image; // from the instant of this look
	uint8_t image[MAX_LOCK_IMAGE];
};

struct observed {
	struct process_state state;
	struct live_target *live; // the same object as process.target
	struct core_target *core; // so is this, for a core file; otherwise NULL
	struct sampler *sampler;
	struct unwinder *unwinder;
	struct named_stack *stacks;
	unsigned stacks_generation;
	struct sought *sought;
	pid_list tids;
	VEC(struct task *) running; // in this look
	VEC(struct recent_lock) recent;

	bool followed;	     // reached through a wait, so never stopped
	bool descendant;     // taken in by --children
	double needed_until; // how long a followed one stays, though it explains nothing
	bool stops_barred;   // for this look: another tracer has it, or we may not trace
	char *stop_warning;
	size_t stop_timeouts;
	double mapped_at, tracer_checked_at;
	double mapping_cost_s;

	bool still; // in this look; see stillness.h
	uint64_t remainder_ns;
	double fully_read_at;
};

// A process that we leave alone for a while.
struct passed_over {
	pid_t pid;
	double until;
	bool dull;     // only because it explained nothing; a wait for a lock overrides that
	char *warning; // why it could not be opened
};

struct sampler {
	struct sampler_options options;
	VEC(struct observed *) processes;

	struct cpu_clocks *clocks;
	struct lock_history *history;
	struct lock_name *lock_names;
	struct stack_copy scratch;
	long descriptors_left;
	const char *host;
	struct error *last_loss;	 // why the last process to go has gone
	VEC(struct error *) lock_misses; // for each of options.locks; NULL once it has been found
	double first_look, now;		 // now is when this look began

	bool unproven; // the last look saw a cycle that it could not prove

	struct host machine;
	VEC(struct passed_over) passed_over;
	VEC(struct lock *) unswept; // in the last picture: their holders need a search of the host
	double tree_expires, prove_after;
	bool tree_cut, follow_cut, cycle_in_doubt, hung_before_freeze;
};

static inline struct observed *observed_of(const struct task *task)
{
	return (struct observed *)task->process;
}

struct observed *sampler_process(const struct sampler *sampler, pid_t pid); // or NULL

struct observed *observed_create(struct sampler *sampler, struct live_target *live); // takes it
struct error *observed_open(struct sampler *sampler, pid_t id, struct observed **ret);
void observed_close(struct sampler *sampler, struct observed *process);
void sought_destroy(struct sought *sought); // accepts NULL

void observed_list_threads(struct sampler *sampler, struct observed *process);
// Only adds the threads that are new, so that pointers to the others last. Returns how many.
size_t observed_meet_threads(struct observed *process);
// Reads the mappings again, unless this look already has. False if it did not.
bool observed_remap(struct sampler *sampler, struct observed *process);

bool observed_may_stop(const struct sampler *sampler, const struct observed *process);
// Looks for another tracer of tid. With refused, a stop has just failed.
void observed_check_tracer(struct observed *process, pid_t tid, bool refused);
