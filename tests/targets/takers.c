/*
 * A "taker" keeps something that the main thread, or a "waiter", wants.
 * Usage: takers SCENARIO hung|healthy [SEMAPHORE-SET]
 */
#include <fcntl.h>
#include <poll.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/sem.h>
#include <uv.h>

#include "target.h"

static bool healthy;
static sem_t *semaphore, filled;
static int set, taken[2];

static void announce_and_keep(void)
{
	MUST(write(taken[1], "", 1) != 1);
	if (healthy)
		usleep(2000);
	else
		sleep(3600);
}

static void await_taker(void)
{
	char byte;
	MUST(read(taken[0], &byte, 1) != 1 || fcntl(taken[1], F_SETFL, O_NONBLOCK));
	say("ready");
}

static void fork_taker(void (*body)(void *))
{
	pid_t pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
		body(NULL);
		_exit(0);
	}
	say("thread taker %d", pid);
	await_taker();
}

FRAME static void keep_semaphore(void *unused)
{
	(void)unused;
	sem_wait(semaphore);
	announce_and_keep();
	sem_post(semaphore);
}

FRAME static void visit_semaphore(void)
{
	for (;; usleep(1000)) {
		sem_wait(semaphore);
		sem_post(semaphore);
	}
}

static void posix(void)
{
	static sem_t private;
	MUST(sem_init(semaphore = &private, 0, 1));
	spawn("taker", keep_semaphore, NULL);
	await_taker();
	visit_semaphore();
}

static void named(void)
{
	char name[32];
	snprintf(name, sizeof(name), "/lockwatch-test-%d", getpid());
	semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 1);
	MUST(semaphore == SEM_FAILED || sem_unlink(name));
	fork_taker(keep_semaphore);
	visit_semaphore();
}

/* It posts a semaphore after each wait too, but another one. */
FRAME static void consume(void *unused)
{
	static sem_t emptied;
	for ((void)unused;; sem_post(&emptied))
		sem_wait(&filled);
}

static void queue(void)
{
	MUST(sem_init(&filled, 0, 0));
	spawn("waiter", consume, NULL);
	say("ready");
	sleep_forever();
}

static void adjust(short by)
{
	MUST(semop(set, &(struct sembuf){0, by, SEM_UNDO}, 1));
}

static void keep_system_v(void *unused)
{
	(void)unused;
	adjust(-1);
	announce_and_keep();
	adjust(1);
	sleep_forever();
}

static void system_v(void)
{
	MUST(semctl(set, 0, SETVAL, 1));
	fork_taker(keep_system_v);
	for (;; usleep(1000)) {
		adjust(-1);
		adjust(1);
	}
}

static void keep_file(void *unused)
{
	(void)unused;
	int fd = open("lock", O_RDWR | O_CREAT, 0600);
	MUST(flock(fd, LOCK_EX));
	announce_and_keep();
	MUST(flock(fd, LOCK_UN));
	sleep_forever();
}

FRAME static void retry_file(void)
{
	for (int fd = open("lock", O_RDWR);; usleep(30000))
		if (flock(fd, LOCK_EX | LOCK_NB) == 0)
			flock(fd, LOCK_UN);
}

static void retried(void)
{
	fork_taker(keep_file);
	retry_file();
}

static volatile sig_atomic_t try_is_over;

static void end_try(int signal)
{
	try_is_over = signal;
}

/* Its first try lasts until SIGUSR1, so that a look is sure to catch it there. */
FRAME static void slow_try(void)
{
	signal(SIGUSR1, end_try);
	fork_taker(keep_file);
	while (!try_is_over)
		;
	retry_file();
}

static void visit_mutex(void *mutex)
{
	pthread_mutex_lock(mutex);
	sleep_forever();
}

/* Another wait begins the settle time before this one has been seen. */
static void late_try(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	spawn("bystander", visit_mutex, &mutex);
	spawn("bystander", visit_mutex, &mutex);
	slow_try();
}

static sqlite3 *connect_to_store(const char *then)
{
	sqlite3 *store;
	MUST(sqlite3_open("store", &store) || sqlite3_busy_timeout(store, 3600000) ||
	     sqlite3_exec(store, then, NULL, NULL, NULL));
	return store;
}

static const char *journal = "create table t(x); begin immediate";

static void keep_transaction(void *unused)
{
	(void)unused;
	sqlite3 *store = connect_to_store(journal);
	announce_and_keep();
	MUST(sqlite3_exec(store, "commit", NULL, NULL, NULL));
	sleep_forever();
}

static void sqlite(void)
{
	fork_taker(keep_transaction);
	connect_to_store("insert into t values(1)");
	sleep_forever();
}

static void sqlite_wal(void)
{
	journal = "pragma journal_mode=wal; create table t(x); begin immediate";
	sqlite();
}

static void sqlite_own(void)
{
	connect_to_store(healthy ? "create table t(x)" : journal);
	say("ready");
	connect_to_store("insert into t values(1)");
	sleep_forever();
}

static void block_every_signal(void *unused)
{
	(void)unused;
	unsigned long all = ~0UL;
	MUST(!healthy && syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, 8));
	MUST(write(taken[1], "", 1) != 1);
	sleep_forever();
}

static void rest(void *unused)
{
	(void)unused;
	sleep_forever();
}

static void setxid(void)
{
	spawn("bystander", rest, NULL);
	spawn("taker", block_every_signal, NULL);
	await_taker();
	MUST(setgid(getgid()));
	sleep_forever();
}

static void lock_in_pool(uv_work_t *request)
{
	(void)request;
	report_thread("waiter");
	flock(open("lock", O_RDWR), healthy ? LOCK_SH : LOCK_EX);
}

static void tick(uv_timer_t *timer)
{
	(void)timer;
}

static void pool(void)
{
	static uv_work_t requests[4];
	static uv_timer_t timer;
	MUST(flock(open("lock", O_RDWR | O_CREAT, 0600), LOCK_SH));
	for (size_t i = 0; i < COUNT(requests); i++) {
		say("spawn waiter");
		uv_queue_work(uv_default_loop(), &requests[i], lock_in_pool, NULL);
	}
	uv_timer_init(uv_default_loop(), &timer);
	uv_timer_start(&timer, tick, 3600000, 0);
	say("ready");
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = {{"posix", posix},	  {"named", named},	      {"queue", queue},
		      {"sysv", system_v}, {"retried", retried},	      {"sqlite", sqlite},
		      {"setxid", setxid}, {"sqlite-wal", sqlite_wal}, {"sqlite-own", sqlite_own},
		      {"pool", pool},	  {"slow-try", slow_try},     {"late-try", late_try}};
	MUST(argc < 3 || pipe(taken));
	target_init();
	healthy = strcmp(argv[2], "healthy") == 0;
	set = number_arg(argv[3], 0);
	for (size_t i = 0; i < COUNT(scenes); i++)
		if (strcmp(argv[1], scenes[i].name) == 0)
			scenes[i].play();
	return 1;
}
