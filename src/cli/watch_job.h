// The processes that watch answers for, and that --kill ends: the command with all that descends
// from it, or those named by -p.
#pragma once

#include "cli/launch.h"
#include "cli/options.h"
#include "os/proc.h"

struct named_process {
	pid_t pid;
	int directory; // in /proc; unlike the pid, it never comes to mean another process
};

struct job {
	pid_t command; // or 0
	bool adopts;   // the command's orphans become our children
	pid_list adopted;
	pid_list strangers; // our other children: inherited, the witness, or keepers of hooks
	VEC(struct named_process) named;
};

// Call it before the command, if there is one, is released.
void job_init(struct job *job, const struct options *options, const struct launch *launch);
void job_deinit(struct job *job);

bool job_command_has_ended(const struct job *job); // leaves its status to be collected
void job_reap(struct job *job);			   // every child but the command
void job_attach_orphans(struct job *job, struct sampler *sampler);

// Sends SIGKILL. An error names a process that outlived it.
struct error *job_kill(struct job *job);
