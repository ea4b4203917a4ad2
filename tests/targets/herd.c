/* herd THREADS [busy]: a big server that has hung. Most threads want one mutex, and the rest are
 * idle. With "busy", one computes instead, counting its work and timing each stop. */
#include <sys/resource.h>

#include "meter.h"

enum { DEPTH = 16, STACK_BYTES = 256 * 1024, IDLE_ONE_IN = 8 };

static pthread_mutex_t herd_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_has_work = PTHREAD_COND_INITIALIZER;

static __thread bool computes;

FRAME static void compute(void)
{
	enum { TABLE_WORDS = 1 << 16, STEPS = 200, SHORTEST_GAP_NS = 4000 };
	static unsigned table[TABLE_WORDS];
	unsigned state = 1;
	struct rusage usage = {0};
	for (long last_ns = meter_now_ns();; meter_work++) {
		for (int step = 0; step < STEPS; step++) {
			state = state * 1664525 + 1013904223;
			table[state >> 16] += state;
		}
		/* It never blocks, so only a stop makes it give up the CPU of its own accord. */
		long now_ns = meter_now_ns(), sleeps = usage.ru_nvcsw;
		if (now_ns - last_ns > SHORTEST_GAP_NS && getrusage(RUSAGE_THREAD, &usage) == 0 &&
		    usage.ru_nvcsw != sleeps)
			meter_time(now_ns - last_ns);
		last_ns = now_ns;
		__asm__ volatile("" : : "r"(table) : "memory");
	}
}

FRAME static void settle(bool idle)
{
	if (computes)
		compute();
	pthread_mutex_lock(idle ? &pool_lock : &herd_lock);
	for (;;)
		pthread_cond_wait(&pool_has_work, &pool_lock);
}

/* Several functions with frames of different sizes, so that one unwind rule cannot serve all. */
#define STAGE(name, next, bytes)                     \
	FRAME static void name(int depth, bool idle) \
	{                                            \
		volatile char locals[bytes];         \
		locals[0] = 0;                       \
		if (depth == DEPTH)                  \
			settle(idle);                \
		else                                 \
			next(depth + 1, idle);       \
		locals[1] = locals[0];               \
	}

static void receive(int depth, bool idle);
STAGE(store, receive, 240)
STAGE(route, store, 120)
STAGE(parse, route, 72)
STAGE(receive, parse, 40)

static void member(void *idle)
{
	receive(1, idle != NULL);
}

static void worker(void *unused)
{
	computes = true;
	member(unused);
}

int main(int argc, char **argv)
{
	int threads = number_arg(argc > 1 ? argv[1] : NULL, 2000);
	pthread_attr_t attr;
	target_init();
	MUST(pthread_attr_init(&attr));
	MUST(pthread_attr_setstacksize(&attr, STACK_BYTES));
	MUST(pthread_setattr_default_np(&attr));
	pthread_mutex_lock(&herd_lock);
	report_lock("herd_lock", &herd_lock);
	for (int i = 1; i < threads; i++) {
		if (i == 1 && argc > 2)
			spawn_busy("worker", worker, NULL);
		else if (i % IDLE_ONE_IN)
			spawn("waiter", member, NULL);
		else
			spawn("idler", member, &pool_lock);
	}
	serve(meter_report);
}
