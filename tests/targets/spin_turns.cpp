// A client spins for a lock that a busy thread keeps for 50 ms at a time, or for ever.
// Usage: spin_turns KIND eager|rested|starved
#include <oneapi/tbb/spin_mutex.h>
#include <oneapi/tbb/spin_rw_mutex.h>

#include <atomic>
#include <chrono>

#include "scenes.h"

using Clock = std::chrono::steady_clock;

static std::atomic<long> turns, batches;
static std::atomic<bool> batch_is_due;
static volatile bool finished;
static bool rests, starves;

struct PthreadSpin {
	pthread_spinlock_t word;
	PthreadSpin() noexcept
	{
		pthread_spin_init(&word, 0);
	}
	void lock()
	{
		pthread_spin_lock(&word);
	}
	void unlock()
	{
		pthread_spin_unlock(&word);
	}
};

struct Handmade {
	std::atomic<int> word{0};
	void lock()
	{
		while (word.exchange(1, std::memory_order_acquire))
			sched_yield();
	}
	void unlock()
	{
		word.store(0, std::memory_order_release);
	}
};

FRAME static void compute()
{
	auto end = Clock::now() + std::chrono::milliseconds(50);
	while (starves ? !finished : Clock::now() < end)
		continue;
}

template <class Lock> struct Scene {
	static inline Lock lock;

	// These locks are not fair, so each thread stands back until the other has had its turn.
	// On one CPU, an eager client would starve this one for seconds.
	FRAME static void work_in_batches(void *)
	{
		while (!finished) {
			lock.lock();
			batch_is_due = false;
			long before = turns;
			if (!before)
				arrive();
			compute();
			batches++;
			batch_is_due = true;
			lock.unlock();
			while (turns == before)
				sched_yield();
		}
	}

	FRAME static void take_turns(void *)
	{
		while (!finished) {
			lock.lock();
			turns++;
			lock.unlock();
			if (rests)
				usleep(200);
			while (batch_is_due)
				sched_yield();
		}
	}

	static void run()
	{
		report_lock("lock", &lock);
		spawn_busy("holder", work_in_batches, nullptr);
		await_arrival();
		spawn_busy("client", take_turns, nullptr);
	}
};

int main(int argc, char **argv)
{
	MUST(argc != 3);
	target_init();
	scenes_init();
	rests = is(argv[2], "rested");
	starves = is(argv[2], "starved");
	if (is(argv[1], "spin_rw_mutex"))
		Scene<tbb::spin_rw_mutex>::run();
	else if (is(argv[1], "spin_mutex"))
		Scene<tbb::spin_mutex>::run();
	else if (is(argv[1], "pthread"))
		Scene<PthreadSpin>::run();
	else
		Scene<Handmade>::run();
	serve([](const char *) { say("counters batches=%ld", batches.load()); });
}
