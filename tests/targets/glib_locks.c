/* One thread parked in each of GLib's waits. The main thread holds every lock. */
#include <glib.h>

#include "target.h"

static GMutex mutex, cond_mutex;
static GRecMutex recursive;
static GRWLock written, shared;
static GCond cond, timed_cond;
static GOnce once = G_ONCE_INIT;
static gsize initialised;

#define WAITER(name, ...)                  \
	FRAME static void name(void *lock) \
	{                                  \
		(void)lock;                \
		__VA_ARGS__;               \
	}

static void *initialise(void *unused);

WAITER(take_mutex, g_mutex_lock(lock))
WAITER(take_recursive, g_rec_mutex_lock(lock))
WAITER(take_shared, g_rw_lock_reader_lock(lock))
WAITER(take_exclusive, g_rw_lock_writer_lock(lock))
WAITER(await, g_mutex_lock(&cond_mutex); g_cond_wait(lock, &cond_mutex))
WAITER(await_until, g_mutex_lock(&cond_mutex);
       g_cond_wait_until(lock, &cond_mutex, g_get_monotonic_time() + G_TIME_SPAN_HOUR))
WAITER(call_once, g_once(&once, initialise, NULL))
WAITER(enter_once, MUST(g_once_init_enter(&initialised)))
WAITER(pop, g_async_queue_pop(g_async_queue_new()))

static void wait_in(const char *role, void (*body)(void *), void *lock)
{
	report_lock(role, lock);
	spawn(role, body, lock);
}

static void *initialise(void *unused)
{
	(void)unused;
	wait_in("once", call_once, &once);
	wait_in("once-init", enter_once, &initialised);
	serve(NULL);
}

static void contend(void *lock)
{
	for (;;) {
		g_mutex_lock(lock);
		g_usleep(50);
		g_mutex_unlock(lock);
	}
}

int main(int argc, char **argv)
{
	target_init();
	if (argc > 1 && strcmp(argv[1], "busy") == 0) {
		for (int i = 0; i < 4; i++)
			spawn_busy("busy", contend, &mutex);
		serve(NULL);
	}
	g_mutex_lock(&mutex);
	g_rec_mutex_lock(&recursive);
	g_rw_lock_writer_lock(&written);
	g_rw_lock_reader_lock(&shared);
	/* Leaves the counter at 2, which is also what a contended mutex holds. */
	g_cond_signal(&cond);
	g_cond_signal(&cond);
	MUST(!g_once_init_enter(&initialised));
	wait_in("mutex", take_mutex, &mutex);
	/* These three point to a libc lock, which is the one that is waited for. */
	report_lock("recursive", recursive.p);
	spawn("recursive", take_recursive, &recursive);
	report_lock("reader", written.p);
	spawn("reader", take_shared, &written);
	report_lock("writer", shared.p);
	spawn("writer", take_exclusive, &shared);
	wait_in("condvar", await, &cond);
	wait_in("timed-condvar", await_until, &timed_cond);
	spawn("queue", pop, NULL);
	g_once(&once, initialise, NULL);
}
