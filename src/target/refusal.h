// Why the kernel will not let us read a process, and what cures it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct refusal_facts {
	pid_t pid;
	const char *name;
	uid_t our_uid, its_uid;
	bool same_owner; // all of its user and group ids are ours
	bool dumpable;
	bool have_ptrace_capability;
	bool it_has_more_capabilities;
	int yama_scope; // 0 without Yama
};

struct error *refusal_from_facts(const struct refusal_facts *facts);
struct error *explain_refusal(pid_t pid, const char *name); // gathers the facts first
