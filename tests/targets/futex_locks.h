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

// 0 free, 1 held. Of two in a row, gcc unlocks the first with the zero that it got from the second.
struct TwoStates {
	Word word;
	void lock()
	{
		while (word.exchange(1))
			OldCall::wait(word, 1);
	}
	void unlock()
	{
		word = 0;
		wake(word);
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

struct Ticket {
	Word next, serving;
	void lock()
	{
		uint32_t mine = next++;
		for (uint32_t seen; (seen = serving) != mine;)
			OldCall::wait(serving, seen);
	}
	void unlock()
	{
		serving++;
		wake(serving);
	}
};

// Both numbers are halves of the futex.
struct PackedTicket {
	union {
		Word both;
		std::atomic<uint16_t> serving;
	};
	PackedTicket() : both(0x70007)
	{
	}
	FRAME void lock()
	{
		uint16_t mine = both.fetch_add(1 << 16) >> 16;
		for (uint32_t seen; (uint16_t)(seen = both) != mine;)
			OldCall::wait(both, seen);
	}
	FRAME void unlock()
	{
		serving++;
		wake(both);
	}
};

// Recursive. The word is its owner's id, and a bit that says that others wait.
struct OwnerId {
	static const uint32_t WAITERS = 1U << 31;
	Word word;
	int depth;
	FRAME void lock()
	{
		uint32_t self = (uint32_t)syscall(SYS_gettid), seen = 0;
		if ((word & ~WAITERS) != self && !word.compare_exchange_strong(seen, self)) {
			for (seen = 0; !word.compare_exchange_strong(seen, self | WAITERS);
			     seen = 0)
				if (word.compare_exchange_strong(seen, seen | WAITERS))
					OldCall::wait(word, seen | WAITERS);
		}
		depth++;
	}
	FRAME void unlock()
	{
		if (--depth == 0 && word.exchange(0) & WAITERS)
			wake(word);
	}
};

// Only the owner may release it, by exchanging its own id.
struct CheckedOwner {
	Word word;
	static uint32_t self()
	{
		static thread_local uint32_t id;
		return id ?: id = (uint32_t)syscall(SYS_gettid);
	}
	void lock()
	{
		for (uint32_t seen = 0; !word.compare_exchange_strong(seen, self()); seen = 0)
			OldCall::wait(word, seen);
	}
	void unlock()
	{
		uint32_t owner = self();
		if (!word.compare_exchange_strong(owner, 0))
			abort();
		wake(word);
	}
};

// In the manner of InnoDB's futex mutex: it spins, and then sleeps before it tries again.
struct SpinsFirst {
	Word word;
	FRAME void lock()
	{
		for (int spins = 0; spins < 30; spins++) {
			uint32_t seen = 0;
			if (!word && word.compare_exchange_strong(seen, 1))
				return;
			sched_yield();
		}
		if (word.exchange(2))
			sleep_until_taken();
	}
	FRAME void sleep_until_taken()
	{
		do
			OldCall::wait(word, 2);
		while (word.exchange(2));
	}
	void unlock()
	{
		if (word == 2)
			word = 0;
		else if (word.exchange(0) == 1)
			return;
		wake(word);
	}
};

// In the manner of InnoDB's event mutex: a waiter marks one word, parks, and takes another.
struct MarksBeside {
	static inline pthread_mutex_t lot = PTHREAD_MUTEX_INITIALIZER;
	static inline pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
	std::atomic<bool> held, awaited;
	bool try_lock()
	{
		return !held.exchange(true);
	}
	FRAME bool take_or_park()
	{
		pthread_mutex_lock(&lot);
		awaited = true;
		bool took = try_lock();
		if (!took)
			pthread_cond_wait(&woken, &lot);
		pthread_mutex_unlock(&lot);
		return took;
	}
	FRAME void lock()
	{
		while (!try_lock() && !take_or_park())
			;
	}
	void unlock()
	{
		held = false;
		if (awaited.exchange(false)) {
			pthread_mutex_lock(&lot);
			pthread_cond_broadcast(&woken);
			pthread_mutex_unlock(&lot);
		}
	}
};

// In the manner of InnoDB's srw_lock. A writer takes a mutex, shuts readers out with a bit, and
// waits for those inside to leave. Readers that are shut out queue on that mutex.
struct DrainsReaders {
	static const uint32_t WRITER = 1U << 31;
	CountsWaiters writer;
	Word readers;
	FRAME void drain(uint32_t seen)
	{
		do
			OldCall::wait(readers, seen);
		while ((seen = readers) != WRITER);
	}
	void lock()
	{
		writer.lock();
		if (uint32_t inside = readers.fetch_add(WRITER))
			drain(inside | WRITER);
	}
	void unlock()
	{
		readers.store(0, std::memory_order_release);
		writer.unlock();
	}
	FRAME void queue()
	{
		writer.lock();
		readers++;
		writer.unlock();
	}
	void lock_shared()
	{
		for (uint32_t seen = 0; !readers.compare_exchange_strong(seen, seen + 1);)
			if (seen & WRITER)
				return queue();
	}
	void unlock_shared()
	{
		if (readers.fetch_sub(1) == WRITER + 1)
			wake(readers);
	}
};

// In the manner of folly's MicroLock: two bits of a word whose others are the user's.
struct TwoBits {
	enum : uint32_t { HELD = 1, AWAITED = 2 };
	Word word = 0x5400;
	FRAME void lock_slowly(uint32_t seen, unsigned most_spins)
	{
		for (unsigned spins = 0, mark = 0;; seen = word) {
			if (!(seen & HELD)) {
				if (word.compare_exchange_weak(seen, seen | HELD | mark))
					return;
			} else if (++spins <= most_spins) {
				sched_yield();
			} else if (seen & AWAITED ||
				   word.compare_exchange_weak(seen, seen | AWAITED)) {
				OutOfLine::wait(word, seen | AWAITED);
				mark = AWAITED;
			}
		}
	}
	void lock()
	{
		uint32_t seen = word;
		if (seen & HELD || !word.compare_exchange_weak(seen, seen | HELD))
			lock_slowly(seen, 10);
	}
	void unlock()
	{
		uint32_t seen = word;
		while (!word.compare_exchange_weak(seen, seen & ~(HELD | AWAITED)))
			;
		if (seen & AWAITED)
			wake(word);
	}
};

// In the manner of folly's SharedMutex: readers count in the high bits, and every kind of waiter
// waits in one function for some bits to clear. A writer sets its bit before the readers have left.
struct WaitsForBits {
	enum : uint32_t { AWAITED = 1, WRITER = 1 << 7, READER = 1 << 11, READERS = ~(READER - 1) };
	Word word;
	FRAME void await_clear(uint32_t &seen, uint32_t bits)
	{
		while ((seen = word) & bits)
			if (seen & AWAITED || word.compare_exchange_strong(seen, seen | AWAITED))
				OutOfLine::wait(word, seen | AWAITED);
	}
	FRAME void lock()
	{
		uint32_t seen = word;
		do
			if (seen & WRITER)
				await_clear(seen, WRITER);
		while (!word.compare_exchange_strong(seen, seen | WRITER));
		if (seen & READERS)
			await_clear(seen, READERS);
	}
	void unlock()
	{
		if (word.fetch_and(~(WRITER | AWAITED)) & AWAITED)
			wake(word);
	}
	FRAME void lock_shared()
	{
		uint32_t seen = word;
		do
			if (seen & WRITER)
				await_clear(seen, WRITER);
		while (!word.compare_exchange_strong(seen, seen + READER));
	}
	void unlock_shared()
	{
		if (word.fetch_sub(READER) & AWAITED)
			wake(word);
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

// Takes a number, and waits for a producer to count up to it.
struct NumberedQueue {
	Word drawn = 1, produced;
	void wait()
	{
		uint32_t mine = drawn++;
		for (uint32_t seen; (seen = produced) != mine;)
			OldCall::wait(produced, seen);
	}
};

// Waits for the next round, and then starts the one after.
struct Rounds {
	Word round = 5;
	FRAME void wait()
	{
		for (uint32_t mine = round; round == mine;)
			OldCall::wait(round, mine);
		round++;
	}
};

// Says that it waits, sleeps until the jobs are done, and takes that back.
struct WaitGroup {
	static const uint32_t AWAITED = 1U << 31;
	Word jobs = 2;
	FRAME void wait()
	{
		for (uint32_t seen = jobs |= AWAITED; seen != AWAITED; seen = jobs)
			OldCall::wait(jobs, seen);
		jobs = 0;
	}
};

// An event that lets one waiter through, which sets it again for the next.
struct Turnstile {
	Word shut = 1;
	FRAME void open()
	{
		shut = 0;
		wake(shut);
	}
	void wait()
	{
		while (shut.exchange(1))
			OldCall::wait(shut, 1);
		open();
	}
};

// Each time that it is called on, it does a chore unless another thread is at that.
struct Janitor {
	Word calls, idle, busy = 1, chores;
	FRAME void wait()
	{
		for (;;) {
			idle = 1;
			OldCall::wait(calls, 0);
			if (!busy.exchange(1)) {
				chores++;
				busy = 0;
			}
		}
	}
};
