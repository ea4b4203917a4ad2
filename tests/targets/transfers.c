/* Calls that a ptrace stop would end early. The program counts those that were. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>

#include "target.h"

enum { LARGE = 4 << 20, RANDOM = 8 << 10, PAGE = 4096 };

static atomic_long rounds, harmed;
static char buffer[LARGE];
static int from, to, zeros;

static long copy_range(void)
{
	return copy_file_range(from, &(off64_t){0}, to, &(off64_t){0}, LARGE, 0) - LARGE;
}

static long send_file(void)
{
	lseek(to, 0, SEEK_SET);
	return sendfile(to, from, &(off_t){0}, LARGE) - LARGE;
}

static long read_zeros(void)
{
	return read(zeros, buffer, LARGE) - LARGE;
}

static long get_random(void)
{
	return getrandom(buffer, RANDOM, 0) - RANDOM;
}

static struct {
	int fd;
	struct io_uring_params layout;
	char *rings;
	struct io_uring_sqe *requests;
} uring;

static atomic_uint *ring_field(unsigned offset)
{
	return (atomic_uint *)(uring.rings + offset);
}

static void open_uring(void)
{
	uring.fd = (int)syscall(SYS_io_uring_setup, 4, &uring.layout);
	if (uring.fd < 0) {
		say("skip io_uring is not allowed");
		sleep_forever();
	}
	int access = PROT_READ | PROT_WRITE;
	uring.rings = mmap(NULL, PAGE, access, MAP_SHARED, uring.fd, IORING_OFF_SQ_RING);
	uring.requests = mmap(NULL, PAGE, access, MAP_SHARED, uring.fd, IORING_OFF_SQES);
	ring_field(uring.layout.sq_off.array)[1] = 1;
}

static void submit(unsigned count)
{
	*ring_field(uring.layout.sq_off.tail) += count;
	syscall(SYS_io_uring_enter, uring.fd, count, 0, 0, NULL, 0);
}

static unsigned completions(void)
{
	return *ring_field(uring.layout.cq_off.tail) - *ring_field(uring.layout.cq_off.head);
}

static long read_in_worker(void)
{
	for (int i = 0; i < 4; i++)
		ring_field(uring.layout.sq_off.array)[i] = 0;
	*uring.requests = (struct io_uring_sqe){.opcode = IORING_OP_READ,
						.flags = IOSQE_ASYNC,
						.fd = zeros,
						.addr = (uintptr_t)buffer,
						.len = LARGE};
	submit(1);
	while (!completions())
		syscall(SYS_io_uring_enter, uring.fd, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	const struct io_uring_cqe *results = (void *)(uring.rings + uring.layout.cq_off.cqes);
	atomic_uint *head = ring_field(uring.layout.cq_off.head);
	long result = results[*head % uring.layout.cq_entries].res;
	++*head;
	return result - LARGE;
}

FRAME static void repeat(void *call)
{
	for (;; rounds++)
		harmed += ((long (*)(void))call)() != 0;
}

static void report(const char *command)
{
	say("%s rounds=%ld harmed=%ld", command, (long)rounds, (long)harmed);
}

static void moving(char **args)
{
	static const struct {
		const char *name;
		long (*call)(void);
	} calls[] = {{"copy_file_range", copy_range},
		     {"sendfile", send_file},
		     {"read", read_zeros},
		     {"getrandom", get_random},
		     {"io_uring", read_in_worker}};
	from = memfd_create("from", 0);
	to = memfd_create("to", 0);
	zeros = open("/dev/zero", O_RDONLY);
	MUST(write(from, buffer, LARGE) != LARGE);
	if (strcmp(args[0], "io_uring") == 0)
		open_uring();
	for (size_t i = 0; i < COUNT(calls); i++)
		if (strcmp(args[0], calls[i].name) == 0)
			spawn_busy("mover", repeat, (void *)calls[i].call);
	while (!rounds)
		usleep(1000);
	serve(report);
}

static void report_pending(const char *command)
{
	say("%s harmed=%u", command, completions() - 1);
}

/* A kernel worker is born while this thread waits in flock, and shows that call for life. Its
 * splice from an empty pipe should never end. The test holds the lock until then. */
static void pending(char **args)
{
	int ends[2], file = open(args[0], O_RDWR);
	struct __kernel_timespec soon = {0, 100000000};
	MUST(pipe(ends));
	open_uring();
	uring.requests[0] = (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT,
						  .flags = IOSQE_IO_HARDLINK,
						  .addr = (uintptr_t)&soon,
						  .len = 1};
	uring.requests[1] = (struct io_uring_sqe){.opcode = IORING_OP_SPLICE,
						  .fd = file,
						  .len = 1,
						  .splice_fd_in = ends[0],
						  .splice_off_in = (uint64_t)-1};
	submit(2);
	say("submitted");
	while (flock(file, LOCK_EX) != 0)
		MUST(errno != EINTR);
	serve(report_pending);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"moving", moving}, {"pending", pending}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
