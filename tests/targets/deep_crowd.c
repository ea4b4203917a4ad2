/* Threads that wait for one mutex, far down the same recursion. Usage: deep_crowd COUNT DEPTH */
#include "target.h"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static int depth;
static volatile int sink;

FRAME static void descend(int left)
{
	if (left)
		descend(left - 1);
	else
		pthread_mutex_lock(&gate);
	sink = left;
}

static void *dive(void *unused)
{
	descend(depth);
	return unused;
}

int main(int argc, char **argv)
{
	target_init();
	MUST(argc != 3);
	depth = number_arg(argv[2], 0);
	pthread_attr_t small;
	MUST(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 256 << 10));
	pthread_mutex_lock(&gate);
	for (int i = number_arg(argv[1], 0); i > 0; i--)
		MUST(pthread_create(&(pthread_t){0}, &small, dive, NULL));
	serve(NULL);
}
