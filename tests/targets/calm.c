/* calm idle|queued|ticking THREADS: a server in which nothing goes wrong, for timing watch. */
#include "target.h"

enum { TICK_US = 100 * 1000 };

static pthread_mutex_t work_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

static void await_work(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&work_lock);
	for (;;)
		pthread_cond_wait(&has_work, &work_lock);
}

static void tick(void *unused)
{
	(void)unused;
	for (;;) {
		usleep(TICK_US);
		pthread_mutex_lock(&work_lock);
		pthread_mutex_unlock(&work_lock);
	}
}

int main(int argc, char **argv)
{
	const char *scenario = argc > 1 ? argv[1] : "idle";
	int threads = number_arg(argc > 2 ? argv[2] : NULL, 200);
	target_init();
	if (strcmp(scenario, "queued") == 0)
		pthread_mutex_lock(&work_lock);
	for (int i = 1; i < threads; i++)
		spawn_busy("worker", strcmp(scenario, "ticking") == 0 ? tick : await_work, NULL);
	serve(NULL);
}
