/* proc_floor -p PID: the kernel's part of a dump and no more. It lists the threads and reads the
 * syscall, sched and stat of each, on as many CPUs as lockwatch would use. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>

#include "target.h"

enum { MOST_THREADS = 100000, MOST_READERS = 4 };

static int task_fd, tids[MOST_THREADS], count;
static atomic_int next;

static void *read_threads(void *unused)
{
	static const char *const files[] = {"syscall", "sched", "stat"};
	for (int at; (at = next++) < count;) {
		for (size_t i = 0; i < COUNT(files); i++) {
			char path[32], text[1024];
			snprintf(path, sizeof(path), "%d/%s", tids[at], files[i]);
			int fd = openat(task_fd, path, O_RDONLY);
			MUST(read(fd, text, sizeof(text)) <= 0);
			close(fd);
		}
	}
	return unused;
}

int main(int argc, char **argv)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%s/task", argv[argc - 1]);
	DIR *tasks = opendir(path);
	if (!tasks)
		return 1;
	task_fd = dirfd(tasks);
	for (struct dirent *entry; count < MOST_THREADS && (entry = readdir(tasks));)
		if (entry->d_name[0] != '.')
			tids[count++] = number_arg(entry->d_name, 0);

	cpu_set_t cpus;
	MUST(sched_getaffinity(0, sizeof(cpus), &cpus));
	pthread_t readers[MOST_READERS];
	int started = 0;
	for (; started < CPU_COUNT(&cpus) && started < MOST_READERS; started++)
		MUST(pthread_create(&readers[started], NULL, read_threads, NULL));
	while (started-- > 0)
		MUST(pthread_join(readers[started], NULL));
	return 0;
}
