/* A stall behind main, which any line of input turns into a deadlock. */
#include "target.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static sem_t holds_second;

FRAME static void waiter(void *arg)
{
	(void)arg;
	MUST(pthread_mutex_lock(&second));
	MUST(sem_post(&holds_second));
	MUST(pthread_mutex_lock(&first));
}

FRAME static void close_cycle(const char *line)
{
	(void)line;
	MUST(pthread_mutex_lock(&second));
}

int main(void)
{
	target_init();
	MUST(sem_init(&holds_second, 0, 0));
	MUST(pthread_mutex_lock(&first));
	spawn("waiter", waiter, NULL);
	MUST(sem_wait(&holds_second));
	serve(close_cycle);
}
