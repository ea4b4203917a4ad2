#include "model/verdict.h"

#include <string.h>

const char *const verdict_names[] = {"clear", "undecided", "stall", "hang", NULL};

enum verdict snapshot_verdict(const struct snapshot *snapshot)
{
	return snapshot_has_hang(snapshot) ? VERDICT_HANG
	       : snapshot->findings.count  ? VERDICT_STALL
	       : snapshot->unseen.count	   ? VERDICT_UNDECIDED
					   : VERDICT_CLEAR;
}

void snapshot_add_unseen(struct snapshot *snapshot, struct unseen unseen)
{
	size_t at = 0;
	vec_each (known, &snapshot->unseen) {
		if (strcmp(known->what, unseen.what) == 0)
			return;
		at += known->sort <= unseen.sort;
	}
	if (at == MAX_UNSEEN)
		return;
	unseen.what = arena_copy(&snapshot->arena, unseen.what);
	unseen.next = arena_copy(&snapshot->arena, unseen.next);
	if (snapshot->unseen.count < MAX_UNSEEN)
		vec_push(&snapshot->unseen, unseen);
	struct unseen *place = snapshot->unseen.at + at;
	memmove(place + 1, place, (snapshot->unseen.count - at - 1) * sizeof(*place));
	*place = unseen;
}
