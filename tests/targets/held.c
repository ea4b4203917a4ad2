/* Locks that are held while nobody waits, among things that only look like them. */
#include <sys/mman.h>

#include "target.h"

enum { UNTOUCHED_BYTES = 64 << 20, NOISE_WORDS = 1 << 18 };

struct account {
	long long balance[4];
	pthread_mutex_t lock;
};

struct account accounts[5];
pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER, abandoned = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t read_held = PTHREAD_RWLOCK_INITIALIZER, free_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
int lookalike[sizeof(pthread_mutex_t) / sizeof(int)] __attribute__((aligned(8)));
void *volatile kept;
static void *untouched;
static sem_t done;

static pthread_mutex_t *take(const char *name, void *memory, int type, int robust, int protocol)
{
	pthread_mutexattr_t how;
	pthread_mutexattr_init(&how);
	pthread_mutexattr_settype(&how, type);
	pthread_mutexattr_setrobust(&how, robust);
	pthread_mutexattr_setprotocol(&how, protocol);
	MUST(pthread_mutex_init(memory, &how));
	MUST(pthread_mutex_lock(memory));
	report_lock(name, memory);
	return memory;
}

static void *map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
	MUST(memory == MAP_FAILED);
	return memory;
}

static void *new_mutex(void)
{
	return kept = calloc(1, sizeof(pthread_mutex_t));
}

FRAME static void copy_to_dead_stack(const pthread_mutex_t *mutex)
{
	pthread_mutex_t copies[1024];
	memcpy(&copies[0], mutex, sizeof(pthread_mutex_t));
	kept = copies;
	kept = NULL;
}

FRAME static void copy_to_freed_memory(const pthread_mutex_t *mutex)
{
	static const size_t sizes[] = {96, 96, 96, 96, 96, 96, 96, 96, 96, 96, 600, 5000, 20000};
	char *blocks[COUNT(sizes)];
	for (size_t i = 0; i < COUNT(sizes); i++) {
		kept = blocks[i] = calloc(1, sizes[i]);
		MUST(!blocks[i]);
		memcpy(blocks[i] + 48, mutex, sizeof(pthread_mutex_t));
		kept = calloc(1, 200);
	}
	for (size_t i = 0; i < COUNT(sizes); i++) {
		kept = blocks[i];
		free(kept);
	}
}

static void make_noise(void)
{
	unsigned *words = map(sizeof(*words) * NOISE_WORDS * 3, MAP_PRIVATE), seed = 1;
	for (size_t i = 0; i < NOISE_WORDS; i++) {
		words[i] = (unsigned)rand_r(&seed) % 3;
		words[NOISE_WORDS + i] = rand_r(&seed) % 2 ? (unsigned)own_tid() : 0;
		words[NOISE_WORDS + NOISE_WORDS + i] = (unsigned)rand_r(&seed) * 2654435761U;
	}
}

static void keeper(void *unused)
{
	(void)unused;
	pthread_mutex_t local;
	take("stack", &local, PTHREAD_MUTEX_NORMAL, 0, 0);
	take("static", &accounts[3].lock, PTHREAD_MUTEX_NORMAL, 0, 0);
	take("recursive", new_mutex(), PTHREAD_MUTEX_RECURSIVE, 0, 0);
	take("errorcheck", new_mutex(), PTHREAD_MUTEX_ERRORCHECK, 0, 0);
	take("adaptive", new_mutex(), PTHREAD_MUTEX_ADAPTIVE_NP, 0, 0);
	take("robust", new_mutex(), PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, 0);
	take("inherit", new_mutex(), PTHREAD_MUTEX_NORMAL, 0, PTHREAD_PRIO_INHERIT);
	take("mapped", map(4096, MAP_PRIVATE), PTHREAD_MUTEX_NORMAL, 0, 0);
	take("shared", map(4096, MAP_SHARED), PTHREAD_MUTEX_NORMAL, 0, 0);
	pthread_rwlock_t *written = kept = calloc(1, sizeof(*written));
	MUST(pthread_rwlock_wrlock(written));
	report_lock("written", written);
	MUST(pthread_rwlock_rdlock(&read_held));
	report_lock("read_held", &read_held);

	memcpy(lookalike, &local, sizeof(lookalike));
	copy_to_freed_memory(&local);
	copy_to_dead_stack(&local);
	make_noise();
	sem_post(&done);
	sleep_forever();
}

static void *leave(void *robust)
{
	take("abandoned", &abandoned, PTHREAD_MUTEX_NORMAL, 0, 0);
	take("owner_died", robust, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, 0);
	return NULL;
}

static void idle(void *unused)
{
	(void)unused;
	pthread_mutex_lock(&idle_lock);
	for (;;)
		pthread_cond_wait(&never, &idle_lock);
}

static void count_resident(const char *command)
{
	(void)command;
	static unsigned char pages[UNTOUCHED_BYTES / 4096];
	MUST(mincore(untouched, UNTOUCHED_BYTES, pages));
	int count = 0;
	for (size_t i = 0; i < COUNT(pages); i++)
		count += pages[i] & 1;
	say("resident %d", count);
}

int main(void)
{
	target_init();
	/* Or stdio would take its buffer from the freed blocks, with a copy still in it. */
	static char input[BUFSIZ];
	setvbuf(stdin, input, _IOFBF, sizeof(input));
	untouched = map(UNTOUCHED_BYTES, MAP_SHARED);
	sem_init(&done, 0, 0);
	spawn("idle", idle, NULL);
	spawn("keeper", keeper, NULL);
	sem_wait(&done);
	pthread_t leaver;
	MUST(pthread_create(&leaver, NULL, leave, new_mutex()));
	MUST(pthread_join(leaver, NULL));
	copy_to_freed_memory(&accounts[3].lock);
	serve(count_resident);
}
