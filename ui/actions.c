#include "ui/actions.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/waits.h"
#include "base/text.h"

void act_quit(struct ui_state *state, long unused)
{
	(void)unused;
	state->quit = true;
}

void act_redraw(struct ui_state *state, long unused)
{
	(void)state;
	(void)unused;
	clearok(curscr, true);
}

void act_focus(struct ui_state *state, long focus)
{
	state->focus = (enum focus)focus;
	if (focus == FOCUS_DETAIL)
		table_move(&state->tab->table, 0); // to read a row's stacks is to choose it
}

void act_move(struct ui_state *state, long lines)
{
	if (state->focus == FOCUS_TABLE) {
		table_move(&state->tab->table, lines);
		state_note_move(state);
		return;
	}
	state_describe(state);
	detail_scroll(state->focus == FOCUS_HELP ? &state->help : &state->detail, lines);
}

void act_page(struct ui_state *state, long pages)
{
	const int lines[] = {[FOCUS_TABLE] = state->tab->table.page,
			     [FOCUS_DETAIL] = state->detail.page,
			     [FOCUS_HELP] = state->help.page};
	act_move(state, pages * lines[state->focus]);
}

void act_show(struct ui_state *state, long tab)
{
	if (state->tab != &state->tabs[TAB_TREE])
		state->before_tree = (enum tab_id)(state->tab - state->tabs);
	state_show(state, (enum tab_id)tab);
}

void act_next_tab(struct ui_state *state, long direction)
{
	act_show(state, (state->tab - state->tabs + direction + VIEW_COUNT) % VIEW_COUNT);
}

void act_tree(struct ui_state *state, long unused)
{
	(void)unused;
	act_show(state, state->tab == &state->tabs[TAB_TREE] ? state->before_tree : TAB_TREE);
}

// Until the user picks a row, a new order shows from its top.
static void list_afresh(struct ui_state *state)
{
	struct table *table = &state->tab->table;
	state_list(state);
	if (!table->chosen) {
		table_select(table, 0);
		table->chosen = false;
	}
}

void act_choose(struct ui_state *state, long option)
{
	struct tab *tab = state->tab;
	size_t *choice = &tab->scene.choices[option];
	*choice = (*choice + 1) % tab->view->options[option].value_count;
	memset(tab->table.widest, 0, sizeof(tab->table.widest));
	tab->table.chosen = false;
	list_afresh(state);
}

static void sort(struct ui_state *state, size_t column, bool inverted)
{
	struct table *table = &state->tab->table;
	if (table->keeps_order) {
		state_say(state, "This view has an order of its own, and cannot be sorted.");
		return;
	}
	table->sorted_by = column;
	table->inverted = inverted;
	list_afresh(state);
}

void act_sort_by(struct ui_state *state, long column)
{
	const struct table *table = &state->tab->table;
	sort(state, (size_t)column, table->sorted_by == (size_t)column && !table->inverted);
}

void act_next_sort(struct ui_state *state, long direction)
{
	const struct table *table = &state->tab->table;
	long choices = (long)table->column_count + 1;
	sort(state, (size_t)(((long)table->sorted_by + direction + choices) % choices), false);
}

void act_invert(struct ui_state *state, long unused)
{
	(void)unused;
	sort(state, state->tab->table.sorted_by, !state->tab->table.inverted);
}

void act_clear_filter(struct ui_state *state, long unused)
{
	(void)unused;
	state->tab->filter[0] = '\0';
	state_list(state);
}

static bool select_here(struct ui_state *state, const struct lock *lock, uint64_t actor_id)
{
	struct table *table = &state->tab->table;
	for (size_t i = 0; i < table->rows.count; i++) {
		const struct row *row = &table->rows.at[i];
		if (lock ? row->lock == lock : row->actor_id == actor_id) {
			table_select(table, i);
			state->focus = FOCUS_TABLE;
			state_note_move(state);
			return true;
		}
	}
	return false;
}

// Selects the row of a lock, or else of a thread, in a tab. Lifts a filter that hides it.
static bool select_in(struct ui_state *state, enum tab_id id, const struct lock *lock,
		      uint64_t actor_id)
{
	act_show(state, id);
	if (select_here(state, lock, actor_id))
		return true;
	act_clear_filter(state, 0);
	return select_here(state, lock, actor_id);
}

static bool go_to_thread(struct ui_state *state, uint64_t actor_id)
{
	if (state->tab == &state->tabs[TAB_TREE] && select_here(state, NULL, actor_id))
		return true;
	vec_each (actor, &state->snapshot->actors)
		if (actor_key(*actor) == actor_id)
			return select_in(state, TAB_THREADS, NULL, actor_id);
	return false;
}

void act_finding(struct ui_state *state, long unused)
{
	(void)unused;
	const struct snapshot *snapshot = state->snapshot;
	if (!snapshot->findings.count) {
		state_say(state, "There is no finding to go to.");
		return;
	}
	size_t index = state->findings_visited % snapshot->findings.count;
	const struct finding *finding = &snapshot->findings.at[index];
	state->findings_visited = index + 1;

	const struct actor *actor = finding->root;
	if (!actor && finding->actors.count)
		actor = finding->actors.at[0];
	bool lists_threads =
		state->tab == &state->tabs[TAB_THREADS] || state->tab == &state->tabs[TAB_TREE];
	if (finding->locks.count && !(lists_threads && actor))
		select_in(state, TAB_LOCKS, finding->locks.at[0], 0);
	else if (actor)
		go_to_thread(state, actor_key(actor));
}

void act_holder(struct ui_state *state, long unused)
{
	(void)unused;
	const struct row *row = table_selection(&state->tab->table);
	const struct holder *holder = row && row->awaited ? telling_holder(row->awaited) : NULL;
	uint64_t actor_id = row && row->is_blamed ? row->actor_id : 0;
	if (holder && holder->actor)
		actor_id = actor_key(holder->actor);
	if (!actor_id)
		state_say(state, "This row has no known holder to go to.");
	else if (!go_to_thread(state, actor_id))
		state_say(state, "The holder, thread %" PRIu64 ", is gone or was not sampled.",
			  actor_id);
}

void act_pause(struct ui_state *state, long unused)
{
	(void)unused;
	if (state->options.source == SOURCE_RECORDING)
		feed_ask(state->feed, (struct feed_wish){.toggle_play = true});
	else
		state->paused = !state->paused && state->update.state == FEED_LIVE;
}

void act_refresh(struct ui_state *state, long direction)
{
	static const double intervals[] = {0.1, 0.25, 0.5, 1, 2, 5, 10};
	double *interval_s = &state->options.interval_s;
	for (size_t i = 0; i < ARRAY_SIZE(intervals); i++) {
		double next = intervals[direction > 0 ? i : ARRAY_SIZE(intervals) - 1 - i];
		if (direction > 0 ? next > *interval_s : next < *interval_s) {
			*interval_s = next;
			break;
		}
	}
	feed_ask(state->feed, (struct feed_wish){.interval_s = *interval_s});
	state_say(state, "Refreshing every %s.", duration_text(*interval_s).text);
}

void act_step(struct ui_state *state, long samples)
{
	feed_ask(state->feed, (struct feed_wish){.steps = samples});
}

void act_seek(struct ui_state *state, long percent)
{
	struct feed_wish wish = {.rewind = percent <= -100};
	if (!wish.rewind)
		wish.skip_s = state->update.item.duration_s * ((double)percent / 100);
	feed_ask(state->feed, wish);
}
