// Five threads, each held up again and again by another kind of event, beside an idle pool.
//
// "counters" gives the microseconds that each has been blocked so far: at least, which is until the
// event came, and at most, which is until it ran again.
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include "timed.h"

static const double BLOCKED_S = 0.06, WORKING_S = 0.02;

struct Event {
	const char *name;
	void (*wait)(Event &);
	void (*give)(Event &);
	std::atomic<double> least_s{0}, most_s{0}, given_at{0};
};

static std::mutex mutex, pool_mutex;
static std::condition_variable turn, has_work;
static bool is_turn;
static std::promise<void> promise;
static sem_t semaphore;
static pthread_barrier_t barrier;
static thread_local std::thread giver;

extern "C" FRAME void await_condvar(Event & /*unused*/)
{
	std::unique_lock<std::mutex> guard(mutex);
	turn.wait(guard, [] { return is_turn; });
	is_turn = false;
}

static void give_condvar(Event & /*unused*/)
{
	{
		std::lock_guard<std::mutex> guard(mutex);
		is_turn = true;
	}
	turn.notify_one();
}

extern "C" FRAME void await_future(Event & /*unused*/)
{
	promise.get_future().wait();
}

extern "C" FRAME void await_semaphore(Event & /*unused*/)
{
	MUST(sem_wait(&semaphore));
}

extern "C" FRAME void await_barrier(Event & /*unused*/)
{
	pthread_barrier_wait(&barrier);
}

extern "C" FRAME void await_join(Event & /*unused*/)
{
	giver.join();
}

static Event events[] = {
	{"condvar", await_condvar, give_condvar},
	{"future", await_future, [](Event &) { promise.set_value(); }},
	{"semaphore", await_semaphore, [](Event &) { sem_post(&semaphore); }},
	{"barrier", await_barrier, [](Event &) { pthread_barrier_wait(&barrier); }},
	{"join", await_join, [](Event &) {}},
};

static void take_turns(void *argument)
{
	Event &event = *static_cast<Event *>(argument);
	for (unsigned seed = 1;; sleep_for(about(WORKING_S, &seed))) {
		giver = std::thread([&event, delay_s = about(BLOCKED_S, &seed)] {
			sleep_for(delay_s);
			event.given_at = now();
			event.give(event);
		});
		double begun = now();
		event.wait(event);
		event.most_s = event.most_s + now() - begun;
		event.least_s = event.least_s + std::max(event.given_at - begun, 0.0);
		if (giver.joinable())
			giver.join();
		if (event.wait == await_future)
			promise = {};
	}
}

extern "C" FRAME void await_work(void * /*unused*/)
{
	for (std::unique_lock<std::mutex> guard(pool_mutex);;)
		has_work.wait(guard);
}

static void count(const char * /*unused*/)
{
	std::string line = "counters now=" + std::to_string(static_cast<long>(now() * 1e6));
	for (const Event &event : events)
		line += std::string(" least_") + event.name + "=" +
			std::to_string(static_cast<long>(event.least_s * 1e6)) + " most_" +
			event.name + "=" + std::to_string(static_cast<long>(event.most_s * 1e6));
	say("%s", line.c_str());
}

int main(int argc, char ** /*unused*/)
{
	target_init();
	MUST(sem_init(&semaphore, 0, 0) || pthread_barrier_init(&barrier, nullptr, 2));
	for (int i = 0; i < 8; i++)
		spawn("pool", await_work, nullptr);
	if (argc == 1) // with an argument, there is only the pool
		for (Event &event : events)
			spawn(event.name, take_turns, &event);
	serve(count);
}
