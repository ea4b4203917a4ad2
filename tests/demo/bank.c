/*
 * The program behind `make demo`. Tellers queue for a slow ledger for a few seconds. Then two
 * transfers in opposite directions deadlock, and the rest of the bank piles up behind them.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { TELLERS = 5, ACCOUNTS = 4, GOOD_SECONDS = 4 };

struct account {
	long balance;
	pthread_mutex_t lock;
};

static struct account accounts[ACCOUNTS];
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t bad_luck;
static time_t trouble_starts;

static void write_ledger(void)
{
	pthread_mutex_lock(&ledger_lock);
	usleep(40000); /* a slow disk */
	pthread_mutex_unlock(&ledger_lock);
}

static void deposit(struct account *account, long amount)
{
	pthread_mutex_lock(&account->lock);
	account->balance += amount;
	write_ledger();
	pthread_mutex_unlock(&account->lock);
}

/* The bug: the two accounts are not locked in a fixed order. */
static void transfer(struct account *from, struct account *to, long amount)
{
	pthread_mutex_lock(&from->lock);
	pthread_barrier_wait(&bad_luck);
	pthread_mutex_lock(&to->lock);
	from->balance -= amount;
	to->balance += amount;
	pthread_mutex_unlock(&to->lock);
	pthread_mutex_unlock(&from->lock);
}

static void *teller(void *arg)
{
	long number = (long)arg;
	char name[16];
	snprintf(name, sizeof(name), "teller-%d", (char)number + 1);
	prctl(PR_SET_NAME, name);
	for (long turn = number;; turn++) {
		if (number < 2 && time(NULL) >= trouble_starts)
			transfer(&accounts[number], &accounts[1 - number], 100);
		deposit(&accounts[number < 2 ? number : turn % ACCOUNTS], 10);
		usleep(10000); /* the next customer steps up */
	}
	return NULL;
}

int main(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* For Yama: let the demo script and its children attach. */
	prctl(PR_SET_PTRACER, getppid());
	trouble_starts = time(NULL) + GOOD_SECONDS;
	pthread_barrier_init(&bad_luck, NULL, 2);
	for (int i = 0; i < ACCOUNTS; i++)
		pthread_mutex_init(&accounts[i].lock, NULL);
	for (long i = 0; i < TELLERS; i++) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, teller, (void *)i))
			return 1;
	}
	puts("ready");
	fflush(stdout);
	for (;;)
		pause();
}
