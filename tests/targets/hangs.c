/* Hangs that are not a cycle of two plain mutexes. Builds against glibc 2.17 too. */
#include <stddef.h>
#include <sys/mman.h>

#include "scenes.h"

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static pthread_once_t setup_once = PTHREAD_ONCE_INIT;
static const char *variant = "";
static sem_t go;

static bool has(const char *word)
{
	return strstr(variant, word);
}

static void make_mutex(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;
	pthread_mutexattr_init(&attributes);
	if (has("recursive"))
		pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	if (has("robust"))
		pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	if (has("inherit"))
		pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	MUST(pthread_mutex_init(mutex, &attributes));
}

static void begin(char **args)
{
	variant = args[0] ? args[0] : "";
	make_mutex(&state_lock);
	report_lock("state_lock", &state_lock);
}

/* Takes the kind of lock that the variant names. */
FRAME static void take(void *mutex)
{
	static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
	struct timespec deadline = in_an_hour(CLOCK_REALTIME);
	if (has("rwlock"))
		pthread_rwlock_wrlock(&table_lock);
	else if (has("stdio"))
		flockfile(stderr);
	else if (has("timed"))
		pthread_mutex_timedlock(mutex, &deadline);
	else if (pthread_mutex_lock(mutex) == EOWNERDEAD)
		say("thread heir %d", own_tid());
}

FRAME static void hold(void *mutex)
{
	take(mutex);
	arrive_and_sleep();
}

FRAME static void want(void *mutex)
{
	arrive();
	take(mutex);
	sleep_forever();
}

static pthread_t park_waiter(void *mutex)
{
	pthread_t thread = spawn_and_await("waiter", want, mutex);
	await_sleep();
	return thread;
}

static void forked(char **args)
{
	begin(args);
	spawn_and_await("holder", hold, &state_lock);
	pid_t child = fork();
	if (child) {
		say("thread child %d", child);
		return;
	}
	take(&state_lock);
	_exit(1);
}

FRAME static void join(void *thread)
{
	arrive();
	pthread_join((pthread_t)thread, NULL);
}

FRAME static void shut_down(void *mutex)
{
	take(mutex);
	pthread_t worker = park_waiter(mutex);
	struct timespec deadline = in_an_hour(CLOCK_REALTIME);
	if (has("nested"))
		worker = spawn("manager", join, (void *)worker);
	if (has("deadline"))
		pthread_timedjoin_np(worker, NULL, &deadline);
	else
		pthread_join(worker, NULL);
}

static void joining(char **args)
{
	begin(args);
	spawn("holder", shut_down, &state_lock);
}

FRAME static void nap(void *unused)
{
	(void)unused;
	sleep_forever();
}

FRAME static void hold_and_join(void *thread)
{
	take(&state_lock);
	join(thread);
}

/* The holder joins a thread that joins a thread, and so on to one that sleeps. */
static void chain(char **args)
{
	pthread_t last = spawn("root", nap, NULL);
	for (int i = number_arg(args[0], 0); i > 0; i--)
		last = spawn_and_await("link", join, (void *)last);
	spawn_and_await("holder", hold_and_join, (void *)last);
	park_waiter(&state_lock);
}

FRAME static void set_up(void);

FRAME static void need_set_up(void *mutex)
{
	if (mutex) {
		take(mutex);
		spawn_and_await("waiter", need_set_up, NULL);
	}
	pthread_once(&setup_once, set_up);
}

FRAME static void set_up(void)
{
	if (has("again"))
		need_set_up(NULL);
	else
		want(&state_lock);
}

static void once(char **args)
{
	begin(args);
	spawn("holder", need_set_up, has("again") ? NULL : &state_lock);
}

FRAME static void await_work(void *unused)
{
	(void)unused;
	struct timespec deadline = in_an_hour(CLOCK_REALTIME);
	pthread_mutex_lock(&state_lock);
	for (arrive();;)
		if (has("timed"))
			pthread_cond_timedwait(&work_ready, &state_lock, &deadline);
		else
			pthread_cond_wait(&work_ready, &state_lock);
}

/* The signal comes before anyone waits, so it wakes nobody. */
static void unheard(char **args)
{
	begin(args);
	pthread_cond_signal(&work_ready);
	for (int i = 0; i < 3; i++)
		spawn_and_await("waiter", await_work, NULL);
}

/* Unlocks without the wake-up. */
static void lost(char **args)
{
	begin(args);
	take(&state_lock);
	for (int i = has("many") ? 3 : 1; i > 0; i--)
		park_waiter(&state_lock);
	if (has("stdio"))
		memset(stderr->_lock, 0, 16);
	else
		make_mutex(&state_lock);
}

FRAME static void work_until_told(void *mutex)
{
	take(mutex);
	arrive();
	sem_wait(&go);
}

static void abandoned(char **args)
{
	begin(args);
	pthread_t worker = spawn_and_await("holder", work_until_told, &state_lock);
	/* A later waiter would be given the dead thread's pthread_t, and with that its streams. */
	bool waiter_first = has("stdio") || has("watched");
	if (waiter_first)
		park_waiter(&state_lock);
	if (has("watched")) {
		say("ready");
		getchar();
	}
	if (has("cancel"))
		pthread_cancel(worker);
	else
		sem_post(&go);
	MUST(pthread_join(worker, NULL));
	if (!waiter_first)
		park_waiter(&state_lock);
	if (has("robust"))
		spawn("second", want, &state_lock);
}

static void overwritten(char **args)
{
	enum { PAGE = 4096 };
	begin(args);
	pthread_mutex_t *mutex =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (has("stray"))
		memcpy(mutex, "not a lock: text", offsetof(pthread_mutex_t, __data.__kind));
	else if (has("ownerless"))
		*(int *)mutex = 1;
	else
		take(mutex);
	park_waiter(mutex);
	if (has("poisoned"))
		memset(mutex, 0xa5, sizeof(pthread_mutex_t));
	if (has("unmapped"))
		munmap(mutex, PAGE);
	if (has("stdio"))
		memset(stderr->_lock, 0xa5, 2 * sizeof(int) + sizeof(void *));
}

FRAME static void flush(void *stream)
{
	arrive();
	fflush(stream);
}

FRAME static void read_stream(void *stream)
{
	char bytes[16];
	arrive();
	MUST(fread(bytes, 1, sizeof(bytes), stream));
}

FRAME static void open_file(void *path)
{
	fclose(fopen(path, "r"));
}

static void reader(char **args)
{
	begin(args);
	spawn_and_await("holder", read_stream, stdin);
	await_sleep();
	spawn_and_await("waiter", flush, has("all") ? NULL : stdin);
	await_sleep();
	if (has("all"))
		spawn("opener", open_file, "/dev/null");
	say("ready");
	sleep_forever();
}

static pthread_mutex_t *ring;
static long ring_size;

/* Through a pointer, the argument cannot be read from the calling code. */
static int (*volatile lock_indirectly)(pthread_mutex_t *) = pthread_mutex_lock;

FRAME static void take_neighbour(void *index)
{
	pthread_mutex_t *next = &ring[((long)index + 1) % ring_size];
	pthread_mutex_lock(&ring[(long)index]);
	arrive();
	sem_wait(&go);
	arrive();
	if (has("indirect"))
		lock_indirectly(next);
	else
		pthread_mutex_lock(next);
}

static void cycle(char **args)
{
	begin(args);
	ring_size = number_arg(args[1], 2);
	ring = calloc((size_t)ring_size, sizeof(pthread_mutex_t));
	for (long i = 0; i < ring_size; i++) {
		make_mutex(&ring[i]);
		spawn_and_await("member", take_neighbour, (void *)i);
	}
	for (long i = 0; i < ring_size; i++) {
		sem_post(&go);
		await_arrival();
		await_sleep();
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{"forked", forked},	  {"joining", joining},		{"chain", chain},
		{"once", once},		  {"unheard", unheard},		{"lost", lost},
		{"abandoned", abandoned}, {"overwritten", overwritten}, {"reader", reader},
		{"cycle", cycle},
	};
	(void)argc;
	scenes_init();
	MUST(sem_init(&go, 0, 0));
	/* Old glibc would map this later, into the hole that a scenario has left on purpose. */
	static char input[BUFSIZ];
	MUST(setvbuf(stdin, input, _IOFBF, sizeof(input)));
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
