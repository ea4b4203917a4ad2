// Starts the command after "--" as our child, which Yama lets us trace, and sees it to its end.
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/error.h"
#include "cli/witness.h"

struct launch {
	const char *name;
	pid_t pid;	// 0 when there is no command
	int gate;	// the child waits on it before exec, and reports a failure through it
	int failure;	// 127 or 126 once the command has proved impossible to run
	int own_signal; // one that is meant for us, and is not passed on; or 0
	struct witness witness;
};

// Notes what a command must inherit. Call it before changing any signal or limit.
void launch_note_inheritance(void);

// Forks, so that the pid is known. Nothing runs until launch_release().
struct error *launch_prepare(char *const *argv, struct launch *ret);
// Returns once the exec is done.
struct error *launch_release(struct launch *launch);

// Blocks the signals that end a session, or that are meant for the command, for launch_await().
void launch_hold_signals(const struct launch *launch);
// Sleeps until deadline, passing signals on to the command. False if one asks us to end.
bool launch_await(const struct launch *launch, double deadline);
// Returns at the first signal, SIGCHLD included; its number is 0 at the deadline. It is then the
// caller's to pass on, unless it is meant for us alone.
siginfo_t launch_next_signal(const struct launch *launch, double deadline);
void launch_pass_on(const struct launch *launch, const siginfo_t *info);

// For a handler that has all signals blocked. If this one is meant for the command, passes it on,
// waits for the command and exits with its status.
void launch_end_in_handler(const struct launch *launch, int number);

// Waits for the command, unless it is hung. Returns status, or its own in place of STATUS_OK.
int launch_finish(struct launch *launch, int status, bool hung);
