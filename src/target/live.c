#include "target/live.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "arch/cpus.h"
#include "base/clock.h"
#include "os/files.h"
#include "os/proc.h"
#include "target/elf_memory.h"
#include "target/modules.h"
#include "target/refusal.h"

enum { MAX_MAPS_BYTES = 256 << 20, READ_ATTEMPTS = 16 };
// Too short for a process to be torn down and collected, and for another to start with its id.
static const double PID_TRUST_S = 0.0002;

static struct live_target *as_live(struct target *target)
{
	return (struct live_target *)target;
}

static bool has_exited(char state)
{
	return state == 'Z' || state == 'X';
}

bool live_target_has_thread(const struct live_target *live, pid_t tid)
{
	char name[16];
	snprintf(name, sizeof(name), "%d", tid);
	return faccessat(live->task_fd, name, F_OK, 0) == 0;
}

// The id of any thread but the main one is free as soon as it exits.
static bool reader_is_ours(struct live_target *live)
{
	double now = clock_now();
	if (live->reader == live->target.pid && now < live->pid_trusted_until)
		return true;
	bool ours = live_target_has_thread(live, live->reader);
	live->pid_trusted_until = ours ? now + PID_TRUST_S : 0;
	return ours;
}

static bool try_reader(struct live_target *live, pid_t tid)
{
	char sizes[128];
	if (proc_read(live->task_fd, sizes, sizeof(sizes), "%d/statm", tid) <= 0 || sizes[0] == '0')
		return false;
	live->reader = tid;
	return true;
}

// Picks a thread that still has the address space.
static bool choose_reader(struct live_target *live)
{
	if (try_reader(live, live->target.pid))
		return true;
	pid_list tids = {0};
	bool found = false;
	proc_list(live->task_fd, &tids);
	for (size_t i = 0; i < tids.count && !found; i++)
		found = try_reader(live, tids.at[i]);
	vec_free(&tids);
	return found;
}

// process_vm_readv takes an id, which could pass to a stranger before or during the call. The mem
// file has no such flaw, but is slower, and also reads guard pages and device memory.
static size_t read_by_id(struct target *target, const struct iovec *local,
			 const struct iovec *remote, size_t count)
{
	struct live_target *live = as_live(target);
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		if ((attempt || !reader_is_ours(live)) && !choose_reader(live))
			break;
		ssize_t got = process_vm_readv(live->reader, local, count, remote, count, 0);
		if ((got >= 0 || errno != ESRCH) && reader_is_ours(live))
			return got < 0 ? 0 : (size_t)got;
	}
	errno = ESRCH;
	return 0;
}

static size_t read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	struct live_target *live = as_live(target);
	if (live->memory_fd < 0)
		return read_by_id(target, &(struct iovec){buffer, size},
				  &(struct iovec){(void *)address, size}, 1);
	ssize_t got = pread(live->memory_fd, buffer, size, (off_t)address);
	return got < 0 ? 0 : (size_t)got;
}

// When another thread execs, the main thread is replaced. A read that catches the old one as it
// goes fails, or counts no threads.
static bool read_main_stat(const struct live_target *live, struct proc_stat *ret)
{
	for (int attempt = 0; attempt < 4; attempt++)
		if (proc_read_stat(live->task_fd, live->target.pid, ret) && ret->threads)
			return true;
	return false;
}

static bool is_zombie(const struct proc_stat *stat)
{
	return has_exited(stat->state) && stat->threads == 1;
}

static bool is_alive(const struct live_target *live)
{
	struct proc_stat stat;
	return read_main_stat(live, &stat) && !is_zombie(&stat);
}

// While a thread execs, the process can briefly list no thread with an address space.
static struct error *explain_no_memory(const struct live_target *live)
{
	if (is_alive(live))
		return error_create(EAGAIN,
				    "process %d (%s) is in the middle of exec or exit; try again",
				    live->target.pid, live->target.name);
	return error_create(ESRCH, "process %d (%s) has exited", live->target.pid,
			    live->target.name);
}

static struct error *read_mappings(struct target *target)
{
	struct live_target *live = as_live(target);
	AUTO_FREE char *text = NULL;
	for (int attempt = 0; attempt < 8 && !(text && *text); attempt++) {
		if (attempt && !choose_reader(live))
			return explain_no_memory(live);
		free(text);
		text = proc_read_all(live->task_fd, MAX_MAPS_BYTES, "%d/maps", live->reader);
		if (!text && (errno == EACCES || errno == EPERM))
			return explain_refusal(target->pid, live->target.name);
	}
	if (!text || !*text)
		return error_create(EIO, "cannot read the memory map of process %d: %s; try again",
				    target->pid, strerror(errno));
	target->mappings.count = 0;
	arena_deinit(&target->paths);
	char *rest = text;
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;
		if (!proc_parse_mapping(line, &mapping))
			continue;
		mapping.path = *mapping.path ? arena_copy(&target->paths, mapping.path) : "";
		// The file is read in pieces, between which the map can change.
		while (target->mappings.count && vec_last(&target->mappings)->end > mapping.start)
			target->mappings.count--;
		vec_push(&target->mappings, mapping);
	}
	return NULL;
}

static int open_path(struct target *target, const char *path)
{
	struct live_target *live = as_live(target);
	char root[32];
	snprintf(root, sizeof(root), "%d/root", live->reader);
	AUTO_CLOSE int root_fd = openat(live->task_fd, root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root_fd < 0 ? -1 : open_regular_in_root(root_fd, path);
}

static int open_module(struct target *target, const struct module *module)
{
	struct live_target *live = as_live(target);
	char path[96];
	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, live->reader,
		 module->first.start, module->first.end);
	int fd = open_regular(AT_FDCWD, path); // needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE
	if (fd >= 0 && !live_target_has_thread(live, live->reader)) {
		close(fd);
		fd = -1;
	}
	if (fd < 0 && module->main) {
		snprintf(path, sizeof(path), "%d/exe", live->reader);
		fd = keep_if_inode(open_regular(live->task_fd, path), module->first.inode);
	}
	if (fd < 0 && module->path[0] == '/' && !module->first.deleted) {
		// After a chroot, the path is as we see it rather than as the target does.
		fd = keep_if_inode(open_regular(AT_FDCWD, module->path), module->first.inode);
		if (fd < 0)
			fd = open_path(target, module->path);
	}
	if (fd < 0 && module->first.deleted)
		errno = ENOENT;
	return fd;
}

static void destroy(struct target *target)
{
	struct live_target *live = as_live(target);
	close_descriptor(&live->proc_fd);
	close_descriptor(&live->task_fd);
	close_descriptor(&live->memory_fd);
	free(live);
}

static int open_pagemap(struct target *target)
{
	char path[32];
	snprintf(path, sizeof(path), "%d/pagemap", as_live(target)->reader);
	return openat(as_live(target)->task_fd, path, O_RDONLY | O_CLOEXEC);
}

static const struct target_ops live_ops = {.read = read_memory,
					   .read_many = read_by_id,
					   .read_mappings = read_mappings,
					   .open_module = open_module,
					   .open_path = open_path,
					   .destroy = destroy,
					   .open_pagemap = open_pagemap};

static struct error *read_auxiliary_vector(struct live_target *live)
{
	Elf64_auxv_t entries[64];
	ssize_t size =
		proc_read(live->task_fd, (char *)entries, sizeof(entries), "%d/auxv", live->reader);
	if (size < 0)
		return errno == EACCES || errno == EPERM
			       ? explain_refusal(live->target.pid, live->target.name)
			       : explain_no_memory(live);
	// A 32-bit vector puts each value where the upper half of our type would be.
	for (size_t i = 0; i < (size_t)size / sizeof(*entries); i++)
		live->narrow |= entries[i].a_type >> 32 != 0;
	size_t word = live->narrow ? 4 : 8;
	live->target.entry = elf_auxiliary_value(entries, (size_t)size, word, AT_ENTRY);
	live->random_address = elf_auxiliary_value(entries, (size_t)size, word, AT_RANDOM);
	live->headers[0] = elf_auxiliary_value(entries, (size_t)size, word, AT_PHDR);
	live->headers[1] = elf_auxiliary_value(entries, (size_t)size, word, AT_SYSINFO_EHDR);
	if (!live->target.entry)
		return error_create(EAGAIN, "process %d (%s) is in the middle of exec; try again",
				    live->target.pid, live->target.name);
	return NULL;
}

static struct error *check_memory_access(struct live_target *live)
{
	struct target *target = &live->target;
	if (target_read(target, live->random_address, live->random, sizeof(live->random)) ||
	    (errno != EPERM && errno != ENOSYS))
		return NULL;
	// A seccomp filter can forbid process_vm_readv and leave this open.
	char path[32];
	snprintf(path, sizeof(path), "%d/mem", live->reader);
	live->memory_fd = openat(live->task_fd, path, O_RDONLY | O_CLOEXEC);
	if (live->memory_fd < 0)
		return explain_refusal(target->pid, live->target.name);
	target_read(target, live->random_address, live->random, sizeof(live->random));
	return NULL;
}

// 32-bit pointers do not tell x86 from x32, which runs 64-bit code.
static struct error *choose_cpu(struct live_target *live)
{
	struct target *target = &live->target;
	if (!live->narrow)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(live->headers); i++) {
		Elf64_Ehdr header;
		if (!target_read(target, live->headers[i] & ~4095ULL, &header, sizeof(header)) ||
		    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
			continue;
		const struct arch *arch = arch_for_elf(header.e_machine, false);
		if (!arch_runs_here(arch))
			return error_create(ENOEXEC,
					    "process %d (%s) is %s program, which lockwatch cannot "
					    "read; try gdb -p %d",
					    target->pid, live->target.name,
					    header.e_machine == EM_X86_64 ? "an x32"
					    : header.e_machine == EM_ARM
						    ? "a 32-bit ARM"
						    : "an unknown kind of 32-bit",
					    target->pid);
		target->arch = arch;
		return NULL;
	}
	return explain_no_memory(live);
}

static struct error *no_such_process(pid_t id)
{
	if (access("/proc/self/stat", R_OK) != 0)
		return error_create(ENOENT, "/proc is not mounted for this PID namespace; run "
					    "'mount -t proc proc /proc'");
	return error_create(ESRCH,
			    "no such process: %d; find the id with pgrep or ps. A process in a "
			    "container has another id outside it",
			    id);
}

static double start_time(const struct live_target *live)
{
	enum { START_FIELD = 22 };
	char text[1024];
	struct timespec uptime;
	const char *at = proc_read(live->proc_fd, text, sizeof(text), "stat") > 0
				 ? strrchr(text, ')') // the end of the second field
				 : NULL;
	for (int field = 2; at && field < START_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0)
		return 0;
	double since_boot = (double)strtoull(at, NULL, 10) / (double)sysconf(_SC_CLK_TCK);
	return clock_wall() - ((double)uptime.tv_sec + (double)uptime.tv_nsec / 1e9) + since_boot;
}

// What it takes to find the files that the process writes about itself, and to trust them.
static void read_identity(struct live_target *live)
{
	AUTO_FREE char *status = proc_read_all(live->proc_fd, MAX_PROC_TEXT, "status");
	const char *uids = status ? proc_field(status, "Uid") : NULL;
	if (!uids)
		return;
	live->target.inner_pid = proc_inner_id(status) ?: live->target.pid;
	live->target.owner = (uid_t)strtoul(uids + strcspn(uids, "\t"), NULL, 10); // effective
	live->target.started_at = start_time(live);
}

static struct error *identify(struct live_target *live, pid_t id)
{
	AUTO_FREE char *status = proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/status", id);
	if (!status)
		return errno == EACCES || errno == EPERM ? explain_refusal(id, "?")
							 : no_such_process(id);
	pid_t pid = live->target.pid = (pid_t)proc_number(status, "Tgid", id);
	if (pid == getpid())
		return error_create(EINVAL, "%d is lockwatch itself; name another process", id);
	live->target.foreign_ids = proc_inner_id(status) != 0;

	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	live->proc_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (live->proc_fd >= 0)
		live->task_fd = openat(live->proc_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct proc_stat stat;
	if (live->task_fd < 0 || !read_main_stat(live, &stat))
		return errno == EMFILE
			       ? error_create(EMFILE, "too many open files; raise ulimit -n")
			       : no_such_process(id);
	memcpy(live->target.name, stat.name, sizeof(live->target.name));
	live->target.parent = stat.parent;
	read_identity(live);
	if (stat.kernel_thread)
		return error_create(
			EINVAL,
			"%d (%s) is a kernel thread, with no user-space stack or locks; "
			"see /proc/%d/stack",
			pid, stat.name, pid);
	if (is_zombie(&stat))
		return error_create(ESRCH,
				    "process %d (%s) is a zombie: it has exited, and its parent %d "
				    "has not collected it; try 'lockwatch dump -p %d'",
				    pid, stat.name, stat.parent, stat.parent);
	return choose_reader(live) ? NULL : explain_no_memory(live);
}

struct error *live_target_open(pid_t id, struct live_target **ret)
{
	struct live_target *live = allocate(1, sizeof(*live));
	live->target.ops = &live_ops;
	live->target.arch = arch_of_host();
	live->proc_fd = live->task_fd = live->memory_fd = -1;
	struct error *error = identify(live, id)
				      ?: read_auxiliary_vector(live)
				      ?: check_memory_access(live) ?: choose_cpu(live) ?: target_refresh(&live->target);
	if (error)
		target_destroy(&live->target);
	else
		*ret = live;
	return error;
}

enum live_status live_target_check(struct live_target *live)
{
	if (!live_target_has_thread(live, live->reader) && !choose_reader(live) && !is_alive(live))
		return LIVE_EXITED;
	uint8_t random[sizeof(live->random)];
	if (target_read(&live->target, live->random_address, random, sizeof(random)) &&
	    memcmp(random, live->random, sizeof(random)) == 0)
		return LIVE_SAME;
	if (choose_reader(live))
		return LIVE_EXECED;
	return is_alive(live) ? LIVE_EXECED : LIVE_EXITED;
}
