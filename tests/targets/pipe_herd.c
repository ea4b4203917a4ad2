/* Many threads that read from empty pipes: "own N" gives each its own, and "one N" shares one. */
#include <sys/resource.h>

#include "target.h"

static void read_pipe(void *fd)
{
	char byte;
	MUST(read((int)(long)fd, &byte, 1));
}

static void start_readers(int count, bool share)
{
	struct rlimit files;
	MUST(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	MUST(setrlimit(RLIMIT_NOFILE, &files));
	int ends[2];
	for (int i = 0; i < count; i++) {
		if (!i || !share)
			MUST(pipe(ends));
		spawn("reader", read_pipe, (void *)(long)ends[0]);
	}
}

static void own(char **args)
{
	start_readers(number_arg(args[0], 2), false);
}

static void one(char **args)
{
	start_readers(number_arg(args[0], 2), true);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {{"own", own}, {"one", one}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
