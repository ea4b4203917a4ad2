// oneTBB's six mutexes.
#include "scenes.h"

#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/queuing_mutex.h>
#include <oneapi/tbb/queuing_rw_mutex.h>
#include <oneapi/tbb/rw_mutex.h>
#include <oneapi/tbb/spin_mutex.h>
#include <oneapi/tbb/spin_rw_mutex.h>

namespace
{

// A queuing lock is held through a node. The union keeps the node's destructor from releasing it.
template <class L, bool... Write> struct Queued {
	union {
		typename L::scoped_lock node;
	};
	Queued() : node()
	{
	}
	~Queued()
	{
	}
	void take(L &lock)
	{
		node.acquire(lock, Write...);
	}
	bool try_take(L &lock)
	{
		return node.try_acquire(lock, Write...);
	}
	void drop(L &)
	{
		node.release();
	}
};

using QueuingRw = tbb::queuing_rw_mutex;

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {
		{"tbb-spin", perform<Family<tbb::spin_mutex>>},
		{"tbb-spin-rw-writer", perform<Family<tbb::spin_rw_mutex>>},
		{"tbb-spin-rw-readers", perform<Readers<tbb::spin_rw_mutex>>},
		{"tbb-queuing", perform<Family<tbb::queuing_mutex, Queued<tbb::queuing_mutex>>>},
		{"tbb-queuing-rw", perform<Family<QueuingRw, Queued<QueuingRw, true>>>},
		{"tbb-mutex", perform<Family<tbb::mutex>>},
		{"tbb-rw-readers", perform<Readers<tbb::rw_mutex>>},
	};
	return run_family(argv, families, COUNT(families));
}
