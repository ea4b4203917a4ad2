/* Locks in many kinds of C variable. Each is reported under the expression that names it. */
#include "target.h"

struct account {
	long balance;
	pthread_mutex_t lock;
};

typedef struct {
	pthread_mutex_t only;
} wrapper;

pthread_mutex_t plain;
struct account accounts[5];
static pthread_mutex_t grid[3][4][2];
static wrapper wrapped[2];

static struct {
	char tag;
	unsigned flag : 3;
	struct {
		int id;
		struct account rows[2][3];
	} shards[4];
	union {
		char padding[64];
		long words[8];
		pthread_mutex_t lock;
	} padded[3];
	struct {
		long count;
		pthread_mutex_t in_anonymous;
	};
	pthread_rwlock_t table;
	pthread_cond_t changed;
	sem_t slots;
	_Alignas(16) char storage[128];
} server;

static inline __attribute__((always_inline)) void inner(pthread_mutex_t *lock)
{
	MUST(AT("inner", pthread_mutex_lock(lock)));
}

static inline __attribute__((always_inline)) void outer(pthread_mutex_t *lock)
{
	AT("outer", inner(lock));
}

FRAME static void take(void *lock)
{
	AT("take", outer(lock));
}

static void take_rwlock(void *lock)
{
	MUST(pthread_rwlock_rdlock(lock));
}

static void take_semaphore(void *semaphore)
{
	MUST(sem_wait(semaphore));
}

static void await_change(void *condition)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	MUST(pthread_mutex_lock(&lock));
	for (;;)
		MUST(pthread_cond_wait(condition, &lock));
}

static void contend(const char *name, pthread_mutex_t *lock)
{
	MUST(pthread_mutex_init(lock, NULL));
	MUST(pthread_mutex_lock(lock));
	report_lock(name, lock);
	spawn("waiter", take, lock);
}

#define CONTEND(lock) contend(#lock, &(lock))

static void with_local(void)
{
	static struct account local[2];
	contend("with_local::local[1].lock", &local[1].lock);
}

int main(void)
{
	target_init();
	CONTEND(plain);
	CONTEND(accounts[0].lock);
	CONTEND(accounts[3].lock);
	CONTEND(grid[0][0][0]);
	CONTEND(grid[2][1][1]);
	CONTEND(wrapped[1].only);
	CONTEND(server.shards[2].rows[1][2].lock);
	CONTEND(server.padded[1].lock);
	CONTEND(server.in_anonymous);
	contend("server.storage+0x10", (pthread_mutex_t *)(server.storage + 16));
	with_local();

	MUST(pthread_rwlock_init(&server.table, NULL));
	MUST(pthread_rwlock_wrlock(&server.table));
	report_lock("server.table", &server.table);
	spawn("reader", take_rwlock, &server.table);
	MUST(sem_init(&server.slots, 0, 0));
	report_lock("server.slots", &server.slots);
	spawn("consumer", take_semaphore, &server.slots);
	MUST(pthread_cond_init(&server.changed, NULL));
	report_lock("server.changed", &server.changed);
	spawn("listener", await_change, &server.changed);
	serve(NULL);
}
