// Nothing in a signal says whether it was sent to us alone, or to our whole process group or
// cgroup. The witness is an idle child beside the command: what it gets, the command got too.
#pragma once

#include <sys/types.h>

struct witness {
	pid_t pid;
	int socket;
};

// command points into our own arguments. Returns an errno value, or 0.
int witness_start(char *const *command, struct witness *ret);
// When it last got the signal, which it then forgets; -INFINITY for never, or if it cannot say.
double witness_ask(const struct witness *witness, int number);
void witness_finish(const struct witness *witness);
