// What pipes, children and file locks share: the kernel keeps them, and processes hold them.
#pragma once

#include "locks/family.h"
#include "os/fd_index.h"

// Whether the thread really sleeps in its call. A stopped one shows the call that it will restart.
bool site_sleeps_in_kernel(const struct site *site);
// Whether a signal that comes by the clock may interrupt the thread's system call.
bool alarm_may_interrupt(const struct task *task);
// Fills in wait->file from the call's first argument.
bool site_names_file(const struct site *site, struct wait *wait);

// The descriptor's fdinfo, if it is still open on that file. The caller frees it.
char *opening_info(const struct host *host, const struct opening *opening, struct file_id file);
// Claims a whole process, unless the last claim already has.
void reading_process(struct reading *reading, pid_t pid, enum lock_mode mode, const char *reason);
