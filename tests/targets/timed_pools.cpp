// Alternates a serial section with a short parallel one, and times the serial one.
//
//   timed_pools openmp|tbb|condvar SECONDS SERIAL_SECONDS
//
// At the end it prints "idleness_s OTHER SECONDS": the time that its workers spent otherwise, and
// beside serial_part().
#include <condition_variable>
#include <mutex>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <thread>

#include "timed.h"

enum { WORKERS = 3, PIECES = 16 };

extern "C" FRAME void serial_part(double seconds)
{
	compute_for(seconds);
}

extern "C" FRAME void parallel_part()
{
	compute_for(0.0005);
}

static void run_openmp()
{
#pragma omp parallel for num_threads(WORKERS + 1) schedule(dynamic)
	for (int i = 0; i < PIECES; i++)
		parallel_part();
}

static void run_tbb()
{
	static tbb::global_control allowed(tbb::global_control::max_allowed_parallelism,
					   WORKERS + 1);
	static tbb::task_arena arena(WORKERS + 1);
	arena.execute([] { tbb::parallel_for(0, (int)PIECES, [](int) { parallel_part(); }); });
}

struct pool {
	std::mutex mutex;
	std::condition_variable has_work, is_done;
	int queued = 0, unfinished = 0;

	pool()
	{
		for (int i = 0; i < WORKERS; i++)
			std::thread([this] { work(); }).detach();
	}

	void work()
	{
		for (std::unique_lock<std::mutex> guard(mutex);;) {
			has_work.wait(guard, [this] { return queued > 0; });
			queued--;
			guard.unlock();
			parallel_part();
			guard.lock();
			if (--unfinished == 0)
				is_done.notify_one();
		}
	}
};

static void run_condvar()
{
	static pool *const workers = new pool;
	std::unique_lock<std::mutex> guard(workers->mutex);
	workers->queued = workers->unfinished = PIECES;
	workers->has_work.notify_all();
	workers->is_done.wait(guard, [] { return workers->unfinished == 0; });
}

int main(int argc, char **argv)
{
	MUST(argc != 4);
	target_init();
	void (*run_parallel)() = strcmp(argv[1], "openmp") == 0 ? run_openmp
				 : strcmp(argv[1], "tbb") == 0	? run_tbb
								: run_condvar;
	double serial_s = 0, start = now();
	for (double end = now() + strtod(argv[2], nullptr); now() < end;) {
		run_parallel();
		double begun = now();
		serial_part(strtod(argv[3], nullptr));
		serial_s += now() - begun;
	}
	say("idleness_s %f %f", (now() - start - serial_s) * WORKERS, serial_s * WORKERS);
	_exit(0);
}
