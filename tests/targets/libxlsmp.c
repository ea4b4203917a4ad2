/* A stand-in for IBM's runtime. Only the names of its entry points are real. */
#include <sched.h>

#include "target.h"

static volatile bool forever = true;

FRAME static void spin(void)
{
	while (forever)
		sched_yield();
}

FRAME static void doze(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	pthread_mutex_lock(&mutex);
	while (forever)
		pthread_cond_wait(&condition, &mutex);
}

#define ENTRY(function, symbol, body)                      \
	void function(void (*work)(void)) __asm__(symbol); \
	FRAME void function(void (*work)(void))            \
	{                                                  \
		(work ?: (body))();                        \
	}

ENTRY(barrier, "_xlsmpBarrier_TPO", spin)
ENTRY(wait_for_work, "_xlsmpSyncWorkShareItemL2", doze)
ENTRY(run_loop, "_xlsmpWSDoSetup_TPO", doze)
ENTRY(run_chunk, "_xlsmp_DynamicChunkCall", spin)
ENTRY(get_lock, "_xlsmpGetSLock", spin)
ENTRY(get_default_lock, "_xlsmpGetDefaultSLock", doze)
