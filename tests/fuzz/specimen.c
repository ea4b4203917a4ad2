// Never run: seeds.py compiles it for each CPU, as a few kilobytes of code that locks and unlocks.
#include <stdbool.h>

#define KEEP __attribute__((noinline))
#define ORDER __ATOMIC_ACQ_REL

struct account {
	int lock;
	struct {
		unsigned next, serving;
	} tickets[2];
	union {
		long balance;
		char name[8];
	};
} accounts[3];

int pthread_mutex_lock(int *lock), pthread_mutex_unlock(int *lock);
void outside(void *data);

KEEP static int work(volatile int rounds)
{
	while (rounds > 0)
		rounds = rounds - 1;
	return rounds;
}

static inline void take(int *lock)
{
	while (__atomic_exchange_n(lock, 1, ORDER))
		while (__atomic_load_n(lock, __ATOMIC_RELAXED))
			continue;
}

KEEP static void give(int *lock)
{
	__atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

void swap_lock(struct account *account)
{
	take(&account->lock);
	account->balance += work(3);
	give(&account->lock);
}

bool bounded_lock(int *lock)
{
	for (int tries = 0, word = 0; tries < 1000; tries++, word = 0)
		if (__atomic_compare_exchange_n(lock, &word, 1, false, ORDER, __ATOMIC_RELAXED))
			return true;
		else
			work(tries);
	return false;
}

void ticket_lock(struct account *account)
{
	unsigned ticket = __atomic_fetch_add(&account->tickets->next, 1, ORDER);
	while (__atomic_load_n(&account->tickets->serving, __ATOMIC_ACQUIRE) != ticket)
		continue;
	work(1);
	__atomic_fetch_add(&account->tickets->serving, 1, ORDER);
}

void read_lock(int *lock, int size)
{
	while (__atomic_fetch_add(lock, 4, ORDER) & 1)
		__atomic_fetch_sub(lock, 4, ORDER);
	outside(__builtin_alloca((unsigned)size));
	__atomic_fetch_sub(lock, 4, ORDER);
}

void choose(int *lock, int choice)
{
	pthread_mutex_lock(lock);
	switch (work(choice)) {
	case 0:
		swap_lock(&accounts[1]);
		break;
	case 1:
		ticket_lock(accounts);
		break;
	case 2:
		read_lock(lock, choice);
		break;
	case 3:
		__atomic_fetch_or(lock, 2, ORDER);
		break;
	case 4:
		__atomic_fetch_and(lock, ~1, ORDER);
		break;
	default:
		outside(lock);
	}
	pthread_mutex_unlock(lock);
}
