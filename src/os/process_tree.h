// Which process a thread belongs to, and who descends from whom.
#pragma once

#include "os/host.h"

bool pid_list_has(const pid_list *list, pid_t id);

// These append. A thread's children come oldest first.
void host_thread_children(const struct host *host, pid_t pid, pid_t tid, pid_list *ret);
void host_children(const struct host *host, pid_t pid, pid_list *ret);
// Adds the descendants of those in the list, nearest first. False if limit cut it short.
bool host_add_descendants(const struct host *host, pid_list *list, size_t limit);

pid_t host_parent_of(const struct host *host, pid_t pid);		   // or 0
bool host_is_ancestor(const struct host *host, pid_t ancestor, pid_t pid); // or pid itself
// The process that a live thread belongs to, or 0.
pid_t host_process_of(const struct host *host, pid_t tid);
// Finds a thread by the id that its own namespace gives it. Our id for it, or 0.
pid_t host_find_thread(const struct host *host, pid_t pid, pid_t inner_tid);
