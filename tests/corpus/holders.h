/* The ways in which a thread holds a lock. */
#pragma once

#include "guard.h"

PART(asleep)
{
	(void)arg;
	typename F::Hold hold;
	hold.take(globals<F>[FIRST_GLOBAL][0]);
	arrive();
	sleep(3600);
	hold.drop(globals<F>[FIRST_GLOBAL][0]);
}

PART(reading)
{
	Account<F> *account = SCENE->account;
	Scoped<F> guard(account->locks[0]);
	account->balance += next_request();
}

PART(polling)
{
	int index = SCENE->index;
	typename F::Hold hold;
	struct pollfd input = {silent_pipe[0], POLLIN, 0};
	hold.take(table<F>[index]);
	arrive();
	while (poll(&input, 1, -1) < 0 && errno == EINTR)
		continue;
	note(input.revents);
	hold.drop(table<F>[index]);
}

PART(on_condvar)
{
	(void)arg;
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
	Scoped<F> guard(globals<F>[SECOND_GLOBAL][0]);
	pthread_mutex_lock(&mutex);
	arrive();
	while (!stopping)
		pthread_cond_wait(&changed, &mutex);
	pthread_mutex_unlock(&mutex);
}

PART(event_loop)
{
	Account<F> *account = SCENE->account;
	int poller = epoll_create1(0);
	for (bool first = true; !stopping; first = false) {
		struct epoll_event events[4];
		Scoped<F> guard(account->locks[0]);
		if (first)
			arrive();
		int count;
		do
			count = epoll_wait(poller, events, 4, -1);
		while (count < 0 && errno == EINTR);
		for (int i = 0; i < count; i++)
			account->balance += events[i].data.fd;
	}
}

PART(computing)
{
	Scoped<F> guard(globals<F>[THIRD_GLOBAL][0]);
	arrive();
	sink = churn(SCENE->index);
}

PART(deep)
{
	Scoped<F> guard(table<F>[SCENE->index]);
	note(descend(6));
}

PART(unlocks_elsewhere)
{
	Account<F> *account = SCENE->account;
	typename F::Hold hold;
	begin_update(account, &hold);
	account->balance += fetch();
	end_update(account, &hold);
}

PART(by_pointer)
{
	Account<F> *account = SCENE->account;
	typename F::Hold hold;
	account->acquire(account, &hold);
	account->balance += fetch();
	account->release(account, &hold);
}

struct Lockable {
	virtual void enter()
	{
	}
	virtual void leave()
	{
	}
};

template <class F> struct Adapter : Lockable {
	typename F::Lock *lock;
	typename F::Hold hold;
	void enter() override
	{
		hold.take(*lock);
	}
	void leave() override
	{
		hold.drop(*lock);
	}
};

APART static void transact(Lockable *lockable)
{
	__asm__("" : "+r"(lockable)); /* as if from another library: no devirtualising */
	lockable->enter();
	note(fetch());
	lockable->leave();
}

PART(by_virtual_call)
{
	Adapter<F> adapter;
	adapter.lock = SCENE->lock;
	transact(&adapter);
}

PART(if_threaded)
{
	Account<F> *account = SCENE->account;
	typename F::Hold hold;
	if (account->threaded)
		hold.take(account->locks[0]);
	account->balance += fetch();
	if (account->threaded)
		hold.drop(account->locks[0]);
}

PART(with_error_paths)
{
	Deferred<F> guard(globals<F>[FOURTH_GLOBAL][0]);
	guard.take();
	long size = fetch();
	if (size < 0) {
		guard.drop();
		perror("read");
		return;
	}
	if (size > 16)
		abort();
	switch (size) {
	case 0:
		return;
	case 1:
		note(SCENE->index);
		break;
	case 2:
		sink += 7;
		break;
	case 3:
		puts("three");
		break;
	case 4:
		sink = sink * 3;
		break;
	case 5:
		sched_yield();
		break;
	}
	note(size);
}

static int compare_slowly(const void *left, const void *right)
{
	return (int)fetch() + *(const int *)left - *(const int *)right;
}

PART(in_callback)
{
	int keys[] = {2, 1};
	Scoped<F> guard(SCENE->account->locks[0]);
	qsort(keys, COUNT(keys), sizeof(keys[0]), compare_slowly);
	note(keys[0]);
}

/* Takes it, and leaves no code that releases it. */
PART(never_unlocks)
{
	typename F::Hold hold;
	hold.take(*SCENE->lock);
	arrive();
	sleep_forever();
}

PART(waiter)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Rival hold;
	arrive();
	hold.take(*lock);
	sink += 1;
	hold.drop(*lock);
}
