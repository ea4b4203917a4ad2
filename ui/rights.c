#include "ui/rights.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/thread.h"
#include "os/files.h"
#include "os/proc.h"

enum { NOBODY = 65534, MAX_MAPS_BYTES = 64 << 20 };

// The last of the four ids on a line of a status file.
static unsigned file_system_id(const char *line)
{
	unsigned long id = NOBODY;
	for (int i = 0; line && i < 4; i++)
		id = strtoul(line, (char **)&line, 10);
	return (unsigned)id;
}

static bool shares_our_user_namespace(int process_fd)
{
	struct stat ours, theirs;
	return stat("/proc/self/ns/user", &ours) == 0 &&
	       fstatat(process_fd, "ns/user", &theirs, 0) == 0 && ours.st_ino == theirs.st_ino;
}

// /proc gives ids as our own user namespace counts them. Capabilities in another mean nothing here.
static bool read_rights(int process_fd, const char *mapped_path, struct rights *ret)
{
	bool is_native = shares_our_user_namespace(process_fd);
	AUTO_FREE char *status = proc_read_all(process_fd, MAX_PROC_TEXT, "status");
	// Last, to show that these are not the rights of a later program or owner of the pid.
	AUTO_FREE char *maps = proc_read_all(process_fd, MAX_MAPS_BYTES, "maps");
	if (!status || !maps || !strstr(maps, mapped_path))
		return false;
	ret->user = file_system_id(proc_field(status, "Uid"));
	ret->group = file_system_id(proc_field(status, "Gid"));
	const char *at = proc_field(status, "Groups") ?: "";
	for (; *at >= '0' && *at <= '9'; at += *at == ' ')
		vec_push(&ret->groups, (gid_t)strtoul(at, (char **)&at, 10));
	if (is_native)
		ret->capabilities =
			(uint32_t)strtoull(proc_field(status, "CapEff") ?: "", NULL, 16);
	ret->root_fd = openat(process_fd, "root", O_PATH | O_CLOEXEC);
	return true;
}

struct rights rights_of(pid_t pid, const char *mapped_path)
{
	struct rights rights = {.user = geteuid() ?: NOBODY, .group = NOBODY};
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d", pid);
	AUTO_CLOSE int process_fd = pid && mapped_path ? open(path, O_PATH | O_CLOEXEC) : -1;
	if (process_fd < 0 || !read_rights(process_fd, mapped_path, &rights))
		rights.root_fd = open("/", O_PATH | O_CLOEXEC);
	return rights;
}

void rights_deinit(struct rights *rights)
{
	vec_free(&rights->groups);
	if (rights->root_fd >= 0)
		close(rights->root_fd);
}

// For this thread alone, which is why libc's setgroups() will not do.
static bool take_on(const struct rights *rights)
{
	bool has_groups = syscall(SYS_setgroups, rights->groups.count, rights->groups.at) == 0;
	setfsgid(rights->group);
	setfsuid(rights->user);
	has_groups &= (gid_t)setfsgid((gid_t)-1) == rights->group;
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
	if (syscall(SYS_capget, &header, sets) != 0)
		return false;
	sets[0].effective = sets[0].permitted & rights->capabilities;
	sets[1].effective = 0;
	// An ordinary user cannot change groups, and has nothing to hide from themselves.
	return syscall(SYS_capset, &header, sets) == 0 &&
	       (uid_t)setfsuid((uid_t)-1) == rights->user &&
	       (has_groups || rights->user == geteuid());
}

struct errand {
	const struct rights *rights;
	const char *path;
	int fd;
};

static void *run_errand(void *argument)
{
	struct errand *errand = argument;
	if (take_on(errand->rights))
		errand->fd = open_regular_in_root(errand->rights->root_fd, errand->path);
	return NULL;
}

// The rights end with the thread that took them on, so there are none to get back.
int rights_open(const struct rights *rights, const char *path)
{
	struct errand errand = {rights, path, -1};
	int dumpable = prctl(PR_GET_DUMPABLE); // a change of ids clears it for the whole process
	pthread_t thread;
	struct error *error = thread_start(run_errand, &errand, &thread);
	if (!error)
		pthread_join(thread, NULL);
	error_destroy(error);
	prctl(PR_SET_DUMPABLE, dumpable);
	return errand.fd;
}
