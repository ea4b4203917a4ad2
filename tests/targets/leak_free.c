/* For a sanitizer: computes briefly in two threads, leaks nothing, and exits. */
#include <pthread.h>

static void *compute(void *unused)
{
	for (volatile long round = 0; round < 20000000; round++)
		;
	return unused;
}

int main(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, compute, NULL);
	compute(NULL);
	return pthread_join(thread, NULL);
}
