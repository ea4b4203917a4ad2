// One thread's registers and stack on request, through a perf event. The thread is never stopped.
//
// A task clock that ran freely would sample at moments of its own, long before or after the locks
// are read. So each event is armed for a single sample with the shortest period: it fires within
// microseconds if the thread is on a CPU, and otherwise as it next gets one. Between samples
// nothing is armed, and the ring never holds more than one.
#pragma once

#include <linux/perf_event.h>

#include "capture/sample.h"

enum { PERF_STACK_BYTES = 60 << 10 }; // the kernel copies less than 64 KiB

struct perf_access {
	bool probed;
	int refusal;	// an errno value, or 0
	bool in_kernel; // we may also sample a thread while it is in the kernel
	int anchor_fd;	// without it, the first event after a pause costs an RCU grace period
};

// A disabled event, which writes to that ring unless it is -1. Returns -1 with errno.
int perf_open(struct perf_event_attr attributes, pid_t tid, int ring_fd);

bool perf_access_probe(struct perf_access *access); // once; whether events are allowed
void perf_access_deinit(struct perf_access *access);

struct perf_ring *perf_ring_open(const struct perf_access *access, const struct arch *arch,
				 pid_t tid);  // NULL with errno
void perf_ring_close(struct perf_ring *ring); // accepts NULL
enum { MAX_WAKE_SITES = 3, PERF_RING_DESCRIPTORS = 2 + MAX_WAKE_SITES };

// Where we may not sample the kernel, a waiter that has been woken would first be seen with its
// lock, and a third of all waiting be lost. So a breakpoint is armed too at each of sites, the
// places where futex calls return, or 0. True too if the ring is armed already.
bool perf_ring_arm(struct perf_ring *ring, const uint64_t sites[MAX_WAKE_SITES]);
bool perf_ring_is_armed(const struct perf_ring *ring);
bool perf_ring_has_fired(const struct perf_ring *ring);
int perf_ring_fd(const struct perf_ring *ring); // readable once it has
// For a thread that stays in the kernel, where we may not sample: makes the event try less often.
void perf_ring_slow_down(struct perf_ring *ring);

// Disarms it. If it has fired, gives the sample its registers and stack, and returns true.
bool perf_ring_take(struct perf_ring *ring, struct sample *sample);
