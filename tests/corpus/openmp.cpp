// OpenMP's locks and critical sections: libgomp's with gcc, libomp's with clang.
#include "plays.h"
#include "scenes.h"

#include <omp.h>

namespace
{

struct Simple {
	omp_lock_t word;
	Simple()
	{
		omp_init_lock(&word);
	}
	bool try_lock()
	{
		return omp_test_lock(&word);
	}
	void lock()
	{
		omp_set_lock(&word);
	}
	void unlock()
	{
		omp_unset_lock(&word);
	}
};

struct Nested {
	omp_nest_lock_t word;
	Nested()
	{
		omp_init_nest_lock(&word);
	}
	bool try_lock()
	{
		return omp_test_nest_lock(&word);
	}
	void lock()
	{
		omp_set_nest_lock(&word);
	}
	void unlock()
	{
		omp_unset_nest_lock(&word);
	}
};

// libomp keeps the lock itself in a table.
template <class L> struct Indirect : Family<L> {
	static const bool in_place = false;
};

template <long (*Work)()> void in_ledger(void *)
{
#pragma omp critical(ledger)
	sink += Work();
}

long adds()
{
	return 1;
}

void enters(void *)
{
	arrive();
	in_ledger<adds>(nullptr);
}

void has_left(void *)
{
	do
		in_ledger<adds>(nullptr);
	while (next_request() > 0);
}

void yet_to_enter(void *)
{
	note(fetch());
	in_ledger<adds>(nullptr);
}

void in_journal(void *)
{
#pragma omp critical(journal)
	sink += fetch();
}

void perform_critical(char **names)
{
	const Extra left = {"released", has_left}, early = {"yet-to-take", yet_to_enter},
		    beside = {"neighbour", in_journal};
	static const Play plays[] = {
		{"asleep", in_ledger<sleeps>, enters, {left, early, beside}},
		{"reading", in_ledger<reads>, enters, {left, early, beside}},
		{"deep", in_ledger<descends>, enters, {left, early, beside}},
		{"computing", in_ledger<churns>, enters, {left, early, beside}},
		{"lost-released", in_ledger<never_returns>, enters, {left}},
		{"lost-yet-to-take", in_ledger<never_returns>, enters, {early}},
		{"lost-neighbour", in_ledger<never_returns>, enters, {beside}},
	};
	perform_one_of(plays, names[0]);
}

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {
		{"lock", perform<Indirect<Simple>>},
		{"nest-lock", perform<Indirect<Nested>>},
		{"critical", perform_critical},
	};
	return run_family(argv, families, COUNT(families));
}
