/* Processes that change under the sampler's feet. In each, a thread waits for the holder's lock. */
#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "target.h"

static pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_long rounds;
static char **own_argv;

FRAME static void wait_for_holder(void *begun)
{
	sem_post(begun);
	pthread_mutex_lock(&the_mutex);
}

FRAME static void hold(void *held)
{
	pthread_mutex_lock(&the_mutex);
	sem_post(held);
	sleep_forever();
}

static void report(const char *command)
{
	say("%s rounds=%ld", command, (long)rounds);
}

static void *brief_life(void *arg)
{
	rounds++;
	return arg;
}

FRAME static void make_threads(void *arg)
{
	for (pthread_t threads[8];;) {
		for (size_t i = 0; i < COUNT(threads); i++)
			MUST(pthread_create(&threads[i], NULL, brief_life, arg));
		for (size_t i = 0; i < COUNT(threads); i++)
			MUST(pthread_join(threads[i], NULL));
	}
}

static void thread_churn(char **args)
{
	spawn_busy("churn", make_threads, args);
	serve(report);
}

FRAME static void load_and_unload(void *path)
{
	for (;; rounds++) {
		void *library = dlopen(path, RTLD_NOW);
		MUST(!library || dlclose(library));
	}
}

/* dlopen-churn PLUGIN */
static void dlopen_churn(char **args)
{
	spawn_busy("churn", load_and_unload, args[0]);
	serve(report);
}

FRAME static void make_children(void *arg)
{
	for (char *words[] = {own_argv[0], "exit", NULL};; rounds++) {
		pid_t child = arg ? fork() : -1;
		if (child == 0)
			_exit(0);
		MUST(child < 0 && posix_spawn(&child, words[0], NULL, NULL, words, environ));
		int status;
		MUST(waitpid(child, &status, 0) != child || status);
	}
}

static void fork_churn(char **args)
{
	spawn_busy("fork", make_children, args);
	spawn_busy("spawn", make_children, NULL);
	serve(report);
}

/* Takes a new name, and waits for a new lock. */
static void *visit(void *mutex)
{
	char name[16];
	snprintf(name, sizeof(name), "job-%ld", (long)rounds++);
	prctl(PR_SET_NAME, name);
	MUST(pthread_mutex_lock(mutex) || pthread_mutex_unlock(mutex));
	return NULL;
}

struct session {
	pthread_mutex_t lock;
};

static struct session *sessions[1 << 16];

FRAME static void open_sessions(void *path)
{
	for (size_t i = 0;; i = (i + 1) % COUNT(sessions)) {
		struct session *session = sessions[i] = sessions[i] ?: calloc(1, sizeof(*session));
		void *library = dlopen(path, RTLD_NOW);
		pthread_t visitor;
		MUST(!session || !library || pthread_mutex_lock(&session->lock));
		MUST(pthread_create(&visitor, NULL, visit, &session->lock));
		usleep(2000);
		MUST(pthread_mutex_unlock(&session->lock) || pthread_join(visitor, NULL));
		MUST(dlclose(library));
	}
}

/* novelty PLUGIN: ever new threads, names, locks and mappings. */
static void novelty(char **args)
{
	spawn_busy("churn", open_sessions, args[0]);
	serve(report);
}

static sem_t alarm_bell;
static pthread_mutex_t brief_mutex = PTHREAD_MUTEX_INITIALIZER;

FRAME static void sleep_then_wait(void *arg)
{
	(void)arg;
	MUST(sem_wait(&alarm_bell));
	say("woke %d", own_tid());
	MUST(pthread_mutex_lock(&brief_mutex) || pthread_mutex_unlock(&brief_mutex));
	say("passed");
	sleep_forever();
}

static void wake_or_release(const char *command)
{
	if (strcmp(command, "wake") == 0)
		MUST(pthread_mutex_lock(&brief_mutex) || sem_post(&alarm_bell));
	else
		MUST(pthread_mutex_unlock(&brief_mutex));
}

/* On "wake", one of many sleepers wakes and waits for a lock until "release". */
static void dormitory(char **args)
{
	MUST(sem_init(&alarm_bell, 0, 0));
	for (int i = 0; i < 100; i++)
		spawn("sleeper", sleep_then_wait, args);
	serve(wake_or_release);
}

static void load_plugin(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	MUST(!library);
	spawn("plugin", (void (*)(void *))dlsym(library, "plugin_wait"), &the_mutex);
}

/* Loads each plugin whose path it reads, and waits inside it. */
static void late_dlopen(char **args)
{
	(void)args;
	serve(load_plugin);
}

static void exec_program(const char *path)
{
	execl(path, path, "cycle", (char *)NULL);
	MUST(errno);
}

/* Becomes the program whose path it reads. */
static void late_exec(char **args)
{
	(void)args;
	serve(exec_program);
}

/* An exec by a thread other than main kills the rest, and gives it main's TID. */
static void *exec_again(void *arg)
{
	usleep(3000);
	execl(own_argv[0], own_argv[0], "exec-again", (char *)NULL);
	MUST(errno);
	return arg;
}

__attribute__((noreturn)) static void *count_forever(void *arg)
{
	for ((void)arg;;)
		rounds++;
}

/* By the main thread or another, at random. */
__attribute__((noreturn)) static void exec_forever(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	bool by_main = now.tv_nsec / 1000 % 2;
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, by_main ? count_forever : exec_again, NULL));
	count_forever(by_main ? exec_again(NULL) : NULL);
}

static void exec_churn(char **args)
{
	(void)args;
	say("ready");
	exec_forever();
}

static void serve_commands(void *arg)
{
	(void)arg;
	serve(report);
}

static void main_exits(char **args)
{
	spawn("server", serve_commands, args);
	pthread_exit(NULL);
}

static void *pass_baton(void *arg)
{
	pthread_t next;
	rounds++;
	MUST(pthread_create(&next, NULL, pass_baton, arg) || pthread_detach(next));
	return NULL;
}

/* No thread lasts: each starts the next, and exits. */
__attribute__((noreturn)) static void relay(void)
{
	target_init();
	say("ready");
	pthread_exit(pass_baton(NULL));
}

static volatile bool dismissed;

FRAME static void run_until_dismissed(void *arg)
{
	for ((void)arg; !dismissed;)
		rounds++;
}

static void dismiss(const char *command)
{
	(void)command;
	dismissed = true;
}

static void serve_dismissal(void *arg)
{
	(void)arg;
	serve(dismiss);
}

/* The main thread exits, and the oldest of the others runs until any command comes. */
static void mortal(char **args)
{
	spawn("server", serve_dismissal, args);
	pthread_exit(NULL);
}

static int linger(void *arg)
{
	(void)arg;
	sleep_forever();
}

/* The parent of a vfork cannot be stopped until the child ends, and this child never does. */
FRAME static void vfork_parent(void *arg)
{
	static char stack[64 * 1024] __attribute__((aligned(16)));
	int child = clone(linger, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, arg);
	MUST(waitpid(child, NULL, 0) != child);
	say("child-ended");
}

static void stuck_in_vfork(char **args)
{
	spawn("parent", vfork_parent, args);
	serve(report);
}

static void undumpable(char **args)
{
	(void)args;
	MUST(prctl(PR_SET_DUMPABLE, 0));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{"thread-churn", thread_churn},
		{"dlopen-churn", dlopen_churn},
		{"exec-churn", exec_churn},
		{"late-dlopen", late_dlopen},
		{"late-exec", late_exec},
		{"main-exits", main_exits},
		{"vfork", stuck_in_vfork},
		{"undumpable", undumpable},
		{"fork-churn", fork_churn},
		{"novelty", novelty},
		{"mortal", mortal},
		{"dormitory", dormitory},
	};
	own_argv = argv;
	const char *name = argc > 1 ? argv[1] : "";
	if (strcmp(name, "exit") == 0)
		return 0;
	if (strcmp(name, "exec-again") == 0)
		exec_forever();
	if (strcmp(name, "relay") == 0)
		relay();
	if (strcmp(name, "mortal") == 0)
		spawn_busy("mortal", run_until_dismissed, NULL);
	static sem_t held;
	MUST(sem_init(&held, 0, 0));
	spawn("holder", hold, &held);
	MUST(sem_wait(&held));
	spawn("waiter", wait_for_holder, &held);
	MUST(sem_wait(&held)); /* or an exec could kill it before it has reported */
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
