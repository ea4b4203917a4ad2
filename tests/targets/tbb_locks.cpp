// oneTBB's locks and its scheduler. Usage: tbb_locks SCENARIO KIND [global|heap]
#include <oneapi/tbb/concurrent_hash_map.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/queuing_mutex.h>
#include <oneapi/tbb/queuing_rw_mutex.h>
#include <oneapi/tbb/rw_mutex.h>
#include <oneapi/tbb/spin_mutex.h>
#include <oneapi/tbb/spin_rw_mutex.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <memory>

#include "scenes.h"

static volatile bool finished;
static volatile long counter;
static pthread_barrier_t both;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static sigset_t cue;

FRAME static void rest()
{
	arrive();
	while (!finished)
		pause();
}

FRAME static void work(int rounds)
{
	for (int i = 0; i < rounds; i++)
		counter = counter + 1;
}

template <typename Mutex> struct Scenes {
	using Guard = typename Mutex::scoped_lock;
	static inline Mutex first, second;

	// A null argument stands for the global, whose address the compiler then knows.
	template <bool global> static Mutex &pick(void *arg)
	{
		return global ? first : *static_cast<Mutex *>(arg);
	}

	template <bool global> FRAME static void hold(void *arg)
	{
		Guard guard(pick<global>(arg));
		rest();
	}

	template <bool global> FRAME static void read(void *arg)
	{
		if constexpr (Mutex::is_rw_mutex) {
			Guard guard(pick<global>(arg), false);
			rest();
		}
	}

	FRAME static void upgrade(void *)
	{
		if constexpr (Mutex::is_rw_mutex) {
			Guard guard(first, false);
			guard.upgrade_to_writer();
			rest();
		}
	}

	template <bool global> FRAME static void has_released(void *arg)
	{
		{
			Guard guard(pick<global>(arg));
			work(1);
		}
		rest();
	}

	template <bool global> FRAME static void will_take(void *arg)
	{
		rest();
		Guard guard(pick<global>(arg));
		work(1);
	}

	FRAME static void hold_for_ever(void *)
	{
		Guard guard(first);
		arrive_and_sleep();
	}

	FRAME static void hold_from_heap(void *)
	{
		auto guard = std::make_unique<Guard>(first);
		rest();
	}

	// Its node is left pointing to that of the waiter, who then queues behind another holder.
	FRAME static void hand_over(void *)
	{
		{
			Guard guard(first);
			arrive();
			auto *words = reinterpret_cast<void *volatile *>(&guard);
			while (Mutex::is_fair_mutex && !words[1 + Mutex::is_rw_mutex])
				usleep(200);
		}
		while (!finished)
			pause();
	}

	FRAME static void take_twice(void *)
	{
		for (int i = 0; i < 2; i++) {
			{
				Guard guard(first);
				work(1);
			}
			pthread_barrier_wait(&both);
			pthread_barrier_wait(&both);
		}
	}

	FRAME static void cross(void *reversed)
	{
		Guard outer(reversed ? second : first);
		pthread_barrier_wait(&both);
		Guard inner(reversed ? first : second);
		work(1);
	}

	FRAME static void cross_after_gate(void *reversed)
	{
		pthread_mutex_lock(&gate);
		pthread_mutex_unlock(&gate);
		cross(reversed);
	}

	FRAME static void open_gate_on_cue(void *)
	{
		pthread_mutex_lock(&gate);
		arrive();
		while (sigwaitinfo(&cue, nullptr) < 0)
			;
		pthread_mutex_unlock(&gate);
	}

	FRAME static void contend(void *)
	{
		for (unsigned round = 0; !finished; round++) {
			Guard outer(first);
			work(300);
			if (round % 1000 == 0)
				usleep(1000); // so that waiters also get past their spin, and sleep
			if constexpr (Mutex::is_rw_mutex) {
				Guard inner(second, counter & 1);
				work(300);
			} else {
				Guard inner(second);
				work(300);
			}
		}
	}

	template <bool global> static void queue_up(bool readers)
	{
		Mutex *mutex = global ? &first : new Mutex;
		report_lock("lock", mutex);
		spawn_and_await("released", has_released<global>, mutex);
		spawn_and_await("later", will_take<global>, mutex);
		for (int i = 0; i < (readers ? 3 : 1); i++)
			spawn_and_await("holder", readers ? read<global> : hold<global>, mutex);
		spawn_busy("waiter", hold<global>, mutex);
		spawn_busy("waiter", hold<global>, mutex);
		if (Mutex::is_rw_mutex && !readers)
			spawn_busy("reader", read<global>, mutex);
	}

	static void run(const char *scene, const char *where)
	{
		if (is(scene, "held") || is(scene, "read"))
			return (is(where, "heap") ? queue_up<false>
						  : queue_up<true>)(is(scene, "read"));
		report_lock("lock", &first);
		if (is(scene, "cycle")) {
			spawn_busy("member", cross, nullptr);
			spawn_busy("member", cross, &both);
		} else if (is(scene, "late-cycle")) {
			sigaddset(&cue, SIGUSR1);
			pthread_sigmask(SIG_BLOCK, &cue, nullptr);
			spawn_and_await("keeper", open_gate_on_cue, nullptr);
			spawn("member", cross_after_gate, nullptr);
			spawn("member", cross_after_gate, &both);
		} else if (is(scene, "upgrade")) {
			spawn_and_await("holder", read<true>, nullptr);
			spawn_busy("waiter", upgrade, nullptr);
		} else if (is(scene, "busy")) {
			for (int i = 0; i < 3; i++)
				spawn_busy("busy", contend, nullptr);
		} else if (is(scene, "left-over")) {
			spawn_and_await("released", hand_over, nullptr);
			spawn_busy("waiter", take_twice, nullptr);
			pthread_barrier_wait(&both);
			spawn_and_await("holder", is(where, "heap") ? hold_from_heap : hold<true>,
					nullptr);
			pthread_barrier_wait(&both);
		} else {
			spawn_and_await("holder",
					is(where, "heap") ? hold_from_heap : hold_for_ever,
					nullptr);
			spawn_busy("waiter", hold<true>, nullptr);
		}
	}
};

using Table = tbb::concurrent_hash_map<int, int>;

FRAME static void access_entry(void *table)
{
	Table::accessor entry;
	static_cast<Table *>(table)->insert(entry, 1);
	rest();
}

static tbb::spin_mutex registry_lock;

FRAME static void enrol(void (*then)())
{
	tbb::spin_mutex::scoped_lock guard(registry_lock);
	if (then)
		then();
	work(1);
}

// Before main(), so the scenario comes from the environment.
static const struct Registrar {
	Registrar()
	{
		if (!getenv("REENTER"))
			return;
		target_init();
		report_lock("lock", &registry_lock);
		enrol([] {
			say("ready");
			enrol(nullptr);
		});
	}
} registrar;

FRAME static void endless_task()
{
	report_thread("task");
	rest();
}

// One worker runs a task without end, the others have none, and this thread waits for that task.
static void wait_for_task(void *)
{
	tbb::task_arena(4).execute([] {
		tbb::task_group group;
		group.run(endless_task);
		await_arrival();
		group.wait();
	});
}

// Too little work for the arena, so that workers keep looking for more.
static void trickle(void *)
{
	tbb::task_arena(3).execute([] {
		while (!finished) {
			tbb::parallel_for(0, 3, [](int) { work(3000); });
			work(30000);
		}
	});
}

int main(int argc, char **argv)
{
	target_init();
	scenes_init();
	pthread_barrier_init(&both, nullptr, 2);
	const char *scene = argv[1], *kind = argc > 2 ? argv[2] : "";
	const char *where = argc > 3 ? argv[3] : "";
	tbb::global_control workers(tbb::global_control::max_allowed_parallelism, 4);
	if (is(scene, "idle") || is(scene, "trickle")) {
		spawn_busy("caller", is(scene, "idle") ? wait_for_task : trickle, nullptr);
	} else if (is(scene, "table")) {
		auto *table = new Table;
		spawn_and_await("holder", access_entry, table);
		spawn_busy("waiter", access_entry, table);
	}
#define KIND(name)           \
	if (is(kind, #name)) \
	Scenes<tbb::name>::run(scene, where)
#ifdef __RTM__
	KIND(speculative_spin_mutex);
	KIND(speculative_spin_rw_mutex);
#else
	KIND(spin_mutex);
	KIND(spin_rw_mutex);
	KIND(queuing_mutex);
	KIND(queuing_rw_mutex);
	KIND(mutex);
	KIND(rw_mutex);
#endif
	serve(nullptr);
}
