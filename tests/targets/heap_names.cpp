// Locks on the heap and on stacks.
#include <memory>
#include <mutex>
#include <vector>

#include "target.h"

struct Account {
	long balance = 0;
	std::mutex mu;
	FRAME void deposit()
	{
		std::lock_guard<std::mutex> guard(mu);
		balance++;
	}
};

struct Base {
	long id = 0;
	std::mutex guard;
};

struct Padding {
	long words[3] = {};
};

struct Derived : Padding, Base {
};

struct Wrapper {
	pthread_mutex_t raw = PTHREAD_MUTEX_INITIALIZER;
};

struct Table {
	long rows = 0;
	Wrapper stripes[4];
};

typedef struct {
	int fd;
	pthread_rwlock_t lock;
} conn;

FRAME static void use_base(Derived &derived)
{
	std::lock_guard<std::mutex> guard(derived.guard);
	derived.id++;
}

FRAME static void use_stripe(Table *table)
{
	pthread_mutex_lock(&table->stripes[2].raw);
	table->rows++;
}

FRAME static void use_conn(conn *c)
{
	pthread_rwlock_rdlock(&c->lock);
	c->fd++;
}

FRAME static void use_shared(const std::shared_ptr<Account> &account)
{
	std::lock_guard<std::mutex> guard(account->mu);
	account->balance++;
}

FRAME static void use_vector(std::vector<Account> &all)
{
	std::lock_guard<std::mutex> guard(all[2].mu);
	all[2].balance++;
}

// The other parameter has a lock at the same offset, which is not the one waited for.
FRAME static void use_bare(void *lock, Base *other)
{
	AT("bare", pthread_mutex_lock(static_cast<pthread_mutex_t *>(lock)));
	other->id++;
}

static void hold(const char *role, void *lock, void (*body)(void *), void *argument)
{
	MUST(pthread_mutex_lock(static_cast<pthread_mutex_t *>(lock)));
	report_lock(role, lock);
	spawn(role, body, argument);
}

FRAME static void start_waiters()
{
	for (const char *role : {"first", "second"}) {
		auto *account = new Account;
		hold(
			role, &account->mu, [](void *p) { static_cast<Account *>(p)->deposit(); },
			account);
	}
	auto *derived = new Derived;
	hold(
		"base", &derived->guard, [](void *p) { use_base(*static_cast<Derived *>(p)); },
		derived);
	auto *table = new Table;
	hold(
		"stripe", &table->stripes[2], [](void *p) { use_stripe(static_cast<Table *>(p)); },
		table);
	auto *shared = new std::shared_ptr<Account>(std::make_shared<Account>());
	hold(
		"shared", &(*shared)->mu,
		[](void *p) { use_shared(*static_cast<std::shared_ptr<Account> *>(p)); }, shared);
	auto *all = new std::vector<Account>(4);
	hold(
		"vector", &(*all)[2].mu,
		[](void *p) { use_vector(*static_cast<std::vector<Account> *>(p)); }, all);
	void *bare = calloc(1, sizeof(pthread_mutex_t));
	hold(
		"bare", bare,
		[](void *p) {
			static Base base;
			use_bare(p, &base);
		},
		bare);
	auto *c = new conn{3, PTHREAD_RWLOCK_INITIALIZER};
	MUST(pthread_rwlock_wrlock(&c->lock));
	report_lock("conn", &c->lock);
	spawn(
		"conn", [](void *p) { use_conn(static_cast<conn *>(p)); }, c);
}

int main()
{
	target_init();
	start_waiters();
	pthread_mutex_t local = PTHREAD_MUTEX_INITIALIZER;
	hold(
		"stack", &local,
		[](void *p) { pthread_mutex_lock(static_cast<pthread_mutex_t *>(p)); }, &local);
	serve(nullptr);
}
