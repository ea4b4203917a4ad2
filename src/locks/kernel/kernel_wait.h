// What pipes, sockets, children and file locks share: the kernel keeps them, and processes hold
// them.
#pragma once

#include "locks/family.h"
#include "os/fd_index.h"

// Whether the thread really sleeps in its call. A stopped one shows the call that it will restart.
bool site_sleeps_in_kernel(const struct site *site);
// Whether a signal that comes by the clock may interrupt the thread's system call.
bool alarm_may_interrupt(const struct task *task);
// Whether the process has a timer, or a handler for any signal but those of crashes and
// the fatal ones.
bool may_be_woken_by_signal(const struct process_state *process, uint64_t fatal);

// For one child, by the id that its parent knows.
void wait_for_child(const struct site *site, pid_t inner_pid, struct wait *ret);
// Whether one of its handlers may write to the descriptor that has those flags.
bool may_be_self_pipe(const struct process_state *process, int write_flags);
// A profile sees many such waits, and must not search the host for each.
bool is_brief(const struct process_state *process, const struct wait *wait);
uint64_t key_of_file(const struct wait *wait); // by its kind and its file
// Fills in wait->file from the call's first argument.
bool site_names_file(const struct site *site, struct wait *wait);

// The descriptor's fdinfo, if it is still open on that file. The caller frees it.
char *opening_info(const struct host *host, const struct opening *opening, struct file_id file);
// Begins the reading of a pipe or the like.
void reading_channel(struct reading *reading, const struct wait *wait);
// Claims the process that has that part of it: "read end".
void reading_descriptor(struct reading *reading, const struct opening *opening, const char *part);
// Claims a whole process, unless the last claim already has.
void reading_process(struct reading *reading, pid_t pid, enum lock_mode mode, const char *reason);
