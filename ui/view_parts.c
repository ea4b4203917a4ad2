#include "ui/view_parts.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/waits.h"
#include "base/text.h"
#include "ui/words.h"

static bool blocks_others(const struct actor *actor)
{
	if (actor->waits_for && actor->waits_for->kind->role == ROLE_LOCK)
		return false;
	vec_each (lock, &actor->holds)
		if ((*lock)->kind->role == ROLE_LOCK && (*lock)->waiters.count)
			return true;
	return false;
}

enum standing *find_standings(const struct snapshot *snapshot, struct arena *arena)
{
	enum standing *all = arena_allocate(arena, (snapshot->actors.count + 1) * sizeof(*all));
	vec_each (actor, &snapshot->actors)
		all[(*actor)->index] = blocks_others(*actor) ? STANDING_BLOCKS : STANDING_ORDINARY;
	vec_each (finding, &snapshot->findings) {
		if (!finding->kind->is_hang) {
			if (finding->root)
				all[finding->root->index] =
					MIN(all[finding->root->index], STANDING_STALLS);
			continue;
		}
		enum standing standing =
			finding->kind->is_cycle ? STANDING_DEADLOCKED : STANDING_STUCK;
		vec_each (actor, &finding->actors)
			all[(*actor)->index] = MIN(all[(*actor)->index], standing);
	}
	return all;
}

enum style standing_style(enum standing standing)
{
	static const enum style styles[] = {STYLE_HANG, STYLE_WARNING, STYLE_HANG, STYLE_STRONG,
					    STYLE_PLAIN};
	return styles[standing];
}

bool is_quiet_pipe(const struct lock *lock)
{
	if (lock->kind != &kind_empty_pipe)
		return false;
	vec_each (waiter, &lock->waiters)
		vec_each (held, &waiter->actor->holds)
			if ((*held)->waiters.count)
				return false;
	return true;
}

struct cell share_cell(double fraction)
{
	if (!(fraction > 0))
		return cell_format("%s", "");
	struct cell cell =
		fraction < 0.01 ? cell_format("<1%%") : cell_format("%.0f%%", 100 * fraction);
	cell.shape = CELL_BAR;
	cell.fraction = fmin(fraction, 1);
	return cell;
}

struct cell wait_cell(double seconds)
{
	return cell_format("%s", seconds > 0 ? duration_text(seconds).text : "-");
}

struct cell styled_cell(enum style style, struct cell cell)
{
	cell.style = style;
	return cell;
}

struct cell holders_cell(const struct lock *lock)
{
	const struct holder *holder = telling_holder(lock);
	if (!holder)
		return cell_format("%s", missing_holder(lock));
	if (lock->holders.count == 1)
		return cell_format("%s%s", inference_mark(holder), holder_label(holder).text);
	return cell_format("%s%s +%zu", inference_mark(holder), holder_label(holder).text,
			   lock->holders.count - 1);
}

struct cell lock_cell(const struct lock *lock)
{
	if (!lock->name && lock->address)
		return cell_format("0x%" PRIx64, lock->address);
	return cell_format("%s", lock_short_name(lock).text);
}
