/*
 * A correct program that tempts a sampler to pair one moment's wait with another's counters.
 * Workers pass quickly from waiting for a mutex to sleeping with it, in a call that must not be
 * stopped. Meanwhile a contended rwlock has lockwatch go back to them for their registers.
 */
#include <sys/epoll.h>

#include "target.h"

enum { WORKERS = 8 };

static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t catalogue = PTHREAD_RWLOCK_INITIALIZER;
static volatile bool finished;

/* One that libc's calls do not save on the stack. */
#ifdef __aarch64__
#define UNSAVED_REGISTER "x28"
#else
#define UNSAVED_REGISTER "r15"
#endif

/* Only a stop would tell which rwlock it is going to release. */
FRAME static void serve_queue(void *arg)
{
	register void *shard __asm__(UNSAVED_REGISTER) = arg;
	int poller = epoll_create1(0);
	MUST(poller < 0);
	while (!finished) {
		__asm__("" : "+r"(shard));
		pthread_rwlock_rdlock(shard);
		pthread_mutex_lock(&queue);
		epoll_wait(poller, &(struct epoll_event){0}, 1, 2);
		pthread_mutex_unlock(&queue);
		__asm__("" : "+r"(shard));
		pthread_rwlock_unlock(shard);
		usleep(100);
	}
}

FRAME static void read_catalogue(void *unused)
{
	(void)unused;
	while (!finished) {
		pthread_rwlock_rdlock(&catalogue);
		usleep(80000);
		pthread_rwlock_unlock(&catalogue);
		usleep(100);
	}
}

FRAME static void write_catalogue(void *unused)
{
	(void)unused;
	while (!finished) {
		pthread_rwlock_wrlock(&catalogue);
		pthread_rwlock_unlock(&catalogue);
	}
}

FRAME static void load_cpu(void *unused)
{
	(void)unused;
	while (!finished)
		;
}

int main(int argc, char **argv)
{
	static pthread_rwlock_t shards[WORKERS];
	target_init();
	spawn_busy("reader", read_catalogue, NULL);
	spawn_busy("writer", write_catalogue, NULL);
	for (int i = 0; i < WORKERS; i++) {
		MUST(pthread_rwlock_init(&shards[i], NULL));
		spawn_busy("worker", serve_queue, &shards[i]);
	}
	for (int i = number_arg(argc > 1 ? argv[1] : NULL, 0); i > 0; i--)
		spawn_busy("load", load_cpu, NULL);
	serve(NULL);
}
