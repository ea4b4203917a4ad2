#include "profile/finest.h"

#include "profile/cells.h"

void profile_finest_rows(const struct profile *profile, struct profile_table *ret)
{
	*ret = (struct profile_table){0};
	for (const struct cell *cell = profile->cells; cell; cell = cell->hh.next) {
		const struct account *account = cell->key.account;
		struct profile_row row = {.sync_obj = cell->key.lock,
					  .kind = cell->key.kind,
					  .stack = cell->key.stack,
					  .samples = cell->samples};
		if (account) {
			row.thread = account->key.name;
			row.tid = account->key.tid;
			row.process = account->process;
			row.pid = account->key.pid;
		}
		for (int metric = 0; metric < METRIC_COUNT; metric++)
			row.metrics[metric].seconds = cell->seconds[metric];
		vec_push(&ret->rows, row);
	}
}
