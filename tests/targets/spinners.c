/* Spin locks as programs write them. Usage: spinners KIND */
#include <sched.h>
#include <stdatomic.h>

#include "scenes.h"

enum { WRITER = 1, ONE_READER = 2 };

static volatile bool finished;
static pthread_spinlock_t spin;
static struct {
	atomic_uint word, next_ticket;
} * lock;

static inline void relax(void)
{
#ifdef __aarch64__
	__asm__ volatile("yield");
#else
	__builtin_ia32_pause();
#endif
}

FRAME static void rest(void)
{
	arrive();
	while (!finished)
		pause();
}

FRAME static void with_pthread(void *unused)
{
	(void)unused;
	pthread_spin_lock(&spin);
	rest();
	pthread_spin_unlock(&spin);
}

FRAME static void with_exchange(void *unused)
{
	(void)unused;
	while (atomic_exchange(&lock->word, WRITER))
		while (lock->word)
			relax();
	rest();
	lock->word = 0;
}

static inline bool try_write(void)
{
	unsigned free_word = 0;
	return atomic_compare_exchange_strong(&lock->word, &free_word, WRITER);
}

FRAME static void with_backoff(void *unused)
{
	(void)unused;
	for (unsigned tries = 0; !try_write(); tries++) {
		if (tries % 8)
			relax();
		else
			sched_yield();
	}
	rest();
	lock->word -= WRITER;
}

FRAME static void with_naps(void *unused)
{
	(void)unused;
	while (!try_write())
		usleep(100);
	rest();
	lock->word = 0;
}

FRAME static void with_ticket(void *unused)
{
	(void)unused;
	for (unsigned ticket = lock->next_ticket++; lock->word != ticket;)
		relax();
	rest();
	lock->word++;
}

/* Adds itself first, and backs out if a writer is there. */
FRAME static void with_share(void *unused)
{
	(void)unused;
	while (atomic_fetch_add(&lock->word, ONE_READER) & WRITER) {
		lock->word -= ONE_READER;
		relax();
	}
	rest();
	lock->word -= ONE_READER;
}

/* The same, but it then waits for the writer to leave before it tries again. */
FRAME static void with_polite_share(void *unused)
{
	(void)unused;
	while (atomic_fetch_add(&lock->word, ONE_READER) & WRITER) {
		lock->word -= ONE_READER;
		while (lock->word & WRITER)
			sched_yield();
	}
	rest();
	lock->word -= ONE_READER;
}

/* Tries once, and gives up. */
FRAME static void with_share_if_free(void *unused)
{
	(void)unused;
	if (atomic_fetch_add(&lock->word, ONE_READER) & WRITER) {
		lock->word -= ONE_READER;
		return;
	}
	rest();
	lock->word -= ONE_READER;
}

FRAME static void try_to_share(void *unused)
{
	for (void (*volatile attempt)(void *) = with_share_if_free;;)
		attempt(unused);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*holder)(void *), (*waiter)(void *);
	} kinds[] = {
		{"pthread", with_pthread, with_pthread},
		{"exchange", with_exchange, with_exchange},
		{"backoff", with_backoff, with_backoff},
		{"napping", with_naps, with_naps},
		{"ticket", with_ticket, with_ticket},
		{"reader", with_backoff, with_share},
		{"polite-reader", with_backoff, with_polite_share},
		{"trying-reader", with_backoff, try_to_share},
	};
	target_init();
	scenes_init();
	MUST(pthread_spin_init(&spin, 0));
	MUST(!(lock = calloc(1, sizeof(*lock))));
	for (size_t i = 0; argc > 1 && i < COUNT(kinds); i++) {
		if (!is(argv[1], kinds[i].name))
			continue;
		report_lock("lock", kinds[i].holder == with_pthread ? (void *)&spin : lock);
		spawn_and_await("holder", kinds[i].holder, NULL);
		spawn_busy("waiter", kinds[i].waiter, NULL);
		spawn_busy("rival", kinds[i].holder, NULL);
		serve(NULL);
	}
	return 2;
}
