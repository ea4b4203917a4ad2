// What the sources keep for a live process and its threads, and the /proc files that they all read.
#pragma once

#include "capture/perf_ring.h"
#include "os/proc.h"
#include "target/live.h"
#include "unwind/unwind.h"

// Shared by every process. A pass samples each thread of each once, and then some of them again.
struct capture {
	double first_pass, now; // when this pass began
	struct cpu_clocks *clocks;
	long descriptors_left;
	struct perf_access perf;
	size_t rings;
	double patience_s; // for a perf event to fire
	bool stop_all;	   // the user has asked for that, so a doubt spares nobody
};

// Descriptors that rings may take beyond descriptors_left, which sleepers use up.
enum { SPARE_FOR_RINGS = 128 };

static const double SPARE_S = 10; // after a call that a stop would harm, another is likely

struct transfers {
	long bytes, calls;
};

struct cpu_use {
	long user_ticks, system_ticks;
	uint64_t sleeps;
	double read_at;
};

struct live_thread {
	struct live_process *process;
	pid_t tid, inner_tid;
	const struct sample *last; // NULL before its first
	size_t stack_bytes;	   // to copy
	int counters_fd, call_fd;  // -1 when descriptors are short, or it is seldom read
	double stat_read_at, seen_at;
	double moved_at;	// the last pass that found it had run
	double caught_at;	// the last pass that sampled it at its instant
	double woke_at;		// the last in which it left a sleep, on no futex, just after that
	struct perf_ring *ring; // once it has been seen running
	double armed_at;

	// What keeps it from stops.
	bool kernel_worker; // of io_uring or vhost: a stop would cancel its request
	bool sensitive;	    // seen in a call that any signal breaks
	double spared_until;
	enum missing_stack spared_for;
	struct transfers transfers[2]; // read and written, when last checked
	struct cpu_use cpu_use;	       // where its recent use is counted from
};

typedef VEC(struct live_thread *) thread_list;

struct live_process {
	struct capture *capture;
	struct live_target *live;
	struct sample_sink sink;
	struct code *code;
	struct unwinder *unwinder;
	thread_list threads; // by tid
	pid_list tids;

	enum missing_stack running;  // why a running thread has no stack at first
	enum missing_stack no_stops; // why none may be stopped
	bool hides_calls;	     // the kernel has no syscall file
	bool wants_perf, short_of_rings;
	uint64_t wake_sites[MAX_WAKE_SITES]; // where its busy threads' futex calls return
	double wake_site_seen_at[MAX_WAKE_SITES];
	int perf_refusal; // an errno value, or 0
	double rings_reclaimed_at, sensitive_counted_at;
	size_t sensitive_threads;
	char *stop_warning;
	bool traced; // by someone else
	size_t stop_timeouts;

	uint64_t remainder_ns; // see process_clock.h
	double fully_read_at;
};

static inline bool process_may_be_stopped(const struct live_process *process)
{
	return !process->no_stops;
}

// Adds the threads that are new, so that pointers to the others last. Returns how many.
size_t threads_add_new(struct live_process *process);
// Also delivers the exit of those that are gone, and forgets them.
void threads_list(struct live_process *process);
void threads_deinit(struct live_process *process);
struct live_thread *threads_find(const struct live_process *process, pid_t tid); // or NULL

// The start of a sample, with no more than its names.
struct sample thread_begin_sample(const struct live_thread *thread);
void thread_deliver(struct live_thread *thread, struct sample *sample);
void thread_close_ring(struct live_thread *thread);
// Keeps it from stops.
void thread_spare(struct live_thread *thread, enum missing_stack why, double seconds);
// Keeps its syscall file open from now on, if descriptors allow.
void thread_note_movement(struct live_thread *thread);

// These keep no state, so any thread of ours may call them. The descriptor may be -1.
int counters_open(const struct live_target *live, pid_t tid);
bool counters_read(int fd, struct counters *ret); // false too if the kernel keeps none
bool call_read(struct live_target *live, int fd, pid_t tid, struct syscall_state *call,
	       struct registers *registers); // false if it is running

bool thread_read_counters(struct live_thread *thread, struct counters *ret); // false if it is gone
// How often it has left the CPU of its own accord, or 0 if that is not known.
uint64_t thread_count_sleeps(const struct live_thread *thread);
