/*
 * Waits through pipes, sockets and terminals, between this process and a child, the "peer".
 * Usage: channels SCENARIO CHANNEL hung|healthy
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>

#include "target.h"

static const char *channel;
static bool healthy;
static int ours, theirs; /* for a pipe or a terminal, we write and they read */
static char block[4096];

static bool is(const char *name)
{
	return strcmp(channel, name) == 0;
}

static int listen_on_loopback(struct sockaddr_in *address)
{
	*address =
		(struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	MUST(bind(listener, (struct sockaddr *)address, sizeof(*address)) || listen(listener, 1));
	MUST(getsockname(listener, (struct sockaddr *)address, &(socklen_t){sizeof(*address)}));
	say("line port %d", ntohs(address->sin_port));
	return listener;
}

static void open_tcp(bool accepts)
{
	struct sockaddr_in address;
	int listener = listen_on_loopback(&address);
	ours = socket(AF_INET, SOCK_STREAM, 0);
	MUST(connect(ours, (struct sockaddr *)&address, sizeof(address)));
	theirs = accepts ? accept(listener, NULL, NULL) : listener;
}

static void open_terminal(void)
{
	theirs = posix_openpt(O_RDWR | O_NOCTTY);
	MUST(grantpt(theirs) || unlockpt(theirs));
	ours = open(ptsname(theirs), O_RDWR | O_NOCTTY);
}

static void open_channel(void)
{
	int ends[2];
	if (is("tcp") || is("unaccepted")) {
		open_tcp(is("tcp"));
	} else if (is("terminal")) {
		open_terminal();
	} else {
		MUST(is("pipe") ? pipe(ends)
				: socketpair(AF_UNIX, is("datagram") ? SOCK_DGRAM : SOCK_STREAM, 0,
					     ends));
		ours = ends[1];
		theirs = ends[0];
	}
}

static void start_peer(void (*body)(int fd))
{
	pid_t pid = fork();
	if (pid) {
		close(theirs);
		say("thread peer %d", pid);
		say("ready");
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	prctl(PR_SET_NAME, "peer");
	close(ours);
	body(theirs);
	_exit(0);
}

FRAME static void flood(int fd)
{
	while (write(fd, block, sizeof(block)) > 0)
		;
}

FRAME static void drain(int fd)
{
	while (read(fd, block, sizeof(block)) != 0)
		;
}

FRAME static void drain_slowly(int fd)
{
	static char much[1 << 20];
	while (read(fd, much, sizeof(much)) > 0)
		usleep(5000);
}

FRAME static void neglect(int fd)
{
	(void)fd;
	sleep_forever();
}

static void unread(void)
{
	open_channel();
	start_peer(healthy ? drain_slowly : neglect);
	flood(ours);
}

static void both_write(void)
{
	open_channel();
	start_peer(healthy ? drain_slowly : flood);
	flood(ours);
}

static void both_read(void)
{
	open_channel();
	struct timeval hour = {.tv_sec = 3600};
	MUST(healthy && setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof(hour)));
	start_peer(drain);
	drain(ours);
}

FRAME static void poll_for_input(int fd)
{
	poll(&(struct pollfd){fd, POLLIN, 0}, 1, healthy ? 3600000 : -1);
}

FRAME static void select_for_input(int fd)
{
	fd_set set = {0};
	FD_SET(fd, &set);
	select(fd + 1, &set, NULL, NULL, NULL);
}

static void on_signal(int signal)
{
	(void)signal;
}

static void both_poll(void)
{
	open_channel();
	if (healthy && is("tcp")) { /* a handler in place of the timeout */
		signal(SIGHUP, on_signal);
		healthy = false;
	}
	start_peer(select_for_input);
	poll_for_input(ours);
}

static void poll_for_room(void)
{
	open_channel();
	start_peer(healthy ? drain_slowly : neglect);
	MUST(fcntl(ours, F_SETFL, O_NONBLOCK));
	do
		flood(ours);
	while (poll(&(struct pollfd){ours, POLLOUT, 0}, 1, -1));
}

static void ask(void)
{
	open_channel();
	start_peer(neglect);
	drain(ours);
}

static void suspended(void)
{
	open_terminal();
	MUST(!healthy && tcflow(ours, TCOOFF));
	start_peer(drain);
	flood(ours);
}

static void flood_terminal(void *unused)
{
	(void)unused;
	flood(ours);
}

/* A pseudo-terminal has nothing to drain, but the call waits its turn behind a writer. */
static void draining(void)
{
	open_terminal();
	start_peer(healthy ? drain_slowly : neglect);
	spawn("writer", flood_terminal, NULL);
	for (struct termios modes; tcgetattr(ours, &modes) == 0; usleep(1000))
		tcsetattr(ours, TCSADRAIN, &modes);
}

FRAME static void accept_all(int listener)
{
	for (;;)
		close(accept(listener, NULL, NULL));
}

static void backlog(void)
{
	struct sockaddr_un address = {AF_UNIX, "listener"};
	theirs = socket(AF_UNIX, SOCK_STREAM, 0);
	snprintf(address.sun_path, sizeof(address.sun_path), "listener-%d", getpid());
	MUST(bind(theirs, (struct sockaddr *)&address, sizeof(address)) || listen(theirs, 0));
	ours = -1;
	start_peer(healthy ? accept_all : neglect);
	for (int fd;; close(fd)) {
		fd = socket(AF_UNIX, SOCK_STREAM, 0);
		MUST(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	}
}

FRAME static void open_again_and_again(int flags)
{
	for (;;)
		close(open("fifo", flags));
}

static void open_for_reading(int unused)
{
	(void)unused;
	open_again_and_again(O_RDONLY);
}

static void fifo(void)
{
	MUST(mkfifo("fifo", 0600));
	ours = theirs = -1;
	start_peer(healthy ? open_for_reading : neglect);
	open_again_and_again(O_WRONLY);
}

static int tokens[2];

FRAME static void take_token(int unused)
{
	(void)unused;
	if (healthy && !fork()) { /* a job, which has the last token and not the pipe */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(tokens[0]);
		close(tokens[1]);
		sleep_forever();
	}
	say("asking");
	MUST(read(tokens[0], block, 1) != 1);
}

static void jobserver(void)
{
	MUST(pipe(tokens));
	signal(SIGCHLD, on_signal);
	ours = theirs = -1;
	start_peer(take_token);
	MUST(read(tokens[0], block, 1) != 1);
}

static void beat(void *unused)
{
	for ((void)unused;; usleep(20000))
		if (healthy)
			MUST(write(ours, "", 1) != 1);
}

/* The child reads to the end of its input, which we forget to close. */
static void left_open(void)
{
	open_channel();
	spawn_busy("heartbeat", beat, NULL);
	start_peer(drain);
	wait(NULL);
}

static void await_child(void)
{
	open_channel();
	start_peer(neglect);
	wait(NULL);
}

/* A splice keeps the pipe's mutex while it waits, and the kernel's mutexes are uninterruptible. */
static void splice_for_ever(void *ends)
{
	splice(ours, NULL, ((int *)ends)[1], NULL, 1, 0);
}

static void uninterruptible(void)
{
	static int ends[2];
	open_channel();
	MUST(pipe2(ends, 0) || fcntl(ends[0], F_SETFL, O_NONBLOCK));
	if (!healthy)
		spawn("splicer", splice_for_ever, ends);
	say("ready");
	for (;; usleep(1000))
		MUST(read(ends[0], block, 1) > 0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {{"unread", unread},
		      {"both-write", both_write},
		      {"both-read", both_read},
		      {"both-poll", both_poll},
		      {"poll-for-room", poll_for_room},
		      {"ask", ask},
		      {"suspended", suspended},
		      {"draining", draining},
		      {"backlog", backlog},
		      {"fifo", fifo},
		      {"jobserver", jobserver},
		      {"left-open", left_open},
		      {"await-child", await_child},
		      {"uninterruptible", uninterruptible}};
	MUST(argc != 4);
	target_init();
	channel = argv[2];
	healthy = strcmp(argv[3], "healthy") == 0;
	for (size_t i = 0; i < COUNT(scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 1;
}
