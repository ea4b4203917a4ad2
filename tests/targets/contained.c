/* With -DLIBRARY, a library that deadlocks two threads; without, the program that calls it. */
#include "target.h"

void cross(void *side);

#ifdef LIBRARY
pthread_mutex_t pair[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

void cross(void *side)
{
	static int holding;
	MUST(pthread_mutex_lock(&pair[side != NULL]));
	__atomic_add_fetch(&holding, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&holding, __ATOMIC_SEQ_CST) < 2)
		sched_yield();
	MUST(pthread_mutex_lock(&pair[side == NULL]));
}
#else
FRAME static void visit(void *side)
{
	cross(side);
}

int main(int argc, char **argv)
{
	(void)argc;
	target_init();
	spawn("left", visit, NULL);
	spawn("right", visit, argv);
	serve(NULL);
}
#endif
