// Correct and busy use of the C++ runtime's waits.
#include <future>
#include <stdexcept>
#include <thread>

#include "target.h"

namespace
{

FRAME int fail_slowly()
{
	usleep(300);
	throw std::runtime_error("not yet");
}

// An initialiser that throws leaves its guard to be taken again.
FRAME int setting()
{
	static const int value = fail_slowly();
	return value;
}

void initialise(void *)
{
	for (;;) {
		try {
			setting();
		} catch (const std::runtime_error &) {
			usleep(100);
		}
	}
}

void await_futures(void *)
{
	for (;;) {
		std::packaged_task<int(unsigned)> task(usleep);
		std::future<int> result = task.get_future();
		std::thread worker(std::move(task), 300);
		MUST(result.get());
		worker.join();
	}
}

template <void (*body)(void *)> void spawn_workers(char **)
{
	for (int i = 0; i < 4; i++)
		spawn_busy("worker", body, nullptr);
}

} // namespace

int main(int, char **argv)
{
	static const scenario scenarios[] = {{"guard", spawn_workers<initialise>},
					     {"future", spawn_workers<await_futures>}};
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
