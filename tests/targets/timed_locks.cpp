// Contends for one lock and times its own waits.
//
//   timed_locks KIND sleeps|computes SECONDS SLOW_US QUICK_US REST_US QUICK_THREADS
//
// One thread holds the lock for about SLOW_US in hold_slowly(), and the others for about QUICK_US.
// All sleep for about REST_US between turns. At the end it prints "wait_s SECONDS".
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <tbb/spin_mutex.h>
#include <tbb/spin_rw_mutex.h>
#include <thread>
#include <vector>

#include "timed.h"

namespace
{

struct posix_spinlock {
	pthread_spinlock_t word;
	posix_spinlock()
	{
		MUST(pthread_spin_init(&word, PTHREAD_PROCESS_PRIVATE));
	}
	void lock()
	{
		MUST(pthread_spin_lock(&word));
	}
	void unlock()
	{
		MUST(pthread_spin_unlock(&word));
	}
};

struct plan {
	bool sleeps;
	double end, slow_s, quick_s, rest_s;
	int quick_threads;
} plan;

std::atomic<long> waited_ns;

} // namespace

extern "C" FRAME void hold_slowly(double seconds)
{
	if (plan.sleeps)
		sleep_for(seconds);
	else
		compute_for(seconds);
}

extern "C" FRAME void hold_quickly(double seconds)
{
	compute_for(seconds);
}

template <class Guard, class Lock>
FRAME static void take_turns(Lock &lock, void (*hold)(double), double hold_s)
{
	unsigned seed = (unsigned)own_tid();
	double waited = 0;
	for (double asked; (asked = now()) < plan.end; sleep_for(about(plan.rest_s, &seed))) {
		Guard guard(lock);
		waited += now() - asked;
		hold(about(hold_s, &seed));
	}
	waited_ns += (long)(waited * 1e9);
}

template <class Lock, template <class> class QuickGuard = std::lock_guard> static void contend()
{
	static Lock lock;
	std::vector<std::thread> threads;
	threads.reserve((size_t)plan.quick_threads);
	for (int i = 0; i < plan.quick_threads; i++)
		threads.emplace_back(
			[] { take_turns<QuickGuard<Lock>>(lock, hold_quickly, plan.quick_s); });
	take_turns<std::lock_guard<Lock>>(lock, hold_slowly, plan.slow_s);
	for (auto &thread : threads)
		thread.join();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)();
	} kinds[] = {
		{"mutex", contend<std::mutex>},
		{"rwlock", contend<std::shared_mutex, std::shared_lock>},
		{"spinlock", contend<posix_spinlock>},
		{"tbb-spin", contend<tbb::spin_mutex>},
		{"tbb-spin-rw", contend<tbb::spin_rw_mutex, std::shared_lock>},
	};
	MUST(argc != 8);
	target_init();
	plan = {strcmp(argv[2], "sleeps") == 0, now() + strtod(argv[3], nullptr),
		strtod(argv[4], nullptr) / 1e6, strtod(argv[5], nullptr) / 1e6,
		strtod(argv[6], nullptr) / 1e6, number_arg(argv[7], 0)};
	for (const auto &kind : kinds)
		if (strcmp(argv[1], kind.name) == 0)
			kind.run();
	say("wait_s %f", (double)waited_ns / 1e9);
	return 0;
}
