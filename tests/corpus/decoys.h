/* Threads whose code is near a lock that they do not hold. */
#pragma once

#include "guard.h"

PART(released)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Hold hold;
	do {
		hold.take(*lock);
		sink += 1;
		hold.drop(*lock);
	} while (next_request() > 0);
}

PART(released_guard)
{
	Deferred<F> guard(*SCENE->lock);
	guard.take();
	sink += 1;
	guard.drop();
	if (fetch() > 0)
		guard.take();
	note(1);
}

PART(yet_to_take)
{
	long size = fetch();
	Scoped<F> guard(*SCENE->lock);
	note(size);
}

PART(failed_try)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Rival hold;
	bool taken = hold.try_take(*lock);
	note(fetch());
	if (taken)
		hold.drop(*lock);
}

PART(deferred)
{
	Deferred<F> guard(*SCENE->lock);
	if (stopping)
		guard.take();
	note(fetch());
}

PART(neighbour)
{
	Scoped<F> guard(SCENE->lock[1]);
	note(fetch());
}

PART(unless_audited)
{
	Scene<F> *scene = SCENE;
	typename F::Hold hold;
	if (scene->account->audited)
		hold.take(*scene->lock);
	note(fetch());
	if (scene->account->audited)
		hold.drop(*scene->lock);
}

/* Two tests of a value that is not known yet. */
PART(correlated)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Hold hold;
	long size = fetch();
	if (size & 4)
		hold.take(*lock);
	note(size);
	if (size & 4)
		hold.drop(*lock);
}

template <class F> APART static void take_apart(typename F::Lock *lock, typename F::Hold *hold)
{
	hold->take(*lock);
}

PART(acquires_apart)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Hold hold;
	note(fetch());
	take_apart<F>(lock, &hold);
	sink += 1;
	hold.drop(*lock);
}

/* The function that will take the lock is chosen by the request, and finds the lock itself. */
template <class F> struct Session {
	Scene<F> *scene;
	typename F::Hold hold;
	static void open(Session *self)
	{
		self->hold.take(*self->scene->lock);
	}
	static void open_noting(Session *self)
	{
		note(2);
		open(self);
	}
};

PART(acquires_by_table)
{
	static void (*const openers[])(Session<F> *) = {Session<F>::open, Session<F>::open_noting};
	typename F::Lock *lock = SCENE->lock;
	Session<F> session;
	session.scene = SCENE;
	openers[fetch() & 1](&session);
	sink += 1;
	session.hold.drop(*lock);
}

/* The lock is taken beyond a jump table, by a function that returns with it held. */
template <class F>
APART static void parse_and_take(Scene<F> *scene, typename F::Hold *hold, long op)
{
	switch (op) {
	case 0:
		sink += 3;
		break;
	case 1:
		sink = sink * 5;
		break;
	case 2:
		note(op);
		break;
	case 3:
		sink = sink ^ 9;
		break;
	case 4:
		sched_yield();
		break;
	case 5:
		sink = 0;
		break;
	}
	hold->take(*scene->lock);
}

PART(acquires_after_switch)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Hold hold;
	parse_and_take(SCENE, &hold, fetch());
	sink += 1;
	hold.drop(*lock);
}

/* Lock coupling: it holds a lock two along, and works its way to ours. */
PART(hand_over_hand)
{
	typename F::Lock *locks = SCENE->lock;
	typename F::Hold holds[2];
	int at = 2;
	holds[0].take(locks[at]);
	for (note(fetch()); at > 0; at--) {
		holds[(at - 1) % 2].take(locks[at - 1]);
		holds[at % 2].drop(locks[at]);
	}
	holds[0].drop(locks[0]);
}

/* What follows the call that does not return may be the release. */
PART(dying)
{
	typename F::Lock *lock = SCENE->lock;
	typename F::Hold hold;
	if (stopping)
		hold.take(*lock);
	else
		report_and_exit();
	hold.drop(*lock);
}

/* Which lock it will take depends on the request; it releases one by name. */
PART(picks_a_lock)
{
	typename F::Lock *locks = SCENE->lock;
	typename F::Hold hold;
	long which = fetch() & 1;
	hold.take(locks[which]);
	if (which) {
		note(which);
		hold.drop(locks[1]);
	} else {
		hold.drop(locks[0]);
	}
}

/* Will wipe the lock for reuse, once told that everyone is done with it. */
PART(recycles)
{
	void *lock = SCENE->lock;
	fetch();
	memset(lock, 0, sizeof(typename F::Lock));
}
