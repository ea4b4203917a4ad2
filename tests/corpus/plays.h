/* Scenes for locks that are no object of the program's. Each takes a process to itself. */
#pragma once

#include "stage.h"

struct Extra {
	const char *name;
	Body body;
};

struct Play {
	const char *name;
	Body holder, waiter;
	Extra decoys[4];
};

static sem_t waiters_cue;

/* Started early, since a thread cannot start while malloc is locked. */
static void wait_for_cue(void *play)
{
	arrive();
	while (sem_wait(&waiters_cue))
		continue;
	static_cast<const Play *>(play)->waiter(nullptr);
}

static void perform_play(const Play &play)
{
	MUST(sem_init(&waiters_cue, 0, 0));
	for (const Extra &decoy : play.decoys) {
		if (decoy.name)
			cast(decoy.name, play.name, decoy.body, nullptr);
		await_arrivals();
	}
	cast("waiter", play.name, wait_for_cue, const_cast<Play *>(&play), true);
	await_arrivals();
	cast("holder", play.name, play.holder, nullptr, !strcmp(play.name, "computing"));
	await_arrivals();
	expected_arrivals++;
	sem_post(&waiters_cue);
	await_arrivals();
}

template <size_t N> static void perform_one_of(const Play (&plays)[N], const char *name)
{
	for (const Play &play : plays) {
		if (!name)
			say("scene %s", play.name);
		else if (!strcmp(name, play.name))
			return perform_play(play);
	}
	_exit(name ? 2 : 0);
}

/* What a holder does meanwhile. */
static INLINE long sleeps()
{
	arrive();
	return sleep(3600);
}
static INLINE long reads()
{
	return next_request();
}
static INLINE long descends()
{
	return descend(6);
}
static INLINE long churns()
{
	arrive();
	return (long)churn(3);
}
static INLINE long never_returns()
{
	arrive();
	sleep_forever();
}
