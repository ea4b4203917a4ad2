// Locks in many kinds of C++ variable. Each is reported under the expression that names it.
#include <array>
#include <mutex>
#include <shared_mutex>

#include "target.h"

#define INLINED inline __attribute__((always_inline))

namespace bank
{
struct Empty {
};

struct Guarded {
	long version;
	std::mutex lock;
};

struct Account : Empty, Guarded {
	virtual ~Account() = default;
	std::recursive_mutex history;
	static std::mutex registry;
};

std::mutex Account::registry;
Account accounts[3];
std::array<std::mutex, 4> locks;
std::array<std::array<Guarded, 2>, 3> table;
std::shared_mutex rates;

template <typename T> struct Pool {
	static inline Guarded shared[2];
};

namespace
{
Guarded hidden;

struct Teller {
	template <typename Lock> static INLINED void enter(Lock &lock)
	{
		AT("enter", lock.lock());
	}
};
} // namespace

template <typename Lock> FRAME void take(void *lock)
{
	AT("take", Teller::enter(*static_cast<Lock *>(lock)));
	sleep_forever();
}

Guarded &instance()
{
	static Guarded only;
	return only;
}
} // namespace bank

template <typename Lock> static void contend(const char *name, Lock &lock, const char *role)
{
	lock.lock();
	report_lock(name, &lock);
	spawn(role, bank::take<Lock>, &lock);
}

#define CONTEND(lock) contend(#lock, lock, "waiter")

int main()
{
	target_init();
	contend("bank::Account::registry", bank::Account::registry, "teller");
	CONTEND(bank::accounts[1].lock);
	CONTEND(bank::accounts[2].history);
	CONTEND(bank::locks[0]);
	CONTEND(bank::locks[2]);
	CONTEND(bank::table[2][1].lock);
	CONTEND(bank::rates);
	CONTEND(bank::Pool<int>::shared[1].lock);
	CONTEND(bank::hidden.lock);
	contend("bank::instance::only.lock", bank::instance().lock, "waiter");
	serve(nullptr);
}
