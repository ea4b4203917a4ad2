#include "saved_host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

static struct saved_host *saved_of(const struct host *host)
{
	return (struct saved_host *)host;
}

// What follows directory/ in path; "" for the directory itself; or NULL.
static const char *below(const char *directory, const char *path)
{
	const char *rest = starts_with(path, directory) ? path + strlen(directory) : NULL;
	return !rest || !*rest ? rest : *rest == '/' ? rest + 1 : NULL;
}

static bool is_refused(const struct host *host, const char *path)
{
	vec_each (file, &saved_of(host)->files) {
		errno = file->error;
		if (file->error && below(file->path, path))
			return true;
	}
	return false;
}

static struct saved_file *find(const struct host *host, const char *path)
{
	if (is_refused(host, path))
		return NULL;
	vec_each (file, &saved_of(host)->files)
		if (strcmp(file->path, path) == 0)
			return file;
	errno = ENOENT;
	return NULL;
}

static char *read_file(const struct host *host, const char *path)
{
	const struct saved_file *file = find(host, path);
	return file ? copy_string(file->text) : NULL;
}

static ssize_t read_link(const struct host *host, const char *path, char *buffer, size_t size)
{
	const struct saved_file *file = find(host, path);
	if (!file)
		return -1;
	size = strnlen(file->text, size);
	memcpy(buffer, file->text, size);
	return (ssize_t)size;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static bool list(const struct host *host, const char *path, pid_list *ret)
{
	bool exists = false;
	if (is_refused(host, path))
		return false;
	vec_each (file, &saved_of(host)->files) {
		const char *name = below(path, file->path);
		pid_t id = name ? (pid_t)strtol(name, NULL, 10) : 0;
		exists |= name != NULL;
		if (name && *name >= '0' && *name <= '9' && !pid_list_has(ret, id))
			vec_push(ret, id);
	}
	vec_sort(ret, compare_ids);
	errno = exists ? 0 : ENOENT;
	return exists;
}

static bool stat_file(const struct host *host, const char *path, struct open_file *ret)
{
	const struct saved_file *file = find(host, path);
	if (file)
		*ret = file->open;
	return file;
}

static int description_of(const struct host *host, pid_t tid, int fd)
{
	AUTO_FREE char *path = format_string("/proc/%d/fd/%d", tid, fd);
	const struct saved_file *file = find(host, path);
	return file ? file->description : 0;
}

static long compare(const struct host *host, pid_t a, pid_t b, int type, int fd_a, int fd_b)
{
	int first = description_of(host, a, fd_a), second = description_of(host, b, fd_b);
	errno = ENOSYS;
	return type == KCMP_FILE && first && second ? first != second : -1;
}

static uint64_t robust_list(const struct host *host, pid_t tid)
{
	const struct saved_host *saved = saved_of(host);
	for (size_t i = 0; i < ARRAY_SIZE(saved->robust_lists); i++)
		if (saved->robust_lists[i].tid == tid)
			return saved->robust_lists[i].head;
	return 0;
}

// A saved host has no System V semaphores.
static int ask_semaphore(const struct host *host, int set, int number, int question)
{
	(void)host, (void)set, (void)number, (void)question;
	errno = EINVAL;
	return -1;
}

void saved_host_init(struct saved_host *saved)
{
	static const struct host_ops ops = {read_file,	 read_link,	list, stat_file, compare,
					    robust_list, ask_semaphore, NULL, NULL};
	*saved = (struct saved_host){.host.ops = &ops};
	fd_index_begin_pass(&saved->host, clock_now());
}

void saved_host_deinit(struct saved_host *saved)
{
	fd_index_clear(&saved->host);
	vec_free(&saved->files);
	arena_deinit(&saved->texts);
}

struct saved_file *saved_host_put(struct saved_host *saved, const char *text,
				  const char *path_format, ...)
{
	va_list args;
	va_start(args, path_format);
	const char *path = arena_vformat(&saved->texts, path_format, args);
	va_end(args);
	struct saved_file *file = find(&saved->host, path);
	if (!file) {
		vec_push(&saved->files, (struct saved_file){.path = path});
		file = vec_last(&saved->files);
	}
	file->text = arena_copy(&saved->texts, text);
	return file;
}

void saved_host_add_process(struct saved_host *saved, pid_t pid, pid_t parent,
			    const char *more_status)
{
	AUTO_FREE char *status = format_string(
		"%sState:\tS "
		"(sleeping)\nTgid:\t%d\nPPid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nThreads:\t1\n",
		more_status, pid, parent, pid, pid);
	AUTO_FREE char *stat = format_string("%d (p%d) S %d %d 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0",
					     pid, pid, parent, pid);
	saved_host_put(saved, status, "/proc/%d/status", pid);
	saved_host_put(saved, stat, "/proc/%d/task/%d/stat", pid, pid);
	saved_host_put(saved, "", "/proc/%d/fd", pid);
}

static struct saved_file *add_descriptor(struct saved_host *saved, pid_t pid, int fd,
					 const char *name, int flags, const char *locks,
					 struct open_file open)
{
	AUTO_FREE char *info = format_string("pos:\t0\nflags:\t0%o\nino:\t%" PRIu64 "\n%s",
					     (unsigned)flags, open.id.inode, locks);
	saved_host_put(saved, info, "/proc/%d/fdinfo/%d", pid, fd);
	struct saved_file *link = saved_host_put(saved, name, "/proc/%d/fd/%d", pid, fd);
	link->open = open;
	return link;
}

void saved_host_add_pipe(struct saved_host *saved, pid_t pid, int fd, uint64_t inode, int flags)
{
	AUTO_FREE char *name = format_string("pipe:[%" PRIu64 "]", inode);
	add_descriptor(saved, pid, fd, name, flags, "",
		       (struct open_file){{1, inode}, S_IFIFO, geteuid(), 0, 0});
}

struct saved_file *saved_host_add_file(struct saved_host *saved, pid_t pid, int fd, uint64_t inode,
				       const char *locks)
{
	AUTO_FREE char *name = format_string("/data/%" PRIu64, inode);
	return add_descriptor(saved, pid, fd, name, O_RDWR, locks,
			      (struct open_file){{2, inode}, S_IFREG, geteuid(), 0, 0});
}
