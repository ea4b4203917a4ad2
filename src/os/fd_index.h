// Who else on the host has a file open or mapped. Reads /proc only.
//
// Every answer is cached for at least fifty times as long as it took, so frequent looks stay cheap
// on a large host. An answer is therefore a list of candidates, which the caller checks.
#pragma once

#include "os/process_tree.h"

struct census *census_create(void);
void census_destroy(struct census *census);
void census_begin_look(struct census *census, double now);

// This thread's CPU time. Being kept off the CPU must not make cheap work look dear.
double work_done(void);
// When to repeat the work done since work_before: soonest_s from now, or later if it was dear.
double repeat_after(double work_before, double soonest_s);

struct opening {
	pid_t pid, tid; // tid is a live thread, through which the descriptor can be read
	int fd;
};

typedef VEC(struct opening) opening_list;

struct openings {
	opening_list list; // by process
	bool whole;	   // every process that could have it was read
};

enum reach { REACH_RELATIVES, REACH_HOST };

// The descriptors open on a file that process pid has open. Lasts until the next call.
const struct openings *census_openings(struct census *census, pid_t pid,
				       const struct open_file *file, enum reach reach);
// Appends those of one process, as they are now.
void census_own_openings(struct census *census, pid_t pid, struct file_id file, opening_list *ret);

// Reads every process's descriptors now, and keeps all current searches host-wide from here on.
void census_sweep(struct census *census);
// The look in which the last sweep was made, after that look's threads were read.
double census_swept_at(const struct census *census);
// More threads have been read in this look, so its sweep no longer comes after them all.
void census_predate_sweep(struct census *census);

struct sharers {
	pid_list mapping, unreadable;
	bool whole;
	pid_t absent; // the caller's note of an id that none of them had, kept with this answer
};

// The processes in other PID namespaces that map a byte of a file. Lasts until the next call.
struct sharers *census_foreign_sharers(struct census *census, struct file_id file, uint64_t offset,
				       bool afresh);
