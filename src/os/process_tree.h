// A process's relatives, threads and descriptors, from /proc alone.
#pragma once

#include "os/proc.h"

char *proc_status(pid_t id); // NULL when it has gone; the caller frees it
bool proc_list_path(pid_list *ret, const char *path_format, ...) PRINTF_LIKE(2, 3);
bool pid_list_has(const pid_list *list, pid_t id);

// These append. A thread's children come oldest first.
void proc_thread_children(pid_t pid, pid_t tid, pid_list *ret);
void proc_children(pid_t pid, pid_list *ret);
// Adds the descendants of those in the list, nearest first. False if limit cut it short.
bool proc_add_descendants(pid_list *list, size_t limit);

// The process that a live thread belongs to, or 0.
pid_t proc_process_of(pid_t tid);
// Looks for a thread by the id that its own namespace gives it. Our id for it, or 0.
pid_t proc_find_thread(pid_t pid, pid_t inner_tid);
// The last number of a status field such as NSpgid: the one in the innermost namespace.
pid_t proc_innermost(const char *status, const char *name);
uint64_t proc_caught_signals(pid_t pid); // bit n-1 for signal n

struct file_id {
	uint64_t device, inode;
};

struct open_file {
	struct file_id id;
	unsigned mode, owner;
	uint64_t size;
};

// What a descriptor is open on, from the kernel's cache: a dead file server cannot block us.
bool proc_open_file(pid_t tid, int fd, struct open_file *ret);
bool proc_fd_path(pid_t tid, int fd, char *buffer, size_t size);
char *proc_fdinfo(pid_t tid, int fd); // the caller frees it
int proc_fd_flags(const char *fdinfo);

enum mapped { MAPPED_NO, MAPPED_YES, MAPPED_UNKNOWN };

// Whether the thread's process has a shared mapping of that byte of the file.
enum mapped proc_maps_shared(pid_t tid, struct file_id file, uint64_t offset);
bool mapping_shares(const struct mapping *mapping, struct file_id file, uint64_t offset);
