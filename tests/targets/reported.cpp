// Hangs as a bug report would show them: lambdas and guards, and a main thread that only joins.
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#include "scenes.h"

namespace app
{
std::mutex state;
}

static std::mutex queue;
static std::shared_mutex table;
static std::condition_variable changed;
static std::promise<void> promise;
static pthread_barrier_t barrier;
static pthread_spinlock_t spin;
static sem_t semaphore;

template <class Body> static std::thread launch(const char *role, Body body)
{
	std::thread thread([=] {
		report_thread(role);
		body();
	});
	await_arrival();
	return thread;
}

static void await_event(const std::string &event)
{
	std::unique_lock<std::mutex> guard(queue);
	arrive();
	if (event == "barrier")
		pthread_barrier_wait(&barrier);
	else if (event == "future")
		promise.get_future().wait();
	else if (event == "semaphore")
		sem_wait(&semaphore);
	else if (event == "timed")
		changed.wait_for(guard, std::chrono::hours(1));
	else
		changed.wait(guard);
}

static void lock_spin_twice()
{
	pthread_spin_lock(&spin);
	report_busy();
	arrive();
	pthread_spin_lock(&spin);
	say("inside");
	pthread_spin_unlock(&spin);
	pthread_spin_unlock(&spin);
}

static void read_table()
{
	std::shared_lock<std::shared_mutex> guard(table);
	arrive();
	sleep(3600);
}

int main(int argc, char **argv)
{
	const std::string scene = argv[1], bystander = argc > 2 ? argv[2] : "";
	target_init();
	scenes_init();
	MUST(pthread_barrier_init(&barrier, nullptr, 2));
	MUST(pthread_spin_init(&spin, 0));
	MUST(sem_init(&semaphore, 0, 0));
	if (bystander == "signals")
		signal(SIGUSR1, [](int) {});
	std::thread last;
	if (scene == "spin-twice") {
		last = launch("holder", lock_spin_twice);
	} else if (scene == "readers") {
		launch("reader", read_table).detach();
		launch("reader", read_table).detach();
		last = launch("waiter", [] {
			arrive();
			std::lock_guard<std::shared_mutex> guard(table);
		});
	} else if (scene == "idle") {
		last = launch("worker", [] { await_event("condvar"); });
	} else {
		std::thread([&] {
			report_thread("holder");
			std::lock_guard<std::mutex> guard(app::state);
			await_event(scene);
		}).detach();
		await_arrival();
		last = launch("waiter", [&] {
			if (bystander == "signals")
				report_busy();
			arrive();
			std::lock_guard<std::mutex> guard(app::state);
		});
	}
	if (bystander == "signals")
		report_busy();
	say("ready");
	while (bystander == "signals" && pthread_kill(last.native_handle(), SIGUSR1) == 0)
		usleep(5000);
	if (bystander == "sleeper")
		sleep(3600);
	last.join();
}
