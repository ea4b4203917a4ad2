// One thread parked in each of Abseil's waits. The main thread holds the locks.
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

#include "target.h"

static absl::Mutex written, guard;
static absl::CondVar condvar;
static bool never;

#define WAITER(name, ...)                                      \
	FRAME static void name(void *arg)                      \
	{                                                      \
		auto *mutex = static_cast<absl::Mutex *>(arg); \
		__VA_ARGS__;                                   \
	}

WAITER(take_exclusive, absl::MutexLock lock(mutex))
WAITER(take_shared, absl::ReaderMutexLock lock(mutex))
WAITER(await_signal, absl::MutexLock lock(mutex); condvar.Wait(mutex))
WAITER(await_condition, absl::MutexLock lock(mutex); mutex->Await(absl::Condition(&never)))
WAITER(lock_when, mutex->LockWhenWithTimeout(absl::Condition(&never), absl::Hours(1)))
WAITER(await_notification, (void)mutex; absl::Notification().WaitForNotification())
WAITER(
	contend, for (;;) {
		absl::MutexLock lock(mutex);
		usleep(50);
	})

// Signals the CondVar, and keeps its mutex.
static void on_command(const char *)
{
	report_lock("guard", &guard);
	guard.Lock();
	condvar.Signal();
	say("signalled");
}

static void wait_in(const char *role, void (*body)(void *), absl::Mutex *mutex)
{
	report_lock(role, mutex);
	spawn(role, body, mutex);
}

int main(int argc, char **argv)
{
	target_init();
	if (argc > 1 && strcmp(argv[1], "busy") == 0) {
		for (int i = 0; i < 4; i++)
			spawn_busy("busy", contend, &written);
		serve(nullptr);
	}
	absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
	auto *shared = new absl::Mutex;
	written.Lock();
	for (int i = 0; i < 3; i++)
		shared->ReaderLock();
	wait_in("writer", take_exclusive, &written);
	wait_in("reader", take_shared, &written);
	wait_in("writer-behind-readers", take_exclusive, shared);
	wait_in("await", await_condition, new absl::Mutex);
	wait_in("lock-when", lock_when, new absl::Mutex);
	report_lock("condvar", &condvar);
	spawn("condvar", await_signal, &guard);
	spawn("notification", await_notification, nullptr);
	serve(on_command);
}
