// Spin locks as people write them.
#include "scenes.h"

#include <atomic>

namespace
{

using std::memory_order_acquire, std::memory_order_relaxed, std::memory_order_release;

INLINE void relax()
{
#ifdef __aarch64__
	__asm__ volatile("yield");
#else
	__builtin_ia32_pause();
#endif
}

struct TestAndSet {
	std::atomic_flag flag = ATOMIC_FLAG_INIT;
	bool try_lock()
	{
		return !flag.test_and_set(memory_order_acquire);
	}
	void lock()
	{
		while (flag.test_and_set(memory_order_acquire))
			continue;
	}
	void unlock()
	{
		flag.clear(memory_order_release);
	}
};

struct TestTestAndSet {
	std::atomic<bool> held{false};
	bool try_lock()
	{
		return !held.load(memory_order_relaxed) && !held.exchange(true);
	}
	void lock()
	{
		while (held.exchange(true, memory_order_acquire))
			while (held.load(memory_order_relaxed))
				relax();
	}
	void unlock()
	{
		held = false;
	}
};

struct CasYield {
	volatile int word = 0;
	bool try_lock()
	{
		return __sync_bool_compare_and_swap(&word, 0, 1);
	}
	void lock()
	{
		while (!try_lock())
			sched_yield();
	}
	void unlock()
	{
		__sync_lock_release(&word);
	}
};

struct BackOff {
	long word = 0;
	bool try_lock()
	{
		return !__atomic_exchange_n(&word, 1, __ATOMIC_ACQUIRE);
	}
	void lock()
	{
		for (unsigned tries = 0; !try_lock(); tries++) {
			if (tries < 16)
				relax();
			else
				usleep(tries < 20 ? 50 : 2000);
		}
	}
	void unlock()
	{
		__atomic_store_n(&word, 0, __ATOMIC_RELEASE);
	}
};

// The other bits are data.
struct BitLock {
	unsigned long word = 0x5a0;
	bool try_lock()
	{
		return !(__atomic_fetch_or(&word, 1, __ATOMIC_ACQUIRE) & 1);
	}
	void lock()
	{
		while (!try_lock())
			relax();
	}
	void unlock()
	{
		__atomic_fetch_and(&word, ~1UL, __ATOMIC_RELEASE);
	}
};

struct Ticket {
	std::atomic<unsigned> next{0}, serving{0};
	bool try_lock()
	{
		unsigned turn = serving.load(memory_order_acquire);
		return next.compare_exchange_strong(turn, turn + 1);
	}
	void lock()
	{
		unsigned mine = next.fetch_add(1, memory_order_relaxed);
		while (serving.load(memory_order_acquire) != mine)
			relax();
	}
	void unlock()
	{
		serving.store(serving.load(memory_order_relaxed) + 1, memory_order_release);
	}
};

// The number of readers, or -1 for a writer.
struct ReaderWriter {
	std::atomic<int> state{0};
	bool try_lock()
	{
		int idle = 0;
		return state.compare_exchange_strong(idle, -1);
	}
	void lock()
	{
		while (!try_lock())
			relax();
	}
	void unlock()
	{
		state.store(0, memory_order_release);
	}
	bool try_lock_shared()
	{
		int seen = state.load(memory_order_relaxed);
		return seen >= 0 && state.compare_exchange_weak(seen, seen + 1);
	}
	void lock_shared()
	{
		while (!try_lock_shared())
			relax();
	}
	void unlock_shared()
	{
		state.fetch_sub(1, memory_order_release);
	}
};

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {
		{"test-and-set", perform<Family<TestAndSet>>},
		{"test-test-and-set", perform<Family<TestTestAndSet>>},
		{"cas-yield", perform<Family<CasYield>>},
		{"back-off", perform<Family<BackOff>>},
		{"bit-lock", perform<Family<BitLock>>},
		{"ticket", perform<Family<Ticket>>},
		{"spin-readers", perform<Readers<ReaderWriter>>},
	};
	return run_family(argv, families, COUNT(families));
}
