// Facts about the machine that a target runs on: its threads, descriptors and namespaces. All come
// through host_ops, so a saved host can stand in for the live one. process_tree.h and fd_index.h
// build on this. Ids are as lockwatch's own PID namespace knows them.
#pragma once

#include "os/proc.h"

struct file_id {
	uint64_t device, inode;
};

struct open_file {
	struct file_id id;
	unsigned mode, owner;
	uint64_t size;
	uint64_t device; // that it stands for, if it is one
};

enum { AUXILIARY_TERMINALS = 5, SLAVE_TERMINALS = 136 }; // major numbers

bool file_is_terminal(const struct open_file *file);

// What /proc does not show.
struct descriptor_facts {
	int unread; // bytes
	bool times_out_reading, times_out_writing;
};

struct socket_list;

struct host;

// Each fails as the system call behind it does, with errno set.
struct host_ops {
	char *(*read)(const struct host *host, const char *path); // the caller frees it
	ssize_t (*read_link)(const struct host *host, const char *path, char *buffer, size_t size);
	bool (*list)(const struct host *host, const char *path, pid_list *ret); // as proc_list
	bool (*stat)(const struct host *host, const char *path, struct open_file *ret);
	long (*kcmp)(const struct host *host, pid_t a, pid_t b, int type, int fd_a, int fd_b);
	uint64_t (*robust_list)(const struct host *host, pid_t tid); // its head, or 0
	int (*semctl)(const struct host *host, int set, int number, int question);
	// These two may be NULL.
	bool (*sockets)(pid_t tid, struct socket_list *ret);
	bool (*ask_descriptor)(pid_t pid, int fd, struct descriptor_facts *ret);
};

struct host {
	const struct host_ops *ops;
	struct fd_index *fd_index;    // made on first use; fd_index_clear() frees it
	struct socket_table *sockets; // likewise, with host_forget_sockets()
};

extern const struct host live_host; // copy it to use the fd index

// NULL with errno when it cannot be read. The caller frees it.
char *host_read(const struct host *host, const char *path_format, ...) PRINTF_LIKE(2, 3);
bool host_list(const struct host *host, pid_list *ret, const char *path_format, ...)
	PRINTF_LIKE(3, 4);
bool host_file(const struct host *host, struct open_file *ret, const char *path_format, ...)
	PRINTF_LIKE(3, 4);

// Of a process or a thread. Neither costs more in a process with many threads.
char *host_status(const struct host *host, pid_t id); // NULL when it has gone; the caller frees it
bool host_stat(const struct host *host, pid_t id, struct proc_stat *ret);

// Whether the kernel function that the thread sleeps in matches, as name_matches() takes it.
bool host_wchan_matches(const struct host *host, pid_t tid, const char *patterns);
// A frozen cgroup's threads look parked, but do not wake when their wait ends.
bool host_is_frozen(const struct host *host, pid_t tid);
bool host_shares_ipc_namespace(const struct host *host, pid_t tid, uint64_t *ret_namespace);

static inline uint64_t host_robust_list(const struct host *host, pid_t tid)
{
	return host->ops->robust_list(host, tid);
}

// Has a copy of the descriptor for a moment, which needs Linux 5.6.
static inline bool host_ask_descriptor(const struct host *host, pid_t pid, int fd,
				       struct descriptor_facts *ret)
{
	return host->ops->ask_descriptor && host->ops->ask_descriptor(pid, fd, ret);
}

// What a descriptor is open on, from the kernel's cache: a dead file server cannot block us.
bool host_open_file(const struct host *host, pid_t tid, int fd, struct open_file *ret);
bool host_fd_path(const struct host *host, pid_t tid, int fd, char *buffer, size_t size);
char *host_fdinfo(const struct host *host, pid_t tid, int fd); // the caller frees it

enum mapped { MAPPED_NO, MAPPED_YES, MAPPED_UNKNOWN };

// Whether the thread's process has a shared mapping of that byte of the file.
enum mapped host_maps_shared(const struct host *host, pid_t tid, struct file_id file,
			     uint64_t offset);
bool mapping_shares(const struct mapping *mapping, struct file_id file, uint64_t offset);
