/* Holders that the code ahead of them does not give away at once, and threads that only seem to
   hold. In each scene one "holder" has the lock that "waiter" wants. */
#include <malloc.h>

#include "target.h"

struct table {
	pthread_rwlock_t lock;
	int rows;
};

static struct table shared = {PTHREAD_RWLOCK_INITIALIZER, 0};
static pthread_mutex_t other = PTHREAD_MUTEX_INITIALIZER;
static sem_t arrived, started;
static void *volatile kept, *volatile fence;
static volatile bool done;

FRAME static void count_row(void)
{
	shared.rows++;
}

void (*hooks[])(void) = {count_row, count_row, count_row, NULL};

FRAME static void *allocate_or_hang(size_t size)
{
	void *memory = valloc(size);
	if (memory)
		return memory;
	say("out of memory");
	for (;;)
		;
}

FRAME static void add_row(struct table *table)
{
	pthread_rwlock_wrlock(&table->lock);
	table->rows++;
	pthread_rwlock_unlock(&table->lock);
	kept = table;
}

#define READER(name, work)                   \
	FRAME static void name(void *lock)   \
	{                                    \
		pthread_rwlock_rdlock(lock); \
		sem_post(&arrived);          \
		work;                        \
		pthread_rwlock_unlock(lock); \
	}

READER(calls_through_table, pause(); for (int i = 0; hooks[i]; i++) hooks[i]())
READER(may_never_return, pause(); kept = allocate_or_hang(16))
READER(takes_new_lock, pause(); add_row(calloc(1, sizeof(struct table))))
READER(
	is_in_other_calls, while (!done) {
		pthread_mutex_lock(&other);
		pthread_mutex_unlock(&other);
	})
READER(never_unlocks, sleep_forever())

/* It has given the lock back in a function that left no frame. */
__attribute__((noinline)) static void release_and_rest(void *lock)
{
	pthread_rwlock_unlock(lock);
	sem_post(&arrived);
	pause();
}

FRAME static void released_out_of_sight(void *lock)
{
	pthread_rwlock_rdlock(lock);
	release_and_rest(lock);
}

FRAME static void only_tried(void *lock)
{
	bool got = pthread_rwlock_trywrlock(lock) == 0;
	sem_post(&arrived);
	pause();
	done = got;
}

static void write_table(void *lock)
{
	pthread_rwlock_wrlock(lock);
	pthread_rwlock_unlock(lock);
}

static void reader(char **args)
{
	static const struct {
		const char *name;
		void (*body)(void *);
	} holders[] = {{"table", calls_through_table},
		       {"endless", may_never_return},
		       {"new-lock", takes_new_lock},
		       {"other-calls", is_in_other_calls},
		       {"never", never_unlocks}};
	spawn("innocent", released_out_of_sight, &shared.lock);
	sem_wait(&arrived);
	for (size_t i = 0; i < COUNT(holders); i++)
		if (strcmp(args[0], holders[i].name) == 0)
			launch_thread("holder", holders[i].body, &shared.lock,
				      holders[i].body == is_in_other_calls);
	sem_wait(&arrived);
	spawn("innocent", only_tried, &shared.lock);
	sem_wait(&arrived);
	spawn("waiter", write_table, &shared.lock);
}

static void allocate_in_handler(int number)
{
	(void)number;
	kept = malloc(8192); /* NOLINT(bugprone-signal-handler,cert-sig30-c): the bug under test */
}

FRAME static void corrupt_and_free(void *unused)
{
	(void)unused;
	char *volatile block = malloc(40000);
	fence = malloc(40000);
	((size_t *)fence)[-1] = 1; /* the next chunk's size */
	free(block);
}

static void crash_in_free(char **args)
{
	(void)args;
	signal(SIGABRT, allocate_in_handler);
	spawn("holder", corrupt_and_free, NULL);
}

static void grow(void *block)
{
	sem_post(&started);
	sem_wait(&arrived);
	kept = realloc(block, 50000);
}

static ssize_t hold_in_write(void *cookie, const char *text, size_t size)
{
	(void)cookie, (void)text, (void)size;
	static int lines;
	/* The first line comes before malloc_stats takes the lock, in some releases. */
	if (++lines == 2) {
		sem_post(&arrived);
		pause();
	}
	return (ssize_t)size;
}

FRAME static void print_statistics(void *unused)
{
	(void)unused;
	malloc_stats();
}

static void wait_in_realloc(char **args)
{
	(void)args;
	static char input[256]; /* so that reading commands allocates nothing */
	MUST(setvbuf(stdin, input, _IOFBF, sizeof(input)));
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = hold_in_write});
	MUST(setvbuf(stderr, NULL, _IONBF, 0));
	spawn("waiter", grow, malloc(3000));
	sem_wait(&started); /* a thread frees its own arguments, which needs the arena */
	spawn("holder", print_statistics, NULL);
}

int main(int count, char **argv)
{
	static const struct scenario scenarios[] = {
		{"reader", reader}, {"crash", crash_in_free}, {"realloc", wait_in_realloc}};
	(void)count;
	MUST(sem_init(&arrived, 0, 0) || sem_init(&started, 0, 0));
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
