/* The scene "busy", for tests/soak: correct use of two locks, in ways that resemble a hang. */
#pragma once

#include "guard.h"

APART static void linger(unsigned *seed)
{
	if (rand_r(seed) % 2)
		usleep(rand_r(seed) % 400);
	else
		for (int i = rand_r(seed) % 20000; i > 0; i--)
			sink += i;
}

template <class F> APART static void in_order(typename F::Lock *pair, unsigned *seed)
{
	typename F::Rival inner;
	Scoped<F> outer(pair[0]);
	linger(seed);
	inner.take(pair[1]);
	linger(seed);
	inner.drop(pair[1]);
}

template <class F> APART static void backwards_if_free(typename F::Lock *pair, unsigned *seed)
{
	typename F::Rival inner;
	Scoped<F> outer(pair[1]);
	linger(seed);
	if (inner.try_take(pair[0])) {
		linger(seed);
		inner.drop(pair[0]);
	}
}

template <class F> APART static void backwards_in_turn(typename F::Lock *pair, unsigned *seed)
{
	typename F::Rival hold;
	for (int i = 1; i >= 0; i--) {
		hold.take(pair[i]);
		linger(seed);
		hold.drop(pair[i]);
	}
}

template <class F> static void *visit(void *pair)
{
	unsigned seed = (unsigned)own_tid();
	in_order<F>(static_cast<typename F::Lock *>(pair), &seed);
	return nullptr;
}

template <class F> static void keep_busy(void *arg)
{
	typename F::Lock *pair = static_cast<typename F::Lock *>(arg);
	pthread_t visitor;
	for (unsigned seed = (unsigned)own_tid(); !stopping; usleep(100)) {
		in_order<F>(pair, &seed);
		backwards_if_free<F>(pair, &seed);
		backwards_in_turn<F>(pair, &seed);
		MUST(pthread_create(&visitor, nullptr, visit<F>, pair));
		MUST(pthread_join(visitor, nullptr));
	}
}

template <class F> static void perform_busy()
{
	static typename F::Lock pair[2];
	for (int i = 0; i < 3; i++)
		spawn_busy("worker", keep_busy<F>, pair);
}
