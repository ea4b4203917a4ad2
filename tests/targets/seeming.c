/* A thread, the "stuck" one, that seems idle or at work. Usage: seeming SCENARIO hung|healthy */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "target.h"

static bool healthy;
static int ends[2];

static void read_end(void *unused)
{
	char byte;
	(void)unused;
	MUST(read(ends[0], &byte, 1) != 1);
}

static void close_under_it(const char *command)
{
	(void)command;
	if (!healthy)
		close(ends[0]);
	say("done");
}

static void closed(void)
{
	spawn("stuck", read_end, NULL);
	serve(close_under_it);
}

static void fill(void)
{
	static char block[4096];
	while (send(ends[1], block, sizeof(block), MSG_DONTWAIT) > 0)
		;
}

static void no_room(void)
{
	struct epoll_event event = {.events = healthy ? EPOLLIN : EPOLLOUT};
	int poller = epoll_create1(0);
	fill();
	MUST(epoll_ctl(poller, EPOLL_CTL_ADD, ends[1], &event));
	report_thread("stuck");
	say("ready");
	epoll_wait(poller, &event, 1, -1);
}

static void on_signal(int signal)
{
	(void)signal;
}

static void masked(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	signal(SIGCHLD, on_signal);
	MUST(sigprocmask(SIG_BLOCK, &set, NULL) || (!healthy && kill(getpid(), SIGCHLD)));
	report_thread("stuck");
	say("ready");
	poll(NULL, 0, -1);
}

FRAME static void retry_lock_file(void)
{
	while (open("lock", O_CREAT | O_EXCL | O_WRONLY, 0600) < 0)
		usleep(500000);
}

/* Someone else has a lock on the file, and it does call fcntl, but not to lock. */
FRAME static void tick(void)
{
	for (int fd = open("lock", O_RDONLY);; usleep(500000))
		fcntl(fd, F_GETFL);
}

static void lock_file(void)
{
	MUST(flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_SH));
	report_thread("stuck");
	say("ready");
	if (healthy)
		tick();
	retry_lock_file();
}

static void yielding(void)
{
	report_thread("stuck");
	say("ready");
	for (volatile unsigned sum = 0; healthy;)
		sum++;
	for (;;)
		sched_yield();
}

/* Its other user is a child, which the test stops or kills. */
static void shared(void)
{
	sem_t *semaphore = mmap(NULL, sizeof(sem_t), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	MUST(sem_init(semaphore, 1, 0));
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		sleep_forever();
	}
	say("thread poster %d", child);
	report_thread("stuck");
	say("ready");
	sem_wait(semaphore);
}

static void beat(void *unused)
{
	for ((void)unused;;)
		usleep(50000);
}

static void own_reader(void)
{
	fill();
	spawn_busy("heartbeat", beat, NULL);
	report_thread("stuck");
	say("ready");
	MUST(write(ends[1], "", 1) != 1);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {{"closed", closed},	 {"no-room", no_room},	 {"masked", masked},
		      {"lock-file", lock_file},	 {"yielding", yielding}, {"shared", shared},
		      {"own-reader", own_reader}};
	MUST(argc != 3 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	target_init();
	healthy = strcmp(argv[2], "healthy") == 0;
	for (size_t i = 0; i < COUNT(scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 1;
}
