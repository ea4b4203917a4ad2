// Locks that record no owner and whose waiters sleep. -DQT, -DBOOST, -DLIBCXX or -DGLIB gives a
// library's in place of the hand-written ones.
//
//   sleeping_locks LOCK cycle ww|rw|wr   two threads take two of them in opposite orders
//   sleeping_locks LOCK held             a holder that never lets go, a waiter, and innocents
//   sleeping_locks lookalikes            waits that are for no lock
#include <string>

#include "futex_locks.h"

#ifdef QT
#include <QMutex>
#include <QReadWriteLock>

struct QtReadWrite : QReadWriteLock {
	void lock()
	{
		lockForWrite();
	}
	void lock_shared()
	{
		lockForRead();
	}
	void unlock_shared()
	{
		unlock();
	}
};
#endif

#ifdef BOOST
#include <boost/thread/shared_mutex.hpp>
#endif

#ifdef GLIB
#include <glib.h>

template <class Raw, void take(Raw *), void give(Raw *)> struct GLock {
	Raw raw;
	void lock()
	{
		take(&raw);
	}
	void unlock()
	{
		give(&raw);
	}
};

struct GReadWrite : GLock<GRWLock, g_rw_lock_writer_lock, g_rw_lock_writer_unlock> {
	void lock_shared()
	{
		g_rw_lock_reader_lock(&raw);
	}
	void unlock_shared()
	{
		g_rw_lock_reader_unlock(&raw);
	}
};

using Mutex = GLock<GMutex, g_mutex_lock, g_mutex_unlock>;

struct MutexCondvar {
	GCond raw;
	void wait(Mutex &mutex)
	{
		g_cond_wait(&raw, &mutex.raw);
	}
};
#else
using Mutex = ThreeStates<OldCall>;
using MutexCondvar = Condvar;
#endif

#ifdef LIBCXX
// The library's own code. Its headers are in a package that conflicts with libunwind's.
namespace std
{
inline namespace __1
{			     // NOLINT(cert-dcl58-cpp)
struct __shared_mutex_base { // NOLINT(bugprone-reserved-identifier)
	alignas(8) char fields[160];
	void lock();
	void unlock();
	void lock_shared();
	void unlock_shared();
};
} // namespace __1
} // namespace std
#endif

static pthread_barrier_t both_hold;
static volatile int work;

template <class Lock, class = void> struct Reader {
	static void lock(Lock &lock)
	{
		lock.lock();
	}
	static void unlock(Lock &lock)
	{
		lock.unlock();
	}
};

template <class Lock> struct Reader<Lock, decltype(std::declval<Lock>().lock_shared())> {
	static void lock(Lock &lock)
	{
		lock.lock_shared();
	}
	static void unlock(Lock &lock)
	{
		lock.unlock_shared();
	}
};

template <class Lock, bool reads> struct Guard {
	Lock &lock;
	explicit Guard(Lock &taken) : lock(taken)
	{
		reads ? Reader<Lock>::lock(lock) : lock.lock();
	}
	~Guard()
	{
		reads ? Reader<Lock>::unlock(lock) : lock.unlock();
	}
};

template <class Lock, bool reads_first, bool reads_second> FRAME static void cross(void *arg)
{
	Lock **pair = (Lock **)arg;
	Guard<Lock, reads_first> first(*pair[0]);
	pthread_barrier_wait(&both_hold);
	Guard<Lock, reads_second> second(*pair[1]);
	work = 1;
}

template <class Lock> FRAME static void keep(void *lock)
{
	((Lock *)lock)->lock();
	pthread_barrier_wait(&both_hold);
	sleep_forever();
}

template <class Lock> FRAME static void take(void *lock)
{
	Guard<Lock, false> guard(*(Lock *)lock);
	work = 2;
}

template <class Lock> FRAME static void take_later(void *lock)
{
	pause();
	take<Lock>(lock);
}

template <class Lock> FRAME static void took_earlier(void *lock)
{
	{
		Guard<Lock, false> guard(*(Lock *)lock);
		work = 3;
	}
	pthread_barrier_wait(&both_hold);
	sleep_forever();
}

template <class Lock> static void play(char **args)
{
	static Lock *locks[] = {new Lock(), new Lock(), locks[0]};
	report_lock("first", locks[0]);
	report_lock("second", locks[1]);
	if (std::string(args[0]) == "cycle") {
		std::string order = args[1];
		auto body = order == "rw"   ? cross<Lock, true, false>
			    : order == "wr" ? cross<Lock, false, true>
					    : cross<Lock, false, false>;
		spawn("left", body, &locks[0]);
		spawn("right", body, &locks[1]);
		return;
	}
	spawn("innocent", took_earlier<Lock>, locks[0]);
	pthread_barrier_wait(&both_hold);
	spawn("innocent", take_later<Lock>, locks[0]);
	spawn("holder", keep<Lock>, locks[0]);
	pthread_barrier_wait(&both_hold);
	spawn("waiter", take<Lock>, locks[0]);
}

static Mutex shards[2];
static Mutex *volatile current = &shards[0];

// As a page is locked while it is read: "reader" ends the first hold, once a request names the
// page.
FRAME static void lock_page_twice(void *page)
{
	((Mutex *)page)->lock();
	pthread_barrier_wait(&both_hold);
	take<Mutex>(page);
}

static void handed_over(char **)
{
	spawn("waiter", lock_page_twice, &shards[1]);
	pthread_barrier_wait(&both_hold);
	spawn(
		"reader",
		[](void *) {
			int requests[2];
			Mutex *page;
			if (!pipe(requests) && read(requests[0], (void *)&page, sizeof(void *)) > 0)
				page->unlock();
		},
		nullptr);
}

// "innocent" took the shard that was current then. The holder of the one that is now has left.
static void pointer_moved(char **)
{
	spawn(
		"innocent",
		[](void *) {
			Mutex *shard = current;
			shard->lock();
			pthread_barrier_wait(&both_hold);
			sleep_forever();
		},
		nullptr);
	pthread_barrier_wait(&both_hold);
	current = &shards[1];
	pthread_join(spawn(
			     "gone", [](void *) { current->lock(); }, nullptr),
		     nullptr);
	spawn("waiter", take<Mutex>, current);
}

static Mutex page;

// "innocent" took the lock, and "completer" released it. Now it is held by a thread that has left,
// or by one that took it out of sight and releases it only on some paths.
static void released_for_it(char **args)
{
	static auto complete = [](void *) {
		page.unlock();
		pthread_barrier_wait(&both_hold);
		sleep_forever();
	};
	spawn("innocent", keep<Mutex>, &page);
	pthread_barrier_wait(&both_hold);
	if (std::string(args[0]) == "completer-stays") {
		spawn("completer", complete, nullptr);
		pthread_barrier_wait(&both_hold);
		pthread_join(spawn(
				     "gone", [](void *) { page.lock(); }, nullptr),
			     nullptr);
	} else {
		pthread_join(spawn(
				     "gone", [](void *) { page.unlock(); }, nullptr),
			     nullptr);
		spawn(
			"holder",
			[](void *) {
				if (getppid())
					page.lock();
				pthread_barrier_wait(&both_hold);
				if (!pause())
					sleep_forever();
				page.unlock();
			},
			nullptr);
		pthread_barrier_wait(&both_hold);
	}
	spawn("waiter", take<Mutex>, &page);
}

// The waiter has the code of one at a turnstile, but the lock has been taken.
static void passes_through(char **)
{
	spawn(
		"holder",
		[](void *) {
			Guard<Mutex, false> guard(page);
			pthread_barrier_wait(&both_hold);
			pause();
		},
		nullptr);
	pthread_barrier_wait(&both_hold);
	spawn(
		"waiter", [](void *) { Guard<Mutex, false> guard(page); }, nullptr);
}

#ifdef BOOST
// Its count and its flag lie where a shared_mutex has those for readers and for a waiting writer.
static void full_queue(char **)
{
	static struct {
		int count = 4;
		bool closed = false, paused = false, full = true;
		boost::mutex mutex;
		boost::condition_variable filled, drained, ended;
	} queue;
	// And here, where it has the flag of a writer that holds it.
	static struct {
		int head = 0, count = 1;
		boost::mutex mutex;
		boost::condition_variable drained, filled, ended;
	} slot;
	spawn(
		"producer",
		[](void *) {
			boost::unique_lock<boost::mutex> guard(queue.mutex);
			while (queue.full)
				queue.drained.wait(guard);
			queue.full = ++queue.count == 4;
			queue.filled.notify_one();
		},
		nullptr);
	spawn(
		"producer",
		[](void *) {
			for (;;) {
				boost::unique_lock<boost::mutex> guard(slot.mutex);
				while (slot.count == 1)
					slot.drained.wait(guard);
				slot.count++;
				guard.unlock();
				slot.filled.notify_all();
			}
		},
		nullptr);
}

// It is laid out just as a shared_mutex is.
static void idle_pool(char **)
{
	static struct {
		int workers = 4, jobs = 0;
		boost::mutex mutex;
		boost::condition_variable filled, drained, ended;
	} pool;
	spawn(
		"worker",
		[](void *) {
			boost::unique_lock<boost::mutex> guard(pool.mutex);
			while (!pool.jobs)
				pool.filled.wait(guard);
		},
		nullptr);
}
#endif

template <class Thing> FRAME static void consume(void *thing)
{
	for (;;) {
		((Thing *)thing)->wait();
		work = 4;
	}
}

template <class Thing> FRAME static void await_once(void *thing)
{
	((Thing *)thing)->wait();
	work = 5;
}

template <class Thing> static void wait_in_both_ways(const char *role)
{
	spawn(role, consume<Thing>, new Thing());
	spawn(role, await_once<Thing>, new Thing());
}

// The condvar's mutex is held meanwhile, so its sleeper would have to wait for that too.
static void lookalikes(char **)
{
	static Mutex mutex;
	static MutexCondvar changed;
	spawn(
		"condvar",
		[](void *) {
			Guard<Mutex, false> guard(mutex);
			pthread_barrier_wait(&both_hold);
			while (work != -1)
				changed.wait(mutex);
		},
		nullptr);
	pthread_barrier_wait(&both_hold);
	spawn("holder", keep<Mutex>, &mutex);
	pthread_barrier_wait(&both_hold);
	spawn("waiter", take<Mutex>, &mutex);
	wait_in_both_ways<Semaphore>("semaphore");
	wait_in_both_ways<Event>("event");
	wait_in_both_ways<Doorbell>("doorbell");
	wait_in_both_ways<Barrier>("barrier");
}

static void other_lookalikes(char **)
{
	wait_in_both_ways<NumberedQueue>("queue");
	wait_in_both_ways<Rounds>("rounds");
	wait_in_both_ways<WaitGroup>("group");
	wait_in_both_ways<Janitor>("janitor");
	wait_in_both_ways<Turnstile>("turnstile");
	static Turnstile gate;
	spawn("turnstile", await_once<Turnstile>, &gate);
	spawn(
		"opener",
		[](void *) {
			pause();
			gate.open();
		},
		nullptr);
}

int main(int, char **argv)
{
	static const scenario scenarios[] = {
#if defined(QT)
		{"QMutex", play<QMutex>},
		{"QReadWriteLock", play<QtReadWrite>},
#elif defined(GLIB)
		{"GMutex", play<Mutex>},
		{"GRecMutex", play<GLock<GRecMutex, g_rec_mutex_lock, g_rec_mutex_unlock>>},
		{"GRWLock", play<GReadWrite>},
#elif defined(BOOST)
		{"Boost", play<boost::shared_mutex>},
		{"idle-pool", idle_pool},
		{"full-queue", full_queue},
#elif defined(LIBCXX)
		{"libc++", play<std::__shared_mutex_base>},
#else
		{"three-states", play<ThreeStates<OldCall>>},
		{"out-of-line", play<ThreeStates<OutOfLine>>},
		{"futex_waitv", play<ThreeStates<VectorCall>>},
		{"futex_wait", play<ThreeStates<NewCall>>},
		{"two-states", play<TwoStates>},
		{"counts-waiters", play<CountsWaiters>},
		{"readers-writer", play<ReadersWriter>},
		{"parks-elsewhere", play<ParksElsewhere>},
		{"ticket", play<Ticket>},
		{"packed-ticket", play<PackedTicket>},
		{"owner-id", play<OwnerId>},
		{"checked-owner", play<CheckedOwner>},
		{"spins-first", play<SpinsFirst>},
		{"marks-beside", play<MarksBeside>},
		{"drains-readers", play<DrainsReaders>},
		{"two-bits", play<TwoBits>},
		{"waits-for-bits", play<WaitsForBits>},
#endif
		{"lookalikes", lookalikes},
		{"other-lookalikes", other_lookalikes},
		{"released-for-it", released_for_it},
		{"passes-through", passes_through},
		{"handed-over", handed_over},
		{"pointer-moved", pointer_moved},
	};
	// A kernel that lacks a call would make its waiters spin.
	long call = std::string(argv[1] ?: "") == "futex_wait" ? CALL_FUTEX_WAIT : CALL_FUTEX_WAITV;
	if (strstr(argv[1] ?: "", "futex_") && syscall(call, 0, 0, 0, 0, 0, 0) && errno == ENOSYS)
		say("skip this kernel has no %s", argv[1]);
	MUST(pthread_barrier_init(&both_hold, nullptr, 2));
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
