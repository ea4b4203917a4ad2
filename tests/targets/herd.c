/* herd THREADS: a big server that has hung. Most threads want one mutex, and the rest are idle. */
#include "target.h"

enum { DEPTH = 16, STACK_BYTES = 256 * 1024, IDLE_ONE_IN = 8 };

static pthread_mutex_t herd_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_has_work = PTHREAD_COND_INITIALIZER;

FRAME static void settle(bool idle)
{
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
		if (i % IDLE_ONE_IN)
			spawn("waiter", member, NULL);
		else
			spawn("idler", member, &pool_lock);
	}
	serve(NULL);
}
