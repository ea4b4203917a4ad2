// Who else on the host has a file open or mapped.
//
// Every answer is cached for at least fifty times as long as it took, so frequent passes stay cheap
// on a large host. An answer is therefore a list of candidates, which the caller checks.
#pragma once

#include "os/budget.h"
#include "os/process_tree.h"

void fd_index_begin_pass(struct host *host, double now); // before any question
void fd_index_clear(struct host *host);

struct opening {
	pid_t pid, tid; // tid is a live thread, through which the descriptor can be read
	int fd;
};

typedef VEC(struct opening) opening_list;

struct openings {
	opening_list list; // by process
	bool whole;	   // every process that could have it was read
};

// All masters of pseudo-terminals are one file, so the index has each under this instead.
static inline uint64_t inode_of_master(long number)
{
	return 1ULL << 62 | (uint64_t)number;
}

enum search_reach { REACH_RELATIVES, REACH_HOST };

// The descriptors open on a file that process pid has open. Lasts until the next call.
const struct openings *fd_index_openings(struct host *host, pid_t pid, const struct open_file *file,
					 enum search_reach reach);
// Appends those of one process, as they are now.
void fd_index_own_openings(struct host *host, pid_t pid, struct file_id file, opening_list *ret);

// Reads every process's descriptors now, and keeps all current searches host-wide from here on.
void fd_index_sweep(struct host *host);
// The pass in which the last sweep was made, after that pass's threads were read.
double fd_index_swept_at(const struct host *host);
// More threads have been read in this pass, so its sweep no longer comes after them all.
void fd_index_predate_sweep(struct host *host);

struct sharers {
	pid_list mapping, unreadable;
	bool whole;
	pid_t absent; // the caller's note of an id that none of them had, kept with this answer
};

// The processes that map a byte of a file, in any PID namespace. Lasts until the next call.
const pid_list *fd_index_sharers(struct host *host, struct file_id file, uint64_t offset);
// The processes in other PID namespaces that map a byte of a file. Lasts until the next call.
struct sharers *fd_index_foreign_sharers(struct host *host, struct file_id file, uint64_t offset,
					 bool afresh);
