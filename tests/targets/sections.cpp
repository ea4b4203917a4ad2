// A standing scene for a profile: locks behind wrappers, each held for ever, with so many waiters.
//
//   cache_get 3, log_write 1: two unrelated locks behind Mutex::Lock
//   inlined_a 2, inlined_b 1: two more, behind a wrapper that is inlined
//   latch_a 2, latch_b 1:     and two behind a hand-written futex lock
//   shard_get, shard_put:     8 locks on the heap with 10 waiters, 3 of them for the first
//   buckets[4].lock:          1 each for two of them
//   model:                    1, while its holder computes in libm
//   archive:                  1, while its holder reads in zlib
//
// One more thread sleeps on a futex that is no lock of any kind.
#include <cmath>
#include <linux/futex.h>
#include <mutex>
#include <zlib.h>

#include "target.h"

// The holders come first, and stay.
static sem_t taken;
static volatile bool is_solved;

FRAME static void stay()
{
	sem_post(&taken);
	while (!is_solved)
		pause();
}

struct Mutex {
	pthread_mutex_t raw = PTHREAD_MUTEX_INITIALIZER;
	long times_taken = 0;

	FRAME void Lock()
	{
		MUST(pthread_mutex_lock(&raw));
		times_taken++;
	}
	FRAME void Unlock()
	{
		MUST(pthread_mutex_unlock(&raw));
	}
};

struct Guard {
	Mutex *mutex;

	FRAME explicit Guard(void *locked) : mutex(static_cast<Mutex *>(locked))
	{
		mutex->Lock();
	}
	FRAME ~Guard()
	{
		mutex->Unlock();
	}
};

__attribute__((always_inline)) static inline void enter(void *mutex)
{
	MUST(pthread_mutex_lock(static_cast<pthread_mutex_t *>(mutex)));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtins write through it
FRAME static void pin(int *word)
{
	while (__atomic_exchange_n(word, 2, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 2, nullptr);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
FRAME static void unpin(int *word)
{
	__atomic_store_n(word, 0, __ATOMIC_RELEASE);
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

#define SECTION(name, take, release)           \
	extern "C" FRAME void name(void *lock) \
	{                                      \
		take;                          \
		stay();                        \
		release;                       \
	}
SECTION(cache_get, Guard guard(lock), )
SECTION(log_write, Guard guard(lock), )
SECTION(shard_get, Guard guard(lock), )
SECTION(shard_put, Guard guard(lock), )
SECTION(inlined_a, enter(lock), pthread_mutex_unlock(static_cast<pthread_mutex_t *>(lock)))
SECTION(inlined_b, enter(lock), pthread_mutex_unlock(static_cast<pthread_mutex_t *>(lock)))
SECTION(latch_a, pin(static_cast<int *>(lock)), unpin(static_cast<int *>(lock)))
SECTION(latch_b, pin(static_cast<int *>(lock)), unpin(static_cast<int *>(lock)))
SECTION(bucket_add, std::unique_lock<std::mutex> guard(*static_cast<std::mutex *>(lock)), )

struct Bucket {
	long count;
	std::mutex lock;
} buckets[4];

static std::mutex model, archive;
static volatile double sum;

extern "C" FRAME void integrate()
{
	sem_post(&taken);
	for (long i = 0; !is_solved; i++)
		sum = sin(static_cast<double>(i % 100000));
}

extern "C" FRAME void fit_model(void * /*unused*/)
{
	std::lock_guard<std::mutex> guard(model);
	integrate();
}

extern "C" FRAME void load_archive(void * /*unused*/)
{
	std::lock_guard<std::mutex> guard(archive);
	int ends[2];
	MUST(pipe(ends) || sem_post(&taken));
	sum = gzgetc(gzdopen(ends[0], "r"));
}

extern "C" FRAME void await_signal(void *word)
{
	for (;;)
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, nullptr);
}

static void crowd(void (*section)(void *), void *lock, int waiters)
{
	spawn("holder", section, lock);
	MUST(sem_wait(&taken));
	while (waiters--)
		spawn("waiter", section, lock);
}

int main()
{
	target_init();
	MUST(sem_init(&taken, 0, 0));
	crowd(cache_get, new Mutex, 3);
	crowd(log_write, new Mutex, 1);
	crowd(inlined_a, calloc(1, sizeof(pthread_mutex_t)), 2);
	crowd(inlined_b, calloc(1, sizeof(pthread_mutex_t)), 1);
	crowd(latch_a, new int(), 2);
	crowd(latch_b, new int(), 1);
	auto *shards = new Mutex[8];
	for (int i = 0; i < 8; i++) {
		report_lock("shard", &shards[i].raw);
		crowd(i < 6 ? shard_get : shard_put, &shards[i], 1);
	}
	report_lock("hottest", &shards[0].raw);
	spawn("waiter", shard_get, shards);
	spawn("waiter", shard_put, shards);
	crowd(bucket_add, &buckets[1].lock, 1);
	crowd(bucket_add, &buckets[3].lock, 1);
	crowd(load_archive, nullptr, 1);
	spawn_busy("solver", fit_model, nullptr);
	MUST(sem_wait(&taken));
	spawn("waiter", fit_model, nullptr);
	spawn("sleeper", await_signal, new int());
	serve(nullptr);
}
