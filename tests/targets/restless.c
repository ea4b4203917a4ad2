/* Processes that change under the sampler's feet. In each, a thread waits for the holder's lock. */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "target.h"

static pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_long rounds;
static char **own_argv;

FRAME static void wait_for_holder(void *arg)
{
	(void)arg;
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

__attribute__((noreturn)) static void exec_forever(void)
{
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, exec_again, NULL));
	for (;;)
		rounds++;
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
		{"thread-churn", thread_churn}, {"dlopen-churn", dlopen_churn},
		{"exec-churn", exec_churn},	{"late-dlopen", late_dlopen},
		{"late-exec", late_exec},	{"main-exits", main_exits},
		{"vfork", stuck_in_vfork},	{"undumpable", undumpable},
	};
	own_argv = argv;
	if (argc > 1 && strcmp(argv[1], "exec-again") == 0)
		exec_forever();
	static sem_t held;
	MUST(sem_init(&held, 0, 0));
	spawn("holder", hold, &held);
	MUST(sem_wait(&held));
	spawn("waiter", wait_for_holder, NULL);
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
