/* Threads that all descend outer, middle, inner, and then are hard to unwind in their own way. */
#include <alloca.h>
#include <stdatomic.h>

#include "target.h"

static pthread_mutex_t held_by_main = PTHREAD_MUTEX_INITIALIZER;
static volatile bool forever = true;
static volatile size_t scratch_size = 1000;
static atomic_int busy_arrivals;
static int recursion_depth;

FRAME static void block(void)
{
	pthread_mutex_lock(&held_by_main);
	forever = true;
}

FRAME static void with_alloca(void)
{
	volatile char *scratch = alloca(scratch_size);
	scratch[0] = 1;
	pthread_mutex_lock(&held_by_main);
	scratch[1] = 1;
}

FRAME static void with_big_frame(void)
{
	volatile char scratch[512 * 1024];
	scratch[scratch_size] = 1;
	block();
	scratch[0] = scratch[scratch_size];
}

FRAME static void handler(int signal)
{
	(void)signal;
	block();
}

FRAME static void interrupted(void)
{
	MUST(raise(SIGUSR1));
}

FRAME static void on_alt_stack(void)
{
	static char memory[256 * 1024];
	stack_t stack = {.ss_sp = memory, .ss_size = sizeof(memory)};
	MUST(sigaltstack(&stack, NULL));
	interrupted();
}

FRAME static void compute(void)
{
	busy_arrivals++;
	while (forever)
		;
}

FRAME static void read_clock(void)
{
	busy_arrivals++;
	for (struct timespec now; forever;)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		block();
	forever = true;
}

FRAME static void deep(void)
{
	recurse(recursion_depth);
}

FRAME static void smash(void)
{
	void *volatile *frame_record = __builtin_frame_address(0);
	frame_record[0] = frame_record[1] = (void *)0x4141414140;
	block();
	forever = true;
}

struct ending {
	const char *role;
	void (*function)(void);
};

FRAME static void inner(const struct ending *ending)
{
	ending->function();
}

FRAME static void middle(const struct ending *ending)
{
	inner(ending);
}

FRAME static void outer(void *ending)
{
	middle(ending);
}

static void parked(char **args)
{
	(void)args;
	static struct ending endings[] = {
		{"plain", block},	 {"alloca", with_alloca},     {"big-frame", with_big_frame},
		{"signal", interrupted}, {"alt-stack", on_alt_stack},
	};
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
	MUST(sigaction(SIGUSR1, &action, NULL));
	for (size_t i = 0; i < COUNT(endings); i++)
		spawn(endings[i].role, outer, &endings[i]);
}

/* running compute|clock */
static void running(char **args)
{
	static struct ending ending;
	ending.function = strcmp(args[0], "clock") == 0 ? read_clock : compute;
	spawn_busy("runner", outer, &ending);
	while (!busy_arrivals)
		sched_yield();
}

/* recursion DEPTH */
static void recursion(char **args)
{
	static struct ending ending = {"deep", deep};
	recursion_depth = number_arg(args[0], 100);
	spawn(ending.role, outer, &ending);
}

static void smashed(char **args)
{
	(void)args;
	static struct ending ending = {"smashed", smash};
	spawn(ending.role, outer, &ending);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"parked", parked},
		{"running", running},
		{"recursion", recursion},
		{"smashed", smashed},
	};
	pthread_mutex_lock(&held_by_main);
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
