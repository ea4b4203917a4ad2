// Serves tests/harness/vm.py from inside the VM, one request at a time.
//
// A request is a struct request and its bytes. A reply is a 32-bit result, which is a negative
// errno on failure, then a 32-bit size and that many bytes.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum operation { OPEN, CLOSE, READ, WRITE, READ_FILE, LIST, SPAWN, WAIT, KILL, TRACE, TRAP };

struct request {
	int32_t operation, first, second;
	uint32_t size;
};

enum { MAX_BYTES = 1 << 20 };

static char given[MAX_BYTES + 1], answer[MAX_BYTES];
static uint32_t answer_size;

static long read_all(int fd, void *bytes, size_t size)
{
	size_t done = 0;
	for (ssize_t count = 1; done < size && count; done += (size_t)count) {
		count = read(fd, (char *)bytes + done, size - done);
		if (count < 0)
			return -1;
	}
	return (long)done;
}

static long write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(fd, (const char *)bytes + done, size - done);
		if (count < 0)
			return -1;
		done += (size_t)count;
	}
	return 0;
}

static long answer_with(long count)
{
	answer_size = count > 0 ? (uint32_t)count : 0;
	return count;
}

static int await_readable(int fd, int milliseconds)
{
	int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds);
	if (!ready)
		errno = ETIMEDOUT;
	return ready > 0 ? 0 : -1;
}

static long read_file(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	long count = read_all(fd, answer, sizeof(answer));
	close(fd);
	return answer_with(count);
}

static long list(const char *path)
{
	DIR *directory = opendir(path);
	if (!directory)
		return -1;
	size_t size = 0;
	for (const struct dirent *entry;
	     size + sizeof(entry->d_name) < sizeof(answer) && (entry = readdir(directory));)
		size = (size_t)(stpcpy(answer + size, entry->d_name) + 1 - answer);
	closedir(directory);
	return answer_with((long)size);
}

// Runs a shell command in a new session. Answers with pipes to its stdin and from its stdout.
static long spawn(const char *command, int niceness)
{
	int input[2], output[2];
	if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC))
		return -1;
	pid_t pid = fork();
	if (pid == 0) {
		setsid();
		setpriority(PRIO_PROCESS, 0, niceness);
		signal(SIGPIPE, SIG_DFL);
		dup2(input[0], STDIN_FILENO);
		dup2(output[1], STDOUT_FILENO);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(127);
	}
	close(input[0]);
	close(output[1]);
	const int32_t ends[] = {input[1], output[0]};
	memcpy(answer, ends, sizeof(ends));
	answer_size = sizeof(ends);
	return pid;
}

static long await_exit(pid_t pid, int milliseconds)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0), status;
	if (fd < 0)
		return -1;
	int failed = await_readable(fd, milliseconds);
	close(fd);
	return failed || waitpid(pid, &status, 0) < 0 ? -1 : status;
}

static long await_trap(pid_t tid)
{
	int status;
	return waitpid(tid, &status, __WALL) < 0 ? -1 : status;
}

static long perform(const struct request *request)
{
	switch (request->operation) {
	case OPEN:
		return open(given, request->first | O_CLOEXEC, request->second);
	case CLOSE:
		return close(request->first);
	case READ:
		if (await_readable(request->first, request->second))
			return -1;
		return answer_with(read(request->first, answer, sizeof(answer)));
	case WRITE:
		return write_all(request->first, given, request->size);
	case READ_FILE:
		return read_file(given);
	case LIST:
		return list(given);
	case SPAWN:
		return spawn(given, request->first);
	case WAIT:
		return await_exit(request->first, request->second);
	case KILL:
		return kill(request->first, request->second);
	case TRACE:
		return ptrace(request->first, request->second, NULL, NULL);
	case TRAP:
		return await_trap(request->first);
	default:
		errno = ENOSYS;
		return -1;
	}
}

int main(int argc, char **argv)
{
	int port = argc == 2 ? open(argv[1], O_RDWR | O_CLOEXEC) : -1;
	if (port < 0) {
		perror("usage: agent PORT");
		return 1;
	}
	signal(SIGPIPE, SIG_IGN);
	// Until the host is known to be connected, reading gives end of file.
	poll(&(struct pollfd){.fd = port, .events = POLLOUT}, 1, -1);
	if (write_all(port, "", 1))
		return 1;
	for (struct request request; read_all(port, &request, sizeof(request)) == sizeof(request) &&
				     request.size <= MAX_BYTES &&
				     read_all(port, given, request.size) == request.size;) {
		given[request.size] = '\0';
		answer_size = 0;
		long result = perform(&request);
		const int32_t reply[] = {result < 0 ? -errno : (int32_t)result,
					 (int32_t)answer_size};
		if (write_all(port, reply, sizeof(reply)) || write_all(port, answer, answer_size))
			return 1;
	}
	return 0;
}
