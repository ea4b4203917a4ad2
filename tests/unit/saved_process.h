// A process for the resolver with nothing behind it: a page of code, a page of glibc mutexes, a
// saved host, and whatever samples the test gives. Its program has no names, as if stripped.
#pragma once

#include "resolve/resolver.h"
#include "saved_host.h"

enum { SAVED_PID = 100, SAVED_CODE = 0x400000, SAVED_MUTEXES = 0x401000, SAVED_END = 0x402000 };

struct saved_mutex {
	uint32_t word, count, owner, users, kind, rest[11];
};

enum { PLAIN_MUTEX = 0, ERRORCHECK_MUTEX = 2 };

struct saved_process {
	struct target target; // first
	struct resolver resolver;
	struct resolver_process process;
	struct saved_host host;
	uint8_t code[SAVED_MUTEXES - SAVED_CODE];
	struct saved_mutex mutexes[(SAVED_END - SAVED_MUTEXES) / sizeof(struct saved_mutex)];
	void (*before_read)(struct saved_process *saved); // of a mutex; may be NULL
};

void saved_process_init(struct saved_process *saved, double settle_s);
void saved_process_deinit(struct saved_process *saved);

uint64_t saved_mutex_address(int mutex);
// A sample in the pass that has begun. It runs if mutex is negative, and otherwise sleeps on that.
struct sample saved_sample(const struct saved_process *saved, pid_t tid, int mutex,
			   uint64_t slices);
// Gives the resolver the sample, with a stack of one frame if it is blocked.
void saved_deliver(struct saved_process *saved, struct sample sample);
