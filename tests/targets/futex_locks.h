// Locks, and things that are not locks, as programs write them on top of a futex.
#pragma once

#include <linux/futex.h>

#include <atomic>
#include <climits>

#include "target.h"

using Word = std::atomic<uint32_t>;

struct OldCall {
	static void wait(Word &word, uint32_t value)
	{
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
	}
};

struct OutOfLine {
	FRAME static void wait(Word &word, uint32_t value)
	{
		while (word == value)
			OldCall::wait(word, value);
	}
};

// Newer than some kernel headers.
enum { CALL_FUTEX_WAITV = 449, CALL_FUTEX_WAIT = 455, PRIVATE_32_BITS = 128 | 2 };

struct VectorCall {
	static void wait(Word &word, uint32_t value)
	{
		const uint64_t entry[] = {value, (uintptr_t)&word, PRIVATE_32_BITS};
		syscall(CALL_FUTEX_WAITV, entry, 1, 0, nullptr, 0);
	}
};

struct NewCall {
	static void wait(Word &word, uint32_t value)
	{
		syscall(CALL_FUTEX_WAIT, &word, (unsigned long)value, (unsigned long)UINT32_MAX,
			PRIVATE_32_BITS, nullptr, 0);
	}
};

inline void wake(Word &word)
{
	syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// 0 free, 1 held, 2 held with waiters.
template <class Call> struct ThreeStates {
	Word word;
	void lock()
	{
		uint32_t seen = 0;
		if (word.compare_exchange_strong(seen, 1))
			return;
		while (word.exchange(2))
			Call::wait(word, 2);
	}
	void unlock()
	{
		if (word.fetch_sub(1) != 1) {
			word = 0;
			wake(word);
		}
	}
};

// The top bit is the holder's, and the others count it and the waiters.
struct CountsWaiters {
	static const uint32_t HELD = 1U << 31;
	Word word;
	FRAME void lock()
	{
		for (uint32_t seen = ++word;; seen = word) {
			if (seen & HELD)
				OldCall::wait(word, seen);
			else if (!(word.fetch_or(HELD) & HELD))
				return;
		}
	}
	void unlock()
	{
		if (word.fetch_sub(HELD + 1) != HELD + 1)
			wake(word);
	}
};

// The word counts readers, and is all ones for a writer.
struct ReadersWriter {
	Word word;
	FRAME void lock()
	{
		for (uint32_t seen = 0; !word.compare_exchange_strong(seen, UINT32_MAX); seen = 0)
			OldCall::wait(word, seen);
	}
	void unlock()
	{
		word = 0;
		wake(word);
	}
	FRAME void lock_shared()
	{
		for (uint32_t seen = word;; seen = word) {
			if (seen == UINT32_MAX)
				OldCall::wait(word, seen);
			else if (word.compare_exchange_strong(seen, seen + 1))
				return;
		}
	}
	void unlock_shared()
	{
		if (word.fetch_sub(1) == 1)
			wake(word);
	}
};

// One byte. A waiter marks it, and parks on a condvar that is not the lock's.
struct ParksElsewhere {
	enum : uint8_t { HELD = 1, PARKED = 2 };
	static inline pthread_mutex_t lot = PTHREAD_MUTEX_INITIALIZER;
	static inline pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
	std::atomic<uint8_t> state;
	FRAME void park()
	{
		pthread_mutex_lock(&lot);
		if (state == (HELD | PARKED))
			pthread_cond_wait(&woken, &lot);
		pthread_mutex_unlock(&lot);
	}
	FRAME void lock()
	{
		for (;;) {
			uint8_t seen = state;
			if (!(seen & HELD) && state.compare_exchange_strong(seen, seen | HELD))
				return;
			if (seen & HELD && state.compare_exchange_strong(seen, seen | PARKED))
				park();
		}
	}
	void unlock()
	{
		if (state.exchange(0) & PARKED) {
			pthread_mutex_lock(&lot);
			pthread_cond_broadcast(&woken);
			pthread_mutex_unlock(&lot);
		}
	}
};

struct Condvar {
	Word sequence;
	template <class Lock> void wait(Lock &lock)
	{
		uint32_t seen = sequence;
		lock.unlock();
		OldCall::wait(sequence, seen);
		lock.lock();
	}
};

struct Semaphore {
	Word tokens;
	void wait()
	{
		for (uint32_t seen = tokens;
		     !seen || !tokens.compare_exchange_strong(seen, seen - 1); seen = tokens)
			OldCall::wait(tokens, 0);
	}
};

// 0 unset, 1 awaited, 2 set.
struct Event {
	Word state;
	void wait()
	{
		for (uint32_t seen = 0; state.compare_exchange_strong(seen, 1) || seen == 1;
		     seen = 0)
			OldCall::wait(state, 1);
	}
};

// A wait is just like taking a lock, but another thread sets the word to 0 again.
struct Doorbell {
	Word silent = 1;
	FRAME void wait()
	{
		while (silent.exchange(1))
			OldCall::wait(silent, 1);
	}
};

struct Barrier {
	Word arrived;
	void wait()
	{
		if (arrived.fetch_add(1) == 9) {
			arrived = 0;
			wake(arrived);
			return;
		}
		for (uint32_t seen; (seen = arrived);)
			OldCall::wait(arrived, seen);
	}
};
