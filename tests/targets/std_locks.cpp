// The C++ standard library's locks, all held by main and each awaited by a thread named for it.
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "target.h"

static std::mutex plain, condition_guard;
static std::recursive_mutex recursive;
static std::timed_mutex timed;
static std::shared_mutex shared;
static std::condition_variable condition;

template <typename Guard, typename Lock> static void contend(const char *role, Lock &lock)
{
	report_lock(role, &lock);
	spawn(
		role, [](void *arg) { Guard guard(*static_cast<Lock *>(arg)); }, &lock);
}

int main()
{
	target_init();
	std::scoped_lock all(plain, recursive, timed, shared);
	contend<std::lock_guard<std::mutex>>("plain", plain);
	contend<std::lock_guard<std::recursive_mutex>>("recursive", recursive);
	contend<std::shared_lock<std::shared_mutex>>("reader", shared);
	contend<std::unique_lock<std::shared_mutex>>("writer", shared);
	report_lock("timed", &timed);
	spawn(
		"timed", [](void *) { MUST(timed.try_lock_for(std::chrono::hours(1))); }, nullptr);
	report_lock("condition", &condition);
	spawn(
		"condition",
		[](void *) {
			std::unique_lock guard(condition_guard);
			condition.wait(guard, [] { return false; });
		},
		nullptr);
	serve(nullptr);
}
