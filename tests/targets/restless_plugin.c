/* A shared library for restless.c to load. */
#include "target.h"

FRAME void plugin_wait(void *mutex)
{
	MUST(pthread_mutex_lock(mutex));
}
