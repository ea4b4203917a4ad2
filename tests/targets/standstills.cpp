// Waits for events that nobody will signal, and their twins, in which somebody will.
// Usage: standstills SCENE BESIDE, where BESIDE is what else the process has:
//   nothing; a heartbeat; an idle loop that runs callbacks; or a handler, a timer, a rescuer, a
//   namesake or a destructor that can end the wait.
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <linux/futex.h>
#include <map>
#include <string>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "target.h"

namespace
{

std::mutex mutex, outer;
std::condition_variable has_work, has_room;
std::deque<std::packaged_task<void()>> queue;
bool released;
pthread_barrier_t barrier;
sem_t first, second;
void (*rescue)();
std::string beside;

FRAME void heartbeat(void *)
{
	for (;;)
		usleep(50000);
}

FRAME void rescuer(void *)
{
	sleep(3600);
	rescue();
}

// Named as libc's harmless calls are.
extern "C" FRAME void send_result()
{
	rescue();
}

FRAME void namesake(void *)
{
	sleep(3600);
	send_result();
	sleep_forever();
}

FRAME void leaver(void *)
{
	pthread_key_t key;
	MUST(pthread_key_create(&key, [](void *) { rescue(); }) || pthread_setspecific(key, &key));
	sleep(3600);
}

FRAME void idle_loop(void *)
{
	epoll_event event;
	for (int loop = epoll_create1(0); epoll_wait(loop, &event, 1, -1);)
		reinterpret_cast<void (*)()>(event.data.ptr)();
}

void add_company()
{
	sigevent by_thread = {};
	by_thread.sigev_notify = SIGEV_THREAD;
	by_thread.sigev_notify_function = [](sigval) { rescue(); };
	timer_t timer;
	if (beside == "heartbeat")
		spawn_busy("bystander", heartbeat, nullptr);
	else if (beside == "loop")
		spawn("bystander", idle_loop, nullptr);
	else if (beside == "rescuer")
		spawn("bystander", rescuer, nullptr);
	else if (beside == "namesake")
		spawn("bystander", namesake, nullptr);
	else if (beside == "destructor")
		spawn("bystander", leaver, nullptr);
	else if (beside == "handler")
		signal(SIGUSR1, [](int) { rescue(); });
	else if (beside == "timer")
		MUST(timer_create(CLOCK_MONOTONIC, &by_thread, &timer));
	say("ready");
}

std::future<void> submit(std::function<void()> job)
{
	std::lock_guard<std::mutex> guard(mutex);
	queue.emplace_back(std::move(job));
	has_work.notify_one();
	return queue.back().get_future();
}

FRAME void work(void *)
{
	for (;;) {
		std::unique_lock<std::mutex> guard(mutex);
		has_work.wait(guard, [] { return !queue.empty(); });
		auto job = std::move(queue.front());
		queue.pop_front();
		guard.unlock();
		job();
	}
}

void own_queue()
{
	rescue = [] { spawn("extra", work, nullptr); };
	MUST(pthread_barrier_init(&barrier, nullptr, 2));
	spawn("member", work, nullptr);
	spawn("member", work, nullptr);
	auto nested = [] {
		pthread_barrier_wait(&barrier);
		submit([] {}).get();
	};
	auto one = submit(nested), other = submit(nested);
	add_company();
	one.get();
}

FRAME void arrive(void *)
{
	pthread_barrier_wait(&barrier);
}

void missing_member()
{
	rescue = [] { arrive(nullptr); };
	MUST(pthread_barrier_init(&barrier, nullptr, 3));
	pthread_t member = spawn("member", arrive, nullptr);
	spawn("member", arrive, nullptr);
	add_company();
	pthread_join(member, nullptr);
}

void release()
{
	std::lock_guard<std::mutex> guard(mutex);
	released = true;
	has_room.notify_all();
}

FRAME void await_release(void *)
{
	std::unique_lock<std::mutex> guard(mutex);
	has_room.wait(guard, [] { return released; });
}

FRAME void produce(void *)
{
	std::lock_guard<std::mutex> guard(outer);
	sem_post(&first);
	await_release(nullptr);
}

FRAME void consume(void *)
{
	sem_wait(&first);
	std::lock_guard<std::mutex> guard(outer);
	release();
}

void second_lock()
{
	rescue = release;
	spawn("member", produce, nullptr);
	spawn("member", consume, nullptr);
	add_company();
	sleep_forever();
}

FRAME void nest(void *)
{
	// The task of a pool that has no futures.
	submit([] { await_release(nullptr); });
	work(nullptr);
}

void own_queue_by_hand()
{
	rescue = release;
	pthread_t worker = spawn("member", nest, nullptr);
	add_company();
	pthread_join(worker, nullptr);
}

// The flag is set, but nobody is told.
void silent_shutdown()
{
	rescue = release;
	pthread_t worker = spawn("member", await_release, nullptr);
	add_company();
	pthread_join(worker, nullptr);
}

struct Loop {
	int wake = eventfd(0, 0), poller = epoll_create1(0);
	std::function<void()> job;
} loops[2];

FRAME void call_and_wait(Loop &other)
{
	static std::condition_variable answered[2];
	pthread_barrier_wait(&barrier);
	other.job = release;
	eventfd_write(other.wake, 1);
	std::unique_lock<std::mutex> guard(mutex);
	answered[&other - loops].wait(guard, [] { return released; });
}

FRAME void run_loop(void *own)
{
	Loop &loop = *static_cast<Loop *>(own);
	epoll_event event = {EPOLLIN, {}};
	MUST(epoll_ctl(loop.poller, EPOLL_CTL_ADD, loop.wake, &event));
	for (eventfd_t count; epoll_wait(loop.poller, &event, 1, -1) > 0;) {
		eventfd_read(loop.wake, &count);
		std::function<void()>(loop.job)();
	}
}

void two_loops()
{
	rescue = release;
	MUST(pthread_barrier_init(&barrier, nullptr, 2));
	for (Loop &loop : loops) {
		loop.job = [&loop] { call_and_wait(loops[&loop == loops]); };
		eventfd_write(loop.wake, 1);
		spawn("member", run_loop, &loop);
	}
	add_company();
	sleep_forever();
}

FRAME void take_both(sem_t *one, sem_t *other)
{
	sem_wait(one);
	pthread_barrier_wait(&barrier);
	sem_wait(other);
	sem_post(other);
	sem_post(one);
}

void two_semaphores()
{
	rescue = [] { sem_post(&first); };
	MUST(pthread_barrier_init(&barrier, nullptr, 2) || sem_post(&first) || sem_post(&second));
	spawn(
		"member", [](void *) { take_both(&first, &second); }, nullptr);
	spawn(
		"member", [](void *) { take_both(&second, &first); }, nullptr);
	add_company();
	sleep_forever();
}

void lost_pool()
{
	spawn("worker", work, nullptr);
	submit([] {}).get();
	if (pid_t child = fork()) {
		say("thread child %d", child);
		say("ready");
		waitpid(child, nullptr, 0);
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	std::promise<void> result;
	if (beside == "rescuer") {
		rescue = release;
		spawn("bystander", rescuer, nullptr);
	}
	result.get_future().get();
}

void idle_pool()
{
	for (int i = 0; i < 3; i++)
		spawn("member", work, nullptr);
	add_company();
	sleep_forever();
}

void unknown_futex()
{
	spawn(
		"member",
		[](void *) {
			static int word;
			syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, nullptr);
		},
		nullptr);
	add_company();
	sleep_forever();
}

} // namespace

int main(int argc, char **argv)
{
	const std::map<std::string, void (*)()> scenes = {{"own-queue", own_queue},
							  {"own-queue-by-hand", own_queue_by_hand},
							  {"missing-member", missing_member},
							  {"second-lock", second_lock},
							  {"silent-shutdown", silent_shutdown},
							  {"two-loops", two_loops},
							  {"two-semaphores", two_semaphores},
							  {"lost-pool", lost_pool},
							  {"idle-pool", idle_pool},
							  {"unknown-futex", unknown_futex}};
	MUST(argc != 3 || sem_init(&first, 0, 0) || sem_init(&second, 0, 0));
	target_init();
	beside = argv[2];
	scenes.at(argv[1])();
	_exit(0);
}
