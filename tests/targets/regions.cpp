// A thread of an OpenMP region waits for a lock, in a function that is inlined there.
#include <omp.h>

#include "target.h"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

namespace solver
{
static inline __attribute__((always_inline)) void relax()
{
	MUST(AT("relax", pthread_mutex_lock(&gate)));
}

FRAME void step(int threads)
{
	auto is_first = [] { return omp_get_thread_num() == 0; };
#pragma omp parallel num_threads(threads)
	{
		if (is_first())
			serve(nullptr);
		report_thread("waiter");
		AT("region", relax());
	}
}
} // namespace solver

int main()
{
	target_init();
	MUST(pthread_mutex_lock(&gate));
	say("spawn waiter");
	solver::step(2);
}
