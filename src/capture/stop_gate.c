#include "capture/stop_gate.h"

#include <pthread.h>

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

void stop_gate_close(void)
{
	pthread_mutex_lock(&gate);
}

void stop_gate_open(void)
{
	pthread_mutex_unlock(&gate);
}
