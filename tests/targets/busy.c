/* Correct and busy use of libc's and the kernel's waits, in ways that resemble a hang. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/wait.h>

#include "target.h"

enum { WORKERS = 4 };

/* Shared with child processes. */
static struct {
	pthread_mutex_t mutexes[2];
	sem_t semaphores[2];
} * shared;

static const char *argument;
static __thread unsigned seed;

static void linger(void)
{
	usleep(rand_r(&seed) % 300);
}

static void init_mutexes(int type, int robustness, int scope)
{
	pthread_mutexattr_t attr;
	MUST(pthread_mutexattr_init(&attr) || pthread_mutexattr_settype(&attr, type) ||
	     pthread_mutexattr_setrobust(&attr, robustness) ||
	     pthread_mutexattr_setpshared(&attr, scope));
	for (int i = 0; i < 2; i++)
		MUST(pthread_mutex_init(&shared->mutexes[i], &attr));
}

FRAME static void nest(void (*take)(int lock), void (*drop)(int lock))
{
	take(0);
	linger();
	take(1);
	drop(0);
	linger();
	drop(1);
	for (int lock = 1; lock >= 0; lock--) {
		take(lock);
		linger();
		drop(lock);
	}
}

static void in_a_child(void (*body)(void))
{
	pid_t child = fork();
	MUST(child < 0);
	if (!child) {
		body();
		_exit(0);
	}
	int status;
	MUST(waitpid(child, &status, 0) != child || status);
}

static void take_mutex(int lock)
{
	int code = pthread_mutex_lock(&shared->mutexes[lock]);
	MUST(code == EOWNERDEAD ? pthread_mutex_consistent(&shared->mutexes[lock]) : code);
}

static void drop_mutex(int lock)
{
	MUST(pthread_mutex_unlock(&shared->mutexes[lock]));
}

static void mutexes(void)
{
	nest(take_mutex, drop_mutex);
}

static void *die_holding(void *unused)
{
	take_mutex(0);
	usleep(200);
	return unused;
}

static void in_a_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, body, arg) || pthread_join(thread, NULL));
}

/* The kernel hands on the lock of a dead owner. */
static void robust(void)
{
	mutexes();
	in_a_thread(die_holding, NULL);
}

static void recursive(void)
{
	take_mutex(0);
	take_mutex(0);
	linger();
	drop_mutex(0);
	linger();
	drop_mutex(0);
	mutexes();
}

static void processes(void)
{
	mutexes();
	in_a_child(mutexes);
}

/* Real cycles, each of which a timeout breaks. */
static void timed(void)
{
	mutexes();
	take_mutex(1);
	linger();
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += 3000000;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	if (pthread_mutex_timedlock(&shared->mutexes[0], &deadline) == 0)
		drop_mutex(0);
	drop_mutex(1);
}

static void *pass_through(void *mutex)
{
	MUST(pthread_mutex_lock(mutex) || pthread_mutex_unlock(mutex));
	return NULL;
}

/* The lock's memory is scribbled on or unmapped as soon as its waiter has left. */
static void short_lived(void)
{
	pthread_mutex_t *mutex = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t waiter;
	MUST(mutex == MAP_FAILED || pthread_mutex_init(mutex, NULL) || pthread_mutex_lock(mutex));
	MUST(pthread_create(&waiter, NULL, pass_through, mutex));
	linger();
	MUST(pthread_mutex_unlock(mutex) || pthread_join(waiter, NULL));
	MUST(pthread_mutex_destroy(mutex));
	memset(mutex, 0xa5, sizeof(pthread_mutex_t));
	linger();
	MUST(munmap(mutex, sizeof(pthread_mutex_t)));
}

static void condvar(void)
{
	static pthread_cond_t freed = PTHREAD_COND_INITIALIZER;
	static volatile bool taken;
	take_mutex(0);
	while (taken)
		MUST(pthread_cond_wait(&freed, &shared->mutexes[0]));
	taken = true;
	drop_mutex(0);
	linger();
	take_mutex(0);
	taken = false;
	MUST(pthread_cond_signal(&freed));
	drop_mutex(0);
}

static void take_semaphore(int lock)
{
	while (sem_wait(&shared->semaphores[lock]))
		MUST(errno != EINTR);
}

static void drop_semaphore(int lock)
{
	MUST(sem_post(&shared->semaphores[lock]));
}

static void *take_and_end(void *unused)
{
	take_semaphore(0);
	return unused;
}

/* One thread takes it and exits, and another gives it back. */
static void semaphores(void)
{
	nest(take_semaphore, drop_semaphore);
	in_a_thread(take_and_end, NULL);
	linger();
	drop_semaphore(0);
}

static void change_sysv(int lock, int by)
{
	struct sembuf change = {.sem_num = (unsigned short)lock, .sem_op = (short)by};
	while (semop(number_arg(argument, -1), &change, 1))
		MUST(errno != EINTR);
}

static void take_sysv(int lock)
{
	change_sysv(lock, -1);
}

static void drop_sysv(int lock)
{
	change_sysv(lock, 1);
}

static void take_first_sysv(void)
{
	take_sysv(0);
}

static void sysv(void)
{
	static pthread_mutex_t once = PTHREAD_MUTEX_INITIALIZER;
	if (pthread_mutex_trylock(&once) == 0) {
		drop_sysv(0);
		drop_sysv(1);
	}
	nest(take_sysv, drop_sysv);
	in_a_child(take_first_sysv);
	linger();
	drop_sysv(0);
}

static __thread int files[2];

static void with_files(void (*take)(int lock), void (*drop)(int lock))
{
	for (int i = 0; i < 2; i++) {
		char path[4096];
		snprintf(path, sizeof(path), "%s/%d", argument, i);
		files[i] = open(path, O_RDWR | O_CREAT, 0600);
		MUST(files[i] < 0);
	}
	nest(take, drop);
	MUST(close(files[0]) || close(files[1]));
}

static void take_flock(int lock)
{
	MUST(flock(files[lock], LOCK_EX));
}

static void drop_flock(int lock)
{
	MUST(flock(files[lock], LOCK_UN));
}

static void flocks(void)
{
	with_files(take_flock, drop_flock);
}

static void take_range(int lock)
{
	MUST(lockf(files[lock], F_LOCK, 1));
}

static void drop_range(int lock)
{
	MUST(lockf(files[lock], F_ULOCK, 1));
}

/* Long enough for a dump to reach the child before it ends. */
static void lock_ranges(void)
{
	for (int i = 0; i < 100; i++)
		with_files(take_range, drop_range);
}

static void ranges(void)
{
	in_a_child(lock_ranges);
}

/* Each side waits for the other, and the parent at last for an end of file and an exit. */
static void pipes(void)
{
	int down[2], up[2];
	char byte = 0;
	MUST(pipe(down) || pipe(up));
	pid_t child = fork();
	MUST(child < 0 || close(child ? up[1] : up[0]));
	for (int i = 0; i < 8; i++) {
		MUST(!child && read(down[0], &byte, 1) != 1);
		linger();
		MUST(write(child ? down[1] : up[1], &byte, 1) != 1);
		MUST(child && read(up[0], &byte, 1) != 1);
	}
	if (!child)
		_exit(0);
	MUST(read(up[0], &byte, 1) || waitpid(child, NULL, 0) != child);
	MUST(close(up[0]) || close(down[0]) || close(down[1]));
}

static void take_stream(int lock)
{
	flockfile(lock ? stderr : stdout);
}

static void drop_stream(int lock)
{
	funlockfile(lock ? stderr : stdout);
}

static void streams(void)
{
	nest(take_stream, drop_stream);
}

static pthread_barrier_t barrier;

static void once(void)
{
	static pthread_once_t control = PTHREAD_ONCE_INIT;
	MUST(pthread_once(&control, linger));
	if (pthread_barrier_wait(&barrier))
		control = (pthread_once_t)PTHREAD_ONCE_INIT;
	pthread_barrier_wait(&barrier);
}

static void arena(void)
{
	void *volatile blocks[64];
	for (size_t i = 0; i < COUNT(blocks); i++)
		blocks[i] = calloc(1, 2000 + (size_t)rand_r(&seed) % 60000);
	for (size_t i = 0; i < COUNT(blocks); i++)
		free(blocks[i]);
}

static const struct routine {
	const char *name;
	void (*round)(void);
	int type, robustness, scope;
} routines[] = {
	{.name = "mutex", .round = mutexes},
	{.name = "recursive", .round = recursive, .type = PTHREAD_MUTEX_RECURSIVE},
	{.name = "robust", .round = robust, .robustness = PTHREAD_MUTEX_ROBUST},
	{.name = "processes", .round = processes, .scope = PTHREAD_PROCESS_SHARED},
	{.name = "timed", .round = timed, .type = PTHREAD_MUTEX_ERRORCHECK},
	{.name = "short-lived", .round = short_lived},
	{.name = "condvar", .round = condvar},
	{.name = "semaphore", .round = semaphores},
	{.name = "sysv", .round = sysv},
	{.name = "flock", .round = flocks},
	{.name = "lockf", .round = ranges},
	{.name = "pipe", .round = pipes},
	{.name = "stdio", .round = streams},
	{.name = "once", .round = once},
	{.name = "arena", .round = arena},
};

FRAME static void repeat(void *routine)
{
	for (seed = (unsigned)own_tid();;)
		((const struct routine *)routine)->round();
}

/* busy ROUTINE [ARGUMENT]: sysv takes a set of two semaphores; flock and lockf, a directory. */
int main(int argc, char **argv)
{
	target_init();
	MUST(argc < 2);
	argument = argv[2];
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	MUST(shared == MAP_FAILED || pthread_barrier_init(&barrier, NULL, WORKERS));
	MUST(sem_init(&shared->semaphores[0], 0, 1) || sem_init(&shared->semaphores[1], 0, 1));
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, 1);
#endif
	for (const struct routine *routine = routines; routine < routines + COUNT(routines);
	     routine++) {
		if (strcmp(argv[1], routine->name) != 0)
			continue;
		init_mutexes(routine->type, routine->robustness, routine->scope);
		for (int i = 0; i < WORKERS; i++)
			spawn_busy("worker", repeat, (void *)routine);
		serve(NULL);
	}
	return 2;
}
