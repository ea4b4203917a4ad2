// A running process as a target, read through /proc and process_vm_readv.
#pragma once

#include "target/target.h"

struct live_target {
	struct target target;
	// Open on /proc/PID and its task directory. They die with the process, so a reused PID
	// cannot lead us to a stranger.
	int proc_fd, task_fd;
	pid_t reader; // a live thread; the main one may have exited, taking /proc/PID/maps along
	double pid_trusted_until;
	int memory_fd;	     // used only where process_vm_readv is forbidden
	uint64_t headers[2]; // in the first pages of the program and of the vDSO
	bool narrow;	     // it has 32-bit pointers
	uint64_t random_address;
	uint8_t random[16]; // the kernel's AT_RANDOM bytes, which are new after each exec
};

// Opens the process that id, a PID or a TID, belongs to, with its mappings and modules read.
struct error *live_target_open(pid_t id, struct live_target **ret);

// Whether the id is, at this moment, that of one of its threads.
bool live_target_has_thread(const struct live_target *live, pid_t tid);

enum live_status { LIVE_SAME, LIVE_EXECED, LIVE_EXITED };

enum live_status live_target_check(struct live_target *live);
