// Reading and parsing the text files of /proc. A process chooses some of that text.
#pragma once

#include "arch/arch.h"
#include "target/target.h"

enum { MAX_PROC_TEXT = 1 << 20 }; // for a status file and its like

// Reads a small file below dir_fd and ends it with a NUL. Returns its length, or -1 with errno.
ssize_t proc_read(int dir_fd, char *buffer, size_t size, const char *path_format, ...)
	PRINTF_LIKE(4, 5);
// The same for the file of that name of a thread or process. dir_fd may be AT_FDCWD.
ssize_t proc_read_of(int dir_fd, pid_t id, const char *name, char *buffer, size_t size);
// The same for a file of any size up to limit; NULL with errno. The caller frees it.
char *proc_read_all(int dir_fd, size_t limit, const char *path_format, ...) PRINTF_LIKE(3, 4);
int proc_open_of(int dir_fd, pid_t id, const char *name); // "ID/NAME" below dir_fd; or -1

// What follows "name:" at the start of a line, past any blanks; or NULL. text may be NULL.
const char *proc_field(const char *text, const char *name);
long proc_number(const char *text, const char *name, long otherwise);
// From a status file: the id in the innermost PID namespace, or 0 if that is our own.
pid_t proc_inner_id(const char *status);
// A status field such as NSpgid has an id for each nested namespace, from our own at level 0.
unsigned proc_namespace_level(const char *status);			      // the innermost
pid_t proc_id_at_level(const char *status, const char *name, unsigned level); // or 0
#define SIGNAL_BIT(number) (1ULL << ((number)-1))
uint64_t proc_signals(const char *status, const char *name);
int proc_fd_flags(const char *fdinfo); // O_PATH for NULL

enum { LARGEST_TID = 4 * 1024 * 1024 }; // the kernel's PID_MAX_LIMIT
typedef VEC(pid_t) pid_list;

// The numbered entries of a directory, sorted. False with errno when it cannot be read.
bool proc_list(int dir_fd, pid_list *ret);

struct proc_stat {
	char name[64];
	char state;
	pid_t parent, group;
	pid_t foreground;  // the group that has its terminal
	uint64_t terminal; // the device, or 0
	bool forked;	   // and has not called exec since
	int stop_signal;   // until its parent asks; only in the whole process's file
	bool exiting;
	bool kernel_thread;
	bool kernel_worker; // a thread of a process, that never leaves the kernel
	long user_ticks, system_ticks;
	int threads, cpu, rt_priority;
};

bool proc_parse_stat(const char *text, struct proc_stat *ret);
bool proc_read_stat(int dir_fd, pid_t id, struct proc_stat *ret); // dir_fd may be AT_FDCWD

struct proc_sched {
	uint64_t last_ran_ns; // on the clock of the CPU that it ran on
	uint64_t run_ns;
};

bool proc_read_sched(int task_fd, pid_t tid,
		     struct proc_sched *ret); // some kernels have no such file

// False when the thread is running.
bool proc_parse_syscall(const char *text, const struct arch *arch, struct syscall_state *call,
			struct registers *registers);

// One line of a maps file, without its newline. The path points into line, which is changed.
bool proc_parse_mapping(char *line, struct mapping *ret);
