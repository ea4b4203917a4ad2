/* Tellers who lock two accounts each, in no agreed order. */
#include "target.h"

enum { MAX_ACCOUNTS = 64 };

struct account {
	long balance;
	pthread_mutex_t lock;
};

static struct account accounts[MAX_ACCOUNTS];
static int account_count;
static bool timed;
static pthread_barrier_t all_hold_one;

FRAME static void transfer(struct account *from, struct account *to)
{
	pthread_mutex_lock(&from->lock);
	pthread_barrier_wait(&all_hold_one);
	if (timed && from == accounts) {
		struct timespec deadline = in_an_hour(CLOCK_REALTIME);
		pthread_mutex_timedlock(&to->lock, &deadline);
	} else {
		AT("transfer", pthread_mutex_lock(&to->lock));
	}
	to->balance += from->balance;
	pthread_mutex_unlock(&to->lock);
	pthread_mutex_unlock(&from->lock);
}

FRAME static void teller(void *arg)
{
	struct account *from = arg;
	transfer(from, &accounts[(from - accounts + 1) % account_count]);
}

FRAME static void customer(void *arg)
{
	struct account *account = arg;
	AT("customer", pthread_mutex_lock(&account->lock));
	pthread_mutex_unlock(&account->lock);
}

static void open_accounts(int count)
{
	MUST(count < 1 || count > MAX_ACCOUNTS);
	account_count = count;
	for (int i = 0; i < count; i++) {
		char name[32];
		snprintf(name, sizeof(name), "accounts[%d].lock", i);
		MUST(pthread_mutex_init(&accounts[i].lock, NULL));
		report_lock(name, &accounts[i].lock);
	}
}

/* cycle [TELLERS=2 [CUSTOMERS=0]]: teller-N holds account N; customers queue for account 0. */
static void cycle(char **args)
{
	static char roles[MAX_ACCOUNTS][24];
	open_accounts(number_arg(args[0], 2));
	MUST(pthread_barrier_init(&all_hold_one, NULL, (unsigned)account_count + 1));
	for (int i = 0; i < account_count; i++) {
		snprintf(roles[i], sizeof(roles[i]), "teller-%d", i);
		spawn(roles[i], teller, &accounts[i]);
	}
	pthread_barrier_wait(&all_hold_one);
	for (int left = args[0] ? number_arg(args[1], 0) : 0; left > 0; left--)
		spawn("customer", customer, accounts);
}

/* The same, but teller-0 would give up after an hour. */
static void timed_cycle(char **args)
{
	timed = true;
	cycle(args);
}

/* queue [CUSTOMERS=3]: main holds account 0 until it reads a line. */
static void release(const char *command)
{
	pthread_mutex_unlock(&accounts[0].lock);
	say("released %s", command);
}

static void queue(char **args)
{
	open_accounts(1);
	pthread_mutex_lock(&accounts[0].lock);
	for (int left = number_arg(args[0], 3); left > 0; left--)
		spawn("customer", customer, accounts);
	serve(release);
}

/* Nobody waits for anything. */
static void closed(char **args)
{
	(void)args;
	open_accounts(1);
}

int main(int argc, char **argv)
{
	(void)argc;
	static const struct scenario scenarios[] = {
		{"cycle", cycle},
		{"timed-cycle", timed_cycle},
		{"queue", queue},
		{"closed", closed},
	};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
