// Locks of glibc, libstdc++, Abseil, GLib and PAPI that record no holder.
#include "scenes.h"

#include <shared_mutex>

// Debian has 32-bit builds of these only as a foreign architecture.
#ifndef __i386__
#include <absl/synchronization/mutex.h>
#include <glib.h>
#include <papi.h>
#endif

namespace
{

struct PthreadSpin {
	pthread_spinlock_t word;
	PthreadSpin()
	{
		pthread_spin_init(&word, PTHREAD_PROCESS_PRIVATE);
	}
	bool try_lock()
	{
		return !pthread_spin_trylock(&word);
	}
	void lock()
	{
		pthread_spin_lock(&word);
	}
	void unlock()
	{
		pthread_spin_unlock(&word);
	}
};

struct PthreadRw {
	pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
	bool try_lock()
	{
		return !pthread_rwlock_trywrlock(&rwlock);
	}
	void lock()
	{
		pthread_rwlock_wrlock(&rwlock);
	}
	void unlock()
	{
		pthread_rwlock_unlock(&rwlock);
	}
	void lock_shared()
	{
		pthread_rwlock_rdlock(&rwlock);
	}
	void unlock_shared()
	{
		pthread_rwlock_unlock(&rwlock);
	}
};

#ifndef __i386__
struct Abseil {
	absl::Mutex mutex;
	bool try_lock()
	{
		return mutex.TryLock();
	}
	void lock()
	{
		mutex.Lock();
	}
	void unlock()
	{
		mutex.Unlock();
	}
};

struct Glib {
	GMutex mutex = {};
	bool try_lock()
	{
		return g_mutex_trylock(&mutex);
	}
	void lock()
	{
		g_mutex_lock(&mutex);
	}
	void unlock()
	{
		g_mutex_unlock(&mutex);
	}
};

// PAPI has two locks for its users: one scene's worth. Objects come in pairs, so they alternate.
struct Papi {
	static inline int made;
	int index = made++ % 2 ? PAPI_USR2_LOCK : PAPI_USR1_LOCK;
	bool try_lock()
	{
		return stopping;
	} // it has none
	void lock()
	{
		PAPI_lock(index);
	}
	void unlock()
	{
		PAPI_unlock(index);
	}
};

struct PapiFamily : Family<Papi> {
	static const bool in_place = false, plentiful = false;
};

void perform_papi(char **names)
{
	MUST(PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT);
	MUST(PAPI_thread_init(pthread_self));
	perform<PapiFamily>(names);
}
#endif

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {
		{"pthread-spinlock", perform<Family<PthreadSpin>>},
		{"pthread-readers", perform<Readers<PthreadRw>>},
		{"shared-mutex-readers", perform<Readers<std::shared_mutex>>},
#ifndef __i386__
		{"absl-mutex", perform<Family<Abseil>>},
		{"gmutex", perform<Family<Glib>>},
		{"papi", perform_papi},
#endif
	};
#ifndef __i386__
	absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
	return run_family(argv, families, COUNT(families));
}
