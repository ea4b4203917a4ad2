// One thread in each of the standard library's waits, other than its mutexes.
#include <chrono>
#include <future>
#include <mutex>
#include <thread>
#if __cplusplus >= 202002L
#include <barrier>
#include <latch>
#include <semaphore>
#endif

#include "scenes.h"

FRAME static int load_settings()
{
	if (own_tid())
		arrive_and_sleep();
	return 0;
}

FRAME int settings()
{
	static int value = load_settings();
	return value;
}

static void run_once(void *)
{
	static std::once_flag flag;
	std::call_once(flag, load_settings);
}

static void spawn_cxx20_waiters()
{
#if __cplusplus >= 202002L
	static std::latch latch(2);
	static std::atomic<int> narrow;
	static std::atomic<long long> wide;
	static std::binary_semaphore semaphore(0);
	static std::barrier<> barrier(2);
	report_lock("latch", &latch);
	spawn(
		"latch", [](void *) { latch.wait(); }, nullptr);
	spawn(
		"atomic", [](void *) { narrow.wait(0); }, nullptr);
	spawn(
		"wide-atomic", [](void *) { wide.wait(0); }, nullptr);
	spawn(
		"semaphore", [](void *) { semaphore.acquire(); }, nullptr);
	spawn(
		"barrier", [](void *) { barrier.arrive_and_wait(); }, nullptr);
#endif
}

static void await_future(void *timed)
{
	std::promise<int> promise;
	std::future<int> future = promise.get_future();
	if (timed)
		future.wait_for(std::chrono::hours(1));
	else
		future.get();
}

int main()
{
	target_init();
	scenes_init();
	void (*use_settings)(void *) = [](void *) { settings(); };
	spawn_and_await("guard-holder", use_settings, nullptr);
	spawn("guard", use_settings, nullptr);
	spawn_and_await("once-holder", run_once, nullptr);
	spawn("once", run_once, nullptr);
	spawn("future", await_future, nullptr);
	spawn("timed-future", await_future, &arrivals);
	spawn(
		"join", [](void *) { std::thread(sleep_forever).join(); }, nullptr);
	spawn_cxx20_waiters();
	serve(nullptr);
}
