/*
 * A family F gives the scenes these:
 *   F::Lock    the lock, ready once constructed
 *   F::Hold    take(), try_take() and drop() as a holder does them, and any state between
 *   F::Rival   the same for the waiter: a writer, where holders are readers
 *   F::holders how many hold it at once
 */
#pragma once

#include "stage.h"

template <class L> struct Exclusively {
	void take(L &lock)
	{
		lock.lock();
	}
	bool try_take(L &lock)
	{
		return lock.try_lock();
	}
	void drop(L &lock)
	{
		lock.unlock();
	}
};

template <class L> struct Sharing {
	void take(L &lock)
	{
		lock.lock_shared();
	}
	bool try_take(L &lock)
	{
		return lock.try_lock_shared();
	}
	void drop(L &lock)
	{
		lock.unlock_shared();
	}
};

template <class L, class H = Exclusively<L>, class R = H, int N = 1> struct Family {
	typedef L Lock;
	typedef H Hold;
	typedef R Rival;
	static const int holders = N;
	/* The lock's bytes are in the object, rather than somewhere in a library. */
	static const bool in_place = true;
	/* There can be more than two of them. */
	static const bool plentiful = true;
};

template <class L> using Readers = Family<L, Sharing<L>, Exclusively<L>, 2>;

/* As std::lock_guard. */
template <class F> class Scoped
{
	typename F::Lock &lock;
	typename F::Hold hold;

      public:
	explicit Scoped(typename F::Lock &wanted) : lock(wanted)
	{
		hold.take(lock);
	}
	~Scoped()
	{
		hold.drop(lock);
	}
};

/* As std::unique_lock with std::defer_lock. */
template <class F> class Deferred
{
	typename F::Lock *lock;
	typename F::Hold hold;
	bool owns = false;

      public:
	explicit Deferred(typename F::Lock &wanted) : lock(&wanted)
	{
	}
	~Deferred()
	{
		if (owns)
			drop();
	}
	void take()
	{
		hold.take(*lock);
		owns = true;
	}
	void drop()
	{
		hold.drop(*lock);
		owns = false;
	}
};

enum { ROW = 4 }; /* a scene's lock and its neighbours */

template <class F> struct Account {
	long balance = 0;
	bool threaded = true, audited = false;
	typename F::Lock locks[ROW];
	void (*acquire)(Account *, typename F::Hold *) = nullptr;
	void (*release)(Account *, typename F::Hold *) = nullptr;
	static void *operator new(size_t size)
	{
		return aligned_alloc(64, (size + 63) / 64 * 64);
	}
	static void operator delete(void *memory)
	{
		free(memory);
	}
};

/* One lock. Its neighbour is lock[1]. */
template <class F> struct Scene {
	const char *name;
	typename F::Lock *lock;
	Account<F> *account;
	int index;
};

enum { MAX_SCENES = 40 };
enum Place { FIRST_GLOBAL, SECOND_GLOBAL, THIRD_GLOBAL, FOURTH_GLOBAL, HEAP, ELEMENT };

template <class F> static typename F::Lock globals[HEAP][ROW];
template <class F> static typename F::Lock table[ROW * MAX_SCENES];

#define PART(name) template <class F> static void name(void *arg)
#define SCENE (static_cast<Scene<F> *>(arg))

template <class F> APART static void begin_update(Account<F> *account, typename F::Hold *hold)
{
	hold->take(account->locks[0]);
}

template <class F> APART static void end_update(Account<F> *account, typename F::Hold *hold)
{
	hold->drop(account->locks[0]);
}
