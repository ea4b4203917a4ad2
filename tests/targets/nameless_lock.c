/* A thread waits for a mutex on the heap that no variable leads to, while main sleeps with it. */
#include "target.h"

FRAME static void take(void *lock)
{
	MUST(pthread_mutex_lock(lock));
}

int main(void)
{
	target_init();
	pthread_mutex_t *lock = calloc(1, sizeof(pthread_mutex_t));
	MUST(!lock);
	MUST(pthread_mutex_lock(lock));
	report_thread("holder");
	spawn("waiter", take, lock);
	say("ready");
	sleep_forever();
}
