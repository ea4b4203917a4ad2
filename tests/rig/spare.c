// Preloaded into an unchanged program, to which it adds one thread. That thread reads a lock's kind
// and address from the descriptor in SPARE_FD, and waits for the lock as the program itself would.
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

struct order {
	void *lock;
	char take[56], release[56]; // functions; empty for the inlined mutex of Rust's std
};

static int orders;

// Rust's protocol: 0 free, 1 held, 2 held with waiters.
static __attribute__((noinline)) void take_word(uint32_t *word)
{
	while (__atomic_exchange_n(word, 2, __ATOMIC_ACQUIRE))
		syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 2, NULL);
}

static void *spare(void *unused)
{
	struct order order;
	if (read(orders, &order, sizeof(order)) != sizeof(order))
		return unused;
	if (*order.take) {
		void (*take)(void *) = dlsym(RTLD_DEFAULT, order.take);
		void (*release)(void *) = dlsym(RTLD_DEFAULT, order.release);
		take(order.lock);
		release(order.lock);
	} else {
		take_word(order.lock);
		__atomic_exchange_n((uint32_t *)order.lock, 0, __ATOMIC_RELEASE);
	}
	return unused;
}

static __attribute__((constructor)) void start(void)
{
	const char *number = getenv("SPARE_FD");
	sigset_t all, old;
	pthread_t thread;
	unsetenv("LD_PRELOAD");
	if (!number)
		return;
	orders = (int)strtol(number, NULL, 10);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_create(&thread, NULL, spare, NULL);
	pthread_setname_np(thread, "spare");
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}
