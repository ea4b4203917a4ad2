/* timed_holds HOLD-US THREADS SECONDS: threads compute inside and outside one mutex, for random
 * times around HOLD-US. Prints how many seconds they spent in pthread_mutex_lock altogether. */
#include <stdatomic.h>
#include <stdint.h>

#include "target.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long hold_ns, end_ns;
static atomic_long waited_ns;

static long now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

FRAME static void compute(long ns)
{
	for (long end = now_ns() + ns; now_ns() < end;)
		;
}

FRAME static void *take_turns(void *seed)
{
	unsigned random = (unsigned)(uintptr_t)seed;
	for (long asked; (asked = now_ns()) < end_ns;
	     compute(hold_ns * (rand_r(&random) % 201) / 100)) {
		pthread_mutex_lock(&mutex);
		waited_ns += now_ns() - asked;
		compute(hold_ns * (50 + rand_r(&random) % 101) / 100);
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[64];
	MUST(argc != 4);
	size_t count = (size_t)number_arg(argv[2], 1);
	MUST(count > COUNT(threads));
	hold_ns = 1000L * number_arg(argv[1], 1);
	end_ns = now_ns() + (long)(strtod(argv[3], NULL) * 1e9);
	for (size_t i = 0; i < count; i++)
		MUST(pthread_create(&threads[i], NULL, take_turns, (void *)(i + 1)));
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	say("%.4f", (double)waited_ns / 1e9);
	return 0;
}
