/* Threads that deadlock in a ring, each far down a recursion of its own. Usage: abyss COUNT DEPTH
 */
#include "target.h"

enum { MAX_DIVERS = 256 };

static pthread_mutex_t ring[MAX_DIVERS];
static pthread_barrier_t all;
static int count, depth;
static volatile int sink;

/* The path depends on the seat, so that no two threads have the same stack. */
FRAME static void descend(int seat, int left)
{
	if (!left)
		pthread_mutex_lock(&ring[(seat + 1) % count]);
	else if (seat >> left % 8 & 1)
		descend(seat, left - 1), sink = 1;
	else
		descend(seat, left - 1), sink = 2;
}

static void dive(void *lock)
{
	pthread_mutex_lock(lock);
	pthread_barrier_wait(&all);
	descend((int)((pthread_mutex_t *)lock - ring), depth);
}

int main(int argc, char **argv)
{
	target_init();
	MUST(argc != 3);
	count = number_arg(argv[1], 0);
	depth = number_arg(argv[2], 0);
	MUST(count > MAX_DIVERS || pthread_barrier_init(&all, NULL, (unsigned)count));
	pthread_attr_t roomy;
	MUST(pthread_attr_init(&roomy) || pthread_attr_setstacksize(&roomy, 8 << 20) ||
	     pthread_setattr_default_np(&roomy));
	for (int i = 0; i < count; i++)
		spawn("diver", dive, &ring[i]);
	serve(NULL);
}
