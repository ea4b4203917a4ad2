/*
 * Casts the scenes of one family. A scene named after a holder has that holder and every decoy.
 * In "lost-DECOY" the holder cannot be found and the decoy is alone, so that lockwatch cannot
 * notice a mistake by counting suspects.
 */
#pragma once

#include "busy.h"
#include "decoys.h"
#include "holders.h"

struct Part {
	const char *name;
	Body body;
	Place place;
};

template <class F>
static const Part holder_parts[] = {
	{"asleep", asleep<F>, FIRST_GLOBAL},
	{"reading", reading<F>, HEAP},
	{"polling", polling<F>, ELEMENT},
	{"on-condvar", on_condvar<F>, SECOND_GLOBAL},
	{"event-loop", event_loop<F>, HEAP},
	{"computing", computing<F>, THIRD_GLOBAL},
	{"deep", deep<F>, ELEMENT},
	{"unlocks-elsewhere", unlocks_elsewhere<F>, HEAP},
	{"by-pointer", by_pointer<F>, HEAP},
	{"by-virtual-call", by_virtual_call<F>, ELEMENT},
	{"if-threaded", if_threaded<F>, HEAP},
	{"with-error-paths", with_error_paths<F>, FOURTH_GLOBAL},
	{"in-callback", in_callback<F>, HEAP},
};

template <class F>
static const Part decoy_parts[] = {
	{"released", released<F>, HEAP},
	{"released-guard", released_guard<F>, ELEMENT},
	{"yet-to-take", yet_to_take<F>, HEAP},
	{"failed-try", failed_try<F>, ELEMENT},
	{"deferred", deferred<F>, HEAP},
	{"neighbour", neighbour<F>, ELEMENT},
	{"unless-audited", unless_audited<F>, HEAP},
	{"correlated", correlated<F>, ELEMENT},
	{"acquires-apart", acquires_apart<F>, HEAP},
	{"acquires-by-table", acquires_by_table<F>, ELEMENT},
	{"acquires-after-switch", acquires_after_switch<F>, HEAP},
	{"hand-over-hand", hand_over_hand<F>, ELEMENT},
	{"dying", dying<F>, HEAP},
	{"picks-a-lock", picks_a_lock<F>, ELEMENT},
	{"recycles", recycles<F>, HEAP},
};

static const char LOST[] = "lost-";

static bool is_lost(const char *scene)
{
	return !strncmp(scene, LOST, strlen(LOST));
}

template <class F> static const Part *lead_of(const char *scene)
{
	for (const Part &part : holder_parts<F>)
		if (!strcmp(scene, part.name))
			return &part;
	for (const Part &part : decoy_parts<F>)
		if (is_lost(scene) && !strcmp(scene + strlen(LOST), part.name))
			return &part;
	fprintf(stderr, "no scene is named %s\n", scene);
	_exit(2);
}

template <class F> static void place_lock(Scene<F> *scene)
{
	Place place = lead_of<F>(scene->name)->place;
	scene->account = new Account<F>;
	scene->account->acquire = begin_update<F>;
	scene->account->release = end_update<F>;
	scene->lock = place == HEAP	 ? scene->account->locks
		      : place == ELEMENT ? &table<F>[scene->index]
					 : globals<F>[place];
	if (F::in_place)
		report_extent(scene->name, scene->lock, sizeof(*scene->lock));
}

/* For finding out which decoy spoils a scene. */
static bool is_excused(const char *decoy)
{
	const char *excused = getenv("CORPUS_WITHOUT");
	return excused && strstr(excused, decoy);
}

/* A try_lock fails only once the holder is in; the other decoys need the lock free. */
template <class F> static void cast_decoys(Scene<F> *scene, bool held)
{
	for (const Part &part : decoy_parts<F>) {
		bool wanted = is_lost(scene->name) ? &part == lead_of<F>(scene->name)
						   : strcmp(part.name, "recycles") != 0;
		wanted &= F::plentiful || strcmp(part.name, "hand-over-hand") != 0;
		if (wanted && !is_excused(part.name) && held == !strcmp(part.name, "failed-try"))
			cast(part.name, scene->name, part.body, scene);
	}
}

template <class F> static void perform(char **names)
{
	static Scene<F> scenes[MAX_SCENES];
	if (!names[0]) {
		for (const Part &part : holder_parts<F>)
			say("scene %s", part.name);
		for (const Part &part : decoy_parts<F>)
			say("scene %s%s", LOST, part.name);
		_exit(0);
	}
	if (!strcmp(names[0], "busy"))
		return perform_busy<F>();
	int count = 0;
	for (; count < MAX_SCENES && names[count]; count++) {
		scenes[count].name = names[count];
		scenes[count].index = ROW * count;
		place_lock(&scenes[count]);
		cast_decoys(&scenes[count], false);
	}
	await_arrivals();
	for (int i = 0; i < count; i++) {
		Body body = is_lost(names[i]) ? never_unlocks<F> : lead_of<F>(names[i])->body;
		for (int n = 0; n < F::holders; n++)
			cast("holder", names[i], body, &scenes[i], !strcmp(names[i], "computing"));
	}
	await_arrivals();
	for (int i = 0; i < count; i++)
		cast_decoys(&scenes[i], true);
	await_arrivals();
	for (int i = 0; i < count; i++)
		cast("waiter", names[i], waiter<F>, &scenes[i], true);
	cast_bystander((unsigned)strlen(names[0]));
	await_arrivals();
}
