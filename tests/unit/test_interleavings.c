// A property of the resolver: it proves a hang only in a program that has one.
//
// Threads run random programs on glibc's mutex, one memory access at a time, in a random order.
// They go on between any two readings that the resolver or its source makes. A failure prints its
// seed, which LOCKWATCH_SEED replays; LOCKWATCH_SEEDS sets how many are tried.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "saved_process.h"

enum { THREADS = 5, MUTEXES = 4, GATE = MUTEXES, SEEDS = 400, PASSES = 120, NONE = -1 };

// How a thread avoids deadlock as it takes two mutexes.
enum discipline {
	IN_ORDER,
	UNDER_GATE,   // in any order, under a third
	BACKING_OFF,  // in any order, giving up the first if the second is taken
	WITH_TIMEOUT, // likewise, after sleeping for it
	CARELESS,
};

enum step { IDLE, TRY, ANNOUNCE, SLEEP, ASLEEP, RECORD, DISOWN, RELEASE, WAKE };

struct simulated {
	enum step step;
	int plan[3], planned, taken; // mutexes
	uint64_t slices, ticket;     // its place in the kernel's queue
	bool woken;
	struct sample last;
};

static struct world {
	struct saved_process saved; // first
	enum discipline discipline;
	struct simulated threads[THREADS];
	unsigned short random[3];
	uint64_t tickets;
	int burst; // the most steps between two readings
} world;

static int pick(int count)
{
	return (int)(nrand48(world.random) % count);
}

static void make_plan(struct simulated *thread)
{
	int first = pick(MUTEXES), second = (first + 1 + pick(MUTEXES - 1)) % MUTEXES;
	bool swap = world.discipline == IN_ORDER && first > second;
	thread->planned = 0;
	if (world.discipline == UNDER_GATE)
		thread->plan[thread->planned++] = GATE;
	thread->plan[thread->planned++] = swap ? second : first;
	thread->plan[thread->planned++] = swap ? first : second;
}

static int awaited(const struct simulated *thread)
{
	return thread->step == ASLEEP && !thread->woken ? thread->plan[thread->taken] : NONE;
}

static bool is_timed(const struct simulated *thread)
{
	return world.discipline == WITH_TIMEOUT && thread->taken;
}

static void wake_one(int mutex)
{
	struct simulated *first = NULL;
	for (struct simulated *it = world.threads; it < world.threads + THREADS; it++)
		if (awaited(it) == mutex && (!first || it->ticket < first->ticket))
			first = it;
	if (first)
		first->woken = true;
}

static enum step take_step(struct simulated *thread, uint32_t tid)
{
	int index =
		thread->plan[thread->taken - (thread->step == DISOWN || thread->step == RELEASE)];
	struct saved_mutex *mutex = &world.saved.mutexes[index];
	uint32_t old = mutex->word;
	switch (thread->step) {
	case IDLE:
		make_plan(thread);
		return TRY;
	case TRY:
		mutex->word = old ?: 1;
		return !old						  ? RECORD
		       : world.discipline == BACKING_OFF && thread->taken ? DISOWN
									  : ANNOUNCE;
	case ANNOUNCE:
		mutex->word = 2;
		return old ? SLEEP : RECORD;
	case SLEEP:
		thread->woken = false;
		thread->ticket = ++world.tickets;
		return old == 2 ? ASLEEP : ANNOUNCE;
	case ASLEEP:
		return thread->woken ? ANNOUNCE : DISOWN;
	case RECORD:
		mutex->owner = tid;
		mutex->users = 1;
		return ++thread->taken < thread->planned ? TRY : DISOWN;
	case DISOWN:
		mutex->owner = mutex->users = 0;
		return RELEASE;
	case RELEASE:
		mutex->word = 0;
		thread->taken--;
		return old == 2 ? WAKE : thread->taken ? DISOWN : IDLE;
	default:
		wake_one(index);
		return thread->taken ? DISOWN : IDLE;
	}
}

static void run_on(struct saved_process *saved)
{
	(void)saved;
	for (int steps = pick(2) * pick(world.burst); steps > 0; steps--) {
		int which = pick(THREADS);
		struct simulated *thread = &world.threads[which];
		if (awaited(thread) != NONE && !(is_timed(thread) && !pick(8)))
			continue;
		thread->slices++;
		thread->step = take_step(thread, (uint32_t)(SAVED_PID + which));
	}
}

// The truth: whether it sleeps in a cycle.
static bool is_deadlocked(int which)
{
	for (int at = which, links = 0; links < THREADS; links++) {
		int mutex = awaited(&world.threads[at]);
		if (mutex == NONE || is_timed(&world.threads[at]) ||
		    !world.saved.mutexes[mutex].owner)
			return false;
		at = (int)world.saved.mutexes[mutex].owner - SAVED_PID;
		if (at == which)
			return true;
	}
	return false;
}

static struct sample sample_now(int which)
{
	run_on(&world.saved);
	const struct simulated *thread = &world.threads[which];
	struct sample sample =
		saved_sample(&world.saved, SAVED_PID + which, awaited(thread), thread->slices + 1);
	sample.call.args[3] = sample.blocked && is_timed(thread) ? SAVED_END - 32 : 0;
	sample.starved =
		!sample.blocked && counters_stood_still(thread->last.counters, sample.counters);
	return sample;
}

// As the procfs source does, which leaves a sleeper that has not run with its last sample.
static void sample_thread(int which)
{
	struct sample sample = sample_now(which), *last = &world.threads[which].last;
	if (sample.blocked && last->blocked &&
	    counters_stood_still(last->counters, sample.counters))
		return;
	*last = sample;
	saved_deliver(&world.saved, sample);
}

static struct snapshot *take_snapshot(double now)
{
	struct resolver *resolver = &world.saved.resolver;
	resolver_begin_pass(resolver, resolver->run_began = now);
	for (int i = 0, first = pick(THREADS); i < THREADS; i++)
		sample_thread((first + i) % THREADS);
	for (;;) {
		struct snapshot *snapshot = resolve(resolver);
		if (snapshot)
			return snapshot;
		vec_each (need, &resolver->needs)
			*need->later = sample_now(need->tid - SAVED_PID);
		if (!pick(4)) // as when a stop for its registers finds that it has moved on
			sample_thread(pick(THREADS));
	}
}

struct tally {
	long snapshots, unproven_cycles, deadlocks, found;
};

static void check_findings(const struct snapshot *snapshot, unsigned seed)
{
	vec_each (finding, &snapshot->findings)
		vec_each (actor, &finding->actors)
			if (finding->kind->is_hang && !is_deadlocked((int)(*actor)->id - SAVED_PID))
				fail_msg("seed %u, discipline %d: %s", seed, world.discipline,
					 finding->summary);
}

static void play(unsigned seed, enum discipline discipline, struct tally *tally)
{
	static const double PASS_S = 1.0 / 32;
	world = (struct world){
		.discipline = discipline,
		.random = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
	world.burst = 4 << pick(6);
	saved_process_init(&world.saved, pick(2) * 8 * PASS_S);
	world.saved.before_read = run_on;
	// The other kind gets the benefit of a doubt, which would hide a faulty proof.
	for (int i = 0; i <= GATE; i++)
		world.saved.mutexes[i].kind = pick(4) ? ERRORCHECK_MUTEX : PLAIN_MUTEX;
	int stuck_for = 0;
	for (int pass = 1; pass <= PASSES && stuck_for < 2; pass++) {
		bool stuck = false;
		for (int which = 0; which < THREADS; which++)
			stuck |= is_deadlocked(which);
		struct snapshot *snapshot = take_snapshot(pass * PASS_S);
		check_findings(snapshot, seed);
		tally->snapshots++;
		tally->unproven_cycles += world.saved.resolver.unproven;
		stuck_for += stuck;
		tally->deadlocks += stuck;
		tally->found += stuck && snapshot_has_hang(snapshot);
		snapshot_release(snapshot);
	}
	saved_process_deinit(&world.saved);
}

static struct tally play_seeds(enum discipline first, enum discipline last)
{
	const char *only = getenv("LOCKWATCH_SEED"), *count = getenv("LOCKWATCH_SEEDS");
	unsigned seed = only ? (unsigned)strtoul(only, NULL, 10) : 0;
	unsigned end = only ? seed + 1 : count ? (unsigned)strtoul(count, NULL, 10) : SEEDS;
	struct tally tally = {0};
	for (; seed < end; seed++)
		for (enum discipline discipline = first; discipline <= last; discipline++)
			play(seed, discipline, &tally);
	printf("%ld snapshots, %ld with a cycle left unproven; %ld of %ld deadlocks found\n",
	       tally.snapshots, tally.unproven_cycles, tally.found, tally.deadlocks);
	return tally;
}

static void no_hang_is_proved_in_a_correct_program(void **state)
{
	(void)state;
	struct tally tally = play_seeds(IN_ORDER, WITH_TIMEOUT);
	assert_int_equal(tally.deadlocks, 0);
	assert_true(tally.unproven_cycles > 0); // or following owners would have done as well
}

static void a_careless_program_is_accused_exactly_when_it_has_deadlocked(void **state)
{
	(void)state;
	struct tally tally = play_seeds(CARELESS, CARELESS);
	assert_true(tally.deadlocks > 0);
	assert_int_equal(tally.found, tally.deadlocks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_hang_is_proved_in_a_correct_program),
		cmocka_unit_test(a_careless_program_is_accused_exactly_when_it_has_deadlocked),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
