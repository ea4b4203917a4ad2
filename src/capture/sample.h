// One thread at one moment. A sample never changes: reading the thread again makes another.
#pragma once

#include "model/snapshot.h"
#include "unwind/stack_copy.h"
#include "unwind/trace.h"

enum {
	MAX_LOCK_IMAGE = 64, // bytes of a lock that are read in one go
	MAX_LOCK_COPIES = 16,
	FIRST_STACK_COPY = 32 << 10,
	MAX_STACK_COPY = 8 << 20,
};

// Numbers every reading of a thread or a lock, in order. A clock could give two the same time.
uint64_t moment_next(void);

// The scheduler's counters. They stand still exactly while a blocked thread stays blocked.
struct counters {
	uint64_t run_ns;
	uint64_t slices;    // 0 if only run_ns was read
	uint64_t queued_ns; // ready, and waiting for a CPU
	bool lacks_times;   // the kernel keeps no schedstat, so run_ns only tells of a change
};

static inline bool counters_stood_still(struct counters before, struct counters after)
{
	return before.run_ns == after.run_ns && (!before.slices || before.slices == after.slices);
}

struct lock_copy {
	uint64_t address;
	uint64_t moment; // 0 unless it has been read
	size_t size;
	uint8_t image[MAX_LOCK_IMAGE];
};

typedef VEC(struct lock_copy) lock_copies;

void lock_copies_plan(lock_copies *locks, uint64_t address, size_t size); // unless it is there
void lock_copies_read(lock_copies *locks, struct target *target);
// NULL unless it has been read.
const struct lock_copy *lock_copies_find(const lock_copies *locks, uint64_t address, size_t size);

enum missing_stack {
	STACK_NOT_MISSING,
	MISSING_UNTIL_STOPPED,
	MISSING_NO_STOPS,
	MISSING_FOLLOWED,
	MISSING_TRACED,
	MISSING_SPARED,
	MISSING_BULK_DATA,
	MISSING_IN_KERNEL,
	MISSING_SANITIZED,
	MISSING_SIGNALS,
	MISSING_NO_CALL,
	MISSING_KERNEL_WORKER,
	MISSING_NO_EVENT,
	MISSING_NO_TURN,
	MISSING_REFUSED,
	MISSING_LATE,
	MISSING_EXITED,
	MISSING_FROM_CORE,
};

struct sample {
	uint64_t moment, until; // the thread was like this from the one to the other
	double time;		// when its pass began, on clock_now()'s scale
	double read_at; // no earlier than its reading, which a slow pass puts well after that
	pid_t tid;
	pid_t inner_tid; // as its own PID namespace, and so its locks, know it
	char name[64];
	enum thread_state state;
	int rt_priority;
	int stop_signal;     // of a stopped thread, as only our own stop tells; or 0
	size_t thread_count; // of its process, which may not all have been sampled yet

	struct counters counters;
	uint64_t sleeps;     // how often it had slept before our stop; 0 if not known
	double armed_at;     // of an earlier sample: its stack is from after this
	double parked_since; // NAN when unknown, and INFINITY for "just now"
	bool blocked;	     // so all else holds for as long as the counters stand still
	bool starved;	     // ready to run, and has had no CPU since the last pass
	bool torn;	     // it was blocked, but woke while its stack was copied

	bool continues;	 // the same stay in the kernel, or the same stack, as the sample before
	bool stopped;	 // we woke it to stop it, and the counters are from before that
	bool restarting; // it ran, but only to go back into an interrupted call
	bool held;	 // it cannot run until this pass ends
	bool by_event;	 // from a perf event, so it ran on while its locks were read
	bool earlier;	 // and has had no CPU in this pass: its stack is from one before
	bool at_instant; // caught at the instant of a profile's pass
	bool too_late;	 // its call began after that instant

	struct syscall_state call;
	struct registers registers;
	// With neither of these, the stack is that of the sample that this continues, or is in a
	// core.
	struct stack_copy copy;
	size_t stack_bytes;   // the most that was to be copied
	struct trace *frames; // from a source that holds the thread
	enum missing_stack missing;
	lock_copies locks; // read during its stop
};

// A new sample that begins with what last says of the thread, and owns nothing.
struct sample sample_following(const struct sample *last, double time);
void sample_deinit(struct sample *sample);
// Fills in what a ptrace stop or a core gives.
void sample_set_stopped(struct sample *sample, const struct stopped_state *state);
void sample_copy_stack(struct sample *sample, struct target *target, size_t bytes);
bool call_was_interrupted(const struct stopped_state *state); // and the kernel will restart it

// A stop or a core dump leaves its mark in place of the result of every sleeping call.
bool call_was_asleep(const struct stopped_state *state);

// Where a source delivers. take owns the sample's memory from then on, and returns the copy that it
// keeps until the thread's next sample; NULL for a thread that is gone.
struct sample_sink {
	const struct sample *(*take)(void *context, struct sample *sample);
	void *context;
};

// A futex wait, with restart_syscall seen through.
struct futex_call {
	bool waiting;
	int op; // FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_LOCK_PI..., without flags
	bool is_private, timed;
	uint64_t address;
	uint32_t expected;
};

struct futex_call futex_call_of(const struct syscall_state *call);
