// The text of /proc, given to every parser whatever file it came from.
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "harness.h"
#include "os/process_tree.h"

static char directory[] = "/tmp/lockwatch-fuzz-XXXXXX";
static int directory_fd = -1, file_fd = -1;

static void remove_directory(void)
{
	unlinkat(directory_fd, "1/sched", 0);
	unlinkat(directory_fd, "1", AT_REMOVEDIR);
	rmdir(directory);
}

static void read_as_file(const uint8_t *data, size_t size)
{
	if (directory_fd < 0) {
		MUST_HOLD(mkdtemp(directory));
		directory_fd = open(directory, O_PATH | O_CLOEXEC);
		atexit(remove_directory);
		MUST_HOLD(mkdirat(directory_fd, "1", 0700) == 0);
		file_fd = openat(directory_fd, "1/sched", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	}
	MUST_HOLD(pwrite(file_fd, data, size, 0) >= 0 && ftruncate(file_fd, (off_t)size) == 0);
	proc_read_sched(directory_fd, 1, &(struct proc_sched){0});
	free(proc_read_all(directory_fd, 10000, "1/sched"));
}

static void run(const uint8_t *data, size_t size)
{
	static const struct arch *const cpus[] = {&arch_x86_64, &arch_i386, &arch_aarch64};
	AUTO_FREE char *text = allocate(size + 1, 1);
	memcpy(text, data, size);
	read_as_file(data, size);
	proc_number(text, "Tgid", 0);
	proc_inner_id(text);
	proc_id_at_level(text, "NSpgid", proc_namespace_level(text));
	proc_signals(text, "SigCgt");
	proc_fd_flags(text);
	proc_parse_stat(text, &(struct proc_stat){0});
	for (size_t i = 0; i < ARRAY_SIZE(cpus); i++) {
		struct syscall_state call;
		if (proc_parse_syscall(text, cpus[i], &call, &(struct registers){0}))
			call_moves_data_in_pieces(&call);
	}
	for (char *rest = text; rest;) {
		AUTO_FREE char *line = copy_string(strsep(&rest, "\n"));
		struct mapping mapping;
		if (proc_parse_mapping(line, &mapping))
			MUST_HOLD(mapping.start < mapping.end && strlen(mapping.path) < size);
	}
}

const struct harness proc_harness = {"proc", run, NULL};
