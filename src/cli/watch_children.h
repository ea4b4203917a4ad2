// The processes that watch answers for, and that --kill ends: the command with all that descends
// from it, or those named by -p.
#pragma once

#include "cli/options.h"
#include "os/proc.h"

struct named_process {
	pid_t pid;
	int directory; // in /proc; unlike the pid, it never comes to mean another process
};

struct brood {
	pid_t command; // or 0
	bool adopts;   // the command's orphans become our children
	pid_list adopted;
	pid_list strangers; // our other children: inherited across exec, or keepers of hooks
	VEC(struct named_process) named;
};

// Call it before the command, if there is one, is released.
void brood_init(struct brood *brood, const struct options *options, pid_t command);
void brood_deinit(struct brood *brood);

bool brood_command_has_ended(const struct brood *brood); // leaves its status to be collected
void brood_reap(struct brood *brood);			 // every child but the command
void brood_attach_orphans(struct brood *brood, struct sampler *sampler);

// Sends SIGKILL. An error names a process that outlived it.
struct error *brood_kill(struct brood *brood);
