#include "os/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/digits.h"

PRINTF_LIKE(2, 0) static int open_formatted(int dir_fd, const char *format, va_list args)
{
	char path[96];
	vsnprintf(path, sizeof(path), format, args);
	return openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
}

static ssize_t read_and_close(int opened, char *buffer, size_t size)
{
	AUTO_CLOSE int fd = opened;
	ssize_t length = fd < 0 ? -1 : read(fd, buffer, size - 1);
	buffer[length < 0 ? 0 : length] = '\0';
	return length;
}

ssize_t proc_read(int dir_fd, char *buffer, size_t size, const char *path_format, ...)
{
	va_list args;
	va_start(args, path_format);
	int fd = open_formatted(dir_fd, path_format, args);
	va_end(args);
	return read_and_close(fd, buffer, size);
}

int proc_open_of(int dir_fd, pid_t id, const char *name)
{
	char path[MAX_DIGITS + 1 + NAME_MAX + 1], *slash = path + MAX_DIGITS;
	*slash = '/';
	*(char *)mempcpy(slash + 1, name, strnlen(name, NAME_MAX)) = '\0';
	return openat(dir_fd, prepend_decimal(slash, (uint64_t)id), O_RDONLY | O_CLOEXEC);
}

ssize_t proc_read_of(int dir_fd, pid_t id, const char *name, char *buffer, size_t size)
{
	if (dir_fd == AT_FDCWD)
		return proc_read(dir_fd, buffer, size, "/proc/%d/%s", id, name);
	return read_and_close(proc_open_of(dir_fd, id, name), buffer, size);
}

char *proc_read_all(int dir_fd, size_t limit, const char *path_format, ...)
{
	va_list args;
	va_start(args, path_format);
	AUTO_CLOSE int fd = open_formatted(dir_fd, path_format, args);
	va_end(args);
	if (fd < 0)
		return NULL;
	size_t length = 0, room = 8192;
	char *text = reallocate(NULL, room, 1);
	for (;;) {
		ssize_t got = read(fd, text + length, room - length - 1);
		if (got == 0)
			break;
		if (got < 0 || (length += (size_t)got) > limit) {
			int code = got < 0 ? errno : EFBIG;
			free(text);
			errno = code;
			return NULL;
		}
		if (room - length < 4096)
			text = reallocate(text, room *= 2, 1);
	}
	text[length] = '\0';
	return text;
}

const char *proc_field(const char *text, const char *name)
{
	size_t length = strlen(name);
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, name, length) != 0)
			continue;
		const char *colon = line + length + strspn(line + length, " \t");
		if (*colon == ':')
			return colon + 1 + strspn(colon + 1, " \t");
	}
	return NULL;
}

long proc_number(const char *text, const char *name, long otherwise)
{
	const char *value = proc_field(text, name);
	return value ? strtol(value, NULL, 10) : otherwise;
}

pid_t proc_id_at_level(const char *status, const char *name, unsigned level)
{
	const char *at = proc_field(status, name);
	for (; at && level; level--) {
		at += strspn(at, "0123456789");
		at += strspn(at, " \t");
	}
	return at && *at >= '0' && *at <= '9' ? (pid_t)strtol(at, NULL, 10) : 0;
}

unsigned proc_namespace_level(const char *status)
{
	enum { MAX_PID_NS_LEVEL = 32 };
	unsigned level = 0;
	while (level < MAX_PID_NS_LEVEL && proc_id_at_level(status, "NSpid", level + 1))
		level++;
	return level;
}

pid_t proc_inner_id(const char *status)
{
	unsigned level = proc_namespace_level(status);
	return level ? proc_id_at_level(status, "NSpid", level) : 0;
}

uint64_t proc_signals(const char *status, const char *name)
{
	return strtoull(proc_field(status, name) ?: "0", NULL, 16);
}

int proc_fd_flags(const char *fdinfo)
{
	const char *flags = proc_field(fdinfo, "flags");
	return flags ? (int)strtol(flags, NULL, 8) : O_PATH;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

bool proc_list(int dir_fd, pid_list *ret)
{
	ret->count = 0;
	if (lseek(dir_fd, 0, SEEK_SET) < 0)
		return false;
	_Alignas(struct dirent64) char buffer[32 * 1024];
	ssize_t size;
	bool in_order = true;
	while ((size = getdents64(dir_fd, buffer, sizeof(buffer))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(buffer + at);
			const char *name = entry->d_name;
			if (*name >= '0' && *name <= '9') {
				pid_t id = (pid_t)scan_decimal(&name);
				in_order &= !ret->count || *vec_last(ret) <= id;
				vec_push(ret, id);
			}
			at += entry->d_reclen;
		}
	}
	if (!in_order)
		vec_sort(ret, compare_ids);
	// A directory that changes while it is read can repeat an entry.
	size_t kept = 0;
	vec_each (id, ret)
		if (!kept || ret->at[kept - 1] != *id)
			ret->at[kept++] = *id;
	ret->count = kept;
	return size == 0;
}

bool proc_parse_stat(const char *text, struct proc_stat *ret)
{
	enum {
		PARENT = 4,
		GROUP = 5,
		TERMINAL = 7,
		FOREGROUND = 8,
		FLAGS = 9,
		USER_TIME = 14,
		SYSTEM_TIME = 15
	};
	enum { THREADS = 20, CPU = 39, RT_PRIORITY = 40, EXIT_CODE = 52 };
	enum {
		PF_EXITING = 0x4,
		PF_IO_WORKER = 0x10,
		PF_FORKNOEXEC = 0x40,
		PF_USER_WORKER = 0x4000,
		PF_KTHREAD = 0x200000
	};
	// The name may hold anything, parentheses included.
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	if (!open || !close || close < open || close[1] != ' ' || !close[2])
		return false;
	*ret = (struct proc_stat){.state = close[2]};
	memcpy(ret->name, open + 1, MIN((size_t)(close - open - 1), sizeof(ret->name) - 1));
	uint64_t fields[EXIT_CODE + 1] = {0};
	const char *at = close + 3;
	for (int field = PARENT; field <= (ret->state == 'T' ? EXIT_CODE : RT_PRIORITY) && *at;
	     field++) {
		bool negative = *++at == '-';
		at += negative;
		fields[field] = negative ? -scan_decimal(&at) : scan_decimal(&at);
	}
	ret->parent = (pid_t)fields[PARENT];
	ret->group = (pid_t)fields[GROUP];
	ret->terminal = (uint32_t)fields[TERMINAL];
	ret->foreground = (pid_t)fields[FOREGROUND];
	ret->stop_signal = (int)(fields[EXIT_CODE] & 0x7f);
	ret->user_ticks = (long)fields[USER_TIME];
	ret->system_ticks = (long)fields[SYSTEM_TIME];
	ret->threads = (int)fields[THREADS];
	ret->cpu = (int)fields[CPU];
	ret->rt_priority = (int)fields[RT_PRIORITY];
	uint64_t flags = fields[FLAGS];
	ret->forked = flags & PF_FORKNOEXEC;
	ret->exiting = flags & PF_EXITING;
	ret->kernel_thread = flags & PF_KTHREAD;
	ret->kernel_worker = flags & (PF_IO_WORKER | PF_USER_WORKER);
	return true;
}

bool proc_read_stat(int dir_fd, pid_t id, struct proc_stat *ret)
{
	char text[1024];
	return proc_read_of(dir_fd, id, "stat", text, sizeof(text)) > 0 &&
	       proc_parse_stat(text, ret);
}

// Milliseconds, a point, and six more digits.
static uint64_t sched_field_ns(const char *fields, const char *name)
{
	const char *at = proc_field(fields, name) ?: "";
	uint64_t whole = scan_decimal(&at);
	return *at++ == '.' ? whole * 1000000 + scan_decimal(&at) : 0;
}

bool proc_read_sched(int task_fd, pid_t tid, struct proc_sched *ret)
{
	char text[512];
	ssize_t length = proc_read_of(task_fd, tid, "sched", text, sizeof(text));
	if (length <= 0)
		return false;
	// The first line holds the thread's name, which could imitate a field.
	const char *fields = memrchr(text, ')', MIN((size_t)length, 64)) ?: text;
	*ret = (struct proc_sched){sched_field_ns(fields, "se.exec_start"),
				   sched_field_ns(fields, "se.sum_exec_runtime")};
	return ret->last_ran_ns != 0;
}

bool proc_parse_syscall(const char *text, const struct arch *arch, struct syscall_state *call,
			struct registers *registers)
{
	char *end;
	long number = strtol(text, &end, 10);
	const char *at = end;
	if (at == text)
		return false;
	uint64_t mask = UINT64_MAX >> (64 - 8 * arch->pointer_size);
	*registers = (struct registers){0};
	for (int i = 0; number >= 0 && i < MAX_ARGUMENTS; i++)
		register_set(registers, arch->syscall_arguments[i], scan_hex(&at) & mask);
	*call = arch_call(arch, number, registers);
	register_set(registers, arch->stack_pointer, scan_hex(&at));
	registers->pc = scan_hex(&at);
	return true;
}

bool proc_parse_mapping(char *line, struct mapping *ret)
{
	const char *at = line;
	*ret = (struct mapping){.start = scan_hex(&at)};
	if (*at++ != '-')
		return false;
	ret->end = scan_hex(&at);
	if (strnlen(at, 6) < 6 || ret->end <= ret->start)
		return false;
	ret->readable = at[1] == 'r';
	ret->writable = at[2] == 'w';
	ret->executable = at[3] == 'x';
	ret->shared = at[4] == 's';
	at += 5;
	ret->offset = scan_hex(&at);
	unsigned major = (unsigned)scan_hex(&at);
	if (*at++ != ':')
		return false;
	ret->device = makedev(major, (unsigned)scan_hex(&at));
	ret->inode = scan_decimal(&at);
	at += strspn(at, " ");
	static const char deleted[] = " (deleted)";
	size_t length = strlen(at), suffix = sizeof(deleted) - 1;
	ret->deleted = length > suffix && strcmp(at + length - suffix, deleted) == 0;
	if (ret->deleted)
		line[(size_t)(at - line) + length - suffix] = '\0';
	ret->path = at;
	return true;
}
