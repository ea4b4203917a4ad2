// Merges a profile's cells into the rows of a table.
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "profile/blockage.h"
#include "profile/classes.h"
#include "profile/interval.h"

struct group {
	UT_hash_handle hh;
	struct profile_row row;
	VEC(const struct cell *) cells;
	double heaviest;
	char key[];
};

// What a table's rows are named from.
struct grouping {
	const struct profile *profile;
	struct profile_table *table;
	struct lock_classes *classes; // these two only if the keys need them
	struct blockages *blockages;
	struct keyed *alike; // the group of the cells that differ only in what the keys leave out
	struct arena arena;
};

static bool has_key(const struct profile_table *table, enum group_key key)
{
	return table->keys >> key & 1;
}

// A semicolon parts the frames of a folded stack.
static const char *without_semicolons(struct frame_text *name)
{
	for (char *at = name->text; (at = strchr(at, ';'));)
		*at = ',';
	return name->text;
}

static char *fold(const struct stack *stack)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		abort(); // out of memory, as in allocate()
	for (size_t i = stack->count; i-- > 0;) {
		struct frame_text name = frame_function(&stack->frames[i]);
		fprintf(out, "%s%s", without_semicolons(&name), i ? ";" : "");
	}
	fclose(out);
	return text;
}

static const struct frame *frame_at(const struct cell *cell, int index)
{
	return index == NO_FRAME ? NULL : &cell->key.stack->frames[index];
}

// The program's own code may lie outside a section that is a library's.
static const struct frame *own_frame(const struct profile_table *table, const struct cell *cell)
{
	const struct frame *own = frame_at(cell, cell->key.own),
			   *section = frame_at(cell, cell->key.section);
	if (!(table->keys & WITHIN_SECTION) || !section || own <= section)
		return own;
	return MIN(stack_own_frame(cell->key.stack), section);
}

static void name_code(const struct profile_table *table, const struct cell *cell,
		      struct arena *scratch, struct profile_row *row)
{
	const struct stack *stack = cell->key.stack;
	const struct frame *own = own_frame(table, cell),
			   *section = frame_at(cell, cell->key.section);
	const char *missing = UNKNOWN_HOLDER;
	if (stack && !own) {
		struct frame_text absence = stack_absence(stack);
		missing = arena_copy(scratch, without_semicolons(&absence));
	}
	if (has_key(table, KEY_FUNCTION))
		row->function = own ? arena_copy(scratch, frame_function(own).text) : missing;
	if (has_key(table, KEY_SECTION) && cell->key.lock)
		row->section =
			section ? arena_copy(scratch, frame_function(section).text) : missing;
	if (table->keys & WITHIN_SECTION && section && section->file && section->line)
		row->section_line = arena_copy(scratch, frame_line(section).text);
	if (has_key(table, KEY_MODULE))
		row->module = own ? own->module : missing;
	if (has_key(table, KEY_LINE))
		row->line =
			!own ? missing
			: own->file && own->line
				? arena_format(scratch, "%s:%d", path_base(own->file), own->line)
			: table->keys & ONLY_SOURCE_LINES ? row->function
			: own->module
				? arena_format(scratch, "%s+0x%" PRIx64, own->module, own->offset)
				: arena_format(scratch, "0x%" PRIx64, own->pc);
	if (has_key(table, KEY_STACK)) {
		AUTO_FREE char *folded = own ? fold(stack) : NULL;
		row->folded = folded ? arena_copy(scratch, folded) : missing;
	}
}

static void name_lock(const struct grouping *grouping, const struct cell *cell,
		      struct profile_row *row)
{
	const struct profile_table *table = grouping->table;
	if (table->keys & (1 << KEY_SYNC_OBJ | 1 << KEY_LOCK_CLASS | BY_BLOCKAGE))
		row->kind = cell->key.kind;
	if (has_key(table, KEY_SYNC_OBJ))
		row->sync_obj = cell->key.lock;
	if (grouping->classes)
		row->lock_class = lock_class_name(grouping->classes, cell);
	if (grouping->blockages)
		row->blockage = blockage_of(grouping->blockages, cell);
	if (has_key(table, KEY_ADDRESS) && cell->key.address)
		row->lock_pid = cell->key.lock_pid;
}

// All but the address and the code, whose names have to be written out.
static struct profile_row begin_row(const struct grouping *grouping, const struct cell *cell)
{
	const struct profile *profile = grouping->profile;
	const struct profile_table *table = grouping->table;
	const struct account *account = cell->key.account;
	struct profile_row row = {.region = has_key(table, KEY_REGION) ? cell->key.region : NULL};
	name_lock(grouping, cell, &row);
	if (has_key(table, KEY_THREAD)) {
		row.thread = account ? account->key.name : UNKNOWN_HOLDER;
		// Across ranks or hosts a thread is known by its name, unless processes are kept
		// apart.
		row.tid = account && (profile->summary.sources == 1 || has_key(table, KEY_PROCESS))
				  ? account->key.tid
				  : 0;
	}
	if (has_key(table, KEY_PROCESS)) {
		row.process = account ? account->process : UNKNOWN_HOLDER;
		row.pid = account ? account->key.pid : 0;
	}
	return row;
}

static struct group *group_for(struct group **groups, struct profile_table *table,
			       struct profile_row row)
{
	const char **texts[] = {&row.sync_obj,	 &row.kind,    &row.thread,  &row.function,
				&row.line,	 &row.module,  &row.process, &row.folded,
				&row.lock_class, &row.address, &row.section, &row.section_line,
				&row.region};
	const int numbers[] = {row.pid, row.tid, row.lock_pid, (int)row.blockage};
	// Each text with its NUL, so that no name can imitate a boundary.
	size_t size = sizeof(numbers);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		size += strlen(*texts[i] ?: "") + 1;
	struct group *fresh = allocate(1, sizeof(*fresh) + size), *found;
	char *at = mempcpy(fresh->key, numbers, sizeof(numbers));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		at = stpcpy(at, *texts[i] ?: "") + 1;
	HASH_FIND(hh, *groups, fresh->key, (unsigned)size, found);
	if (found) {
		free(fresh);
		return found;
	}
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_copy(&table->arena, *texts[i]);
	fresh->row = row;
	HASH_ADD_KEYPTR(hh, *groups, fresh->key, (unsigned)size, fresh);
	return fresh;
}

// Naming is slow, and each thread of each file has its own cells, so those alike are named once.
static struct group *group_of(struct grouping *grouping, struct group **groups,
			      const struct cell *cell)
{
	const struct profile_table *table = grouping->table;
	const struct cell_key *key = &cell->key;
	struct profile_row row = begin_row(grouping, cell);
	bool by_address = has_key(table, KEY_ADDRESS);
	const uint64_t id[] = {(uintptr_t)row.sync_obj,
			       (uintptr_t)row.kind,
			       (uintptr_t)row.lock_class,
			       (uintptr_t)row.region,
			       (uintptr_t)row.thread,
			       (uintptr_t)row.process,
			       (uint64_t)row.tid,
			       (uint64_t)row.pid,
			       (uint64_t)row.lock_pid,
			       row.blockage,
			       by_address ? key->address : 0,
			       (uintptr_t)key->stack,
			       (uint64_t)key->own,
			       (uint64_t)key->section,
			       key->lock != NULL};
	struct keyed *known = keyed_obtain(&grouping->alike, &grouping->arena, id, sizeof(id));
	if (!known->item) {
		struct arena scratch = {0};
		if (by_address && key->address)
			row.address = arena_format(&scratch, "0x%" PRIx64, key->address);
		name_code(table, cell, &scratch, &row);
		known->item = group_for(groups, grouping->table, row);
		arena_deinit(&scratch);
	}
	return known->item;
}

static struct estimate with_interval(const struct profile *profile, struct estimate result,
				     double *values)
{
	if (!result.samples)
		return result;
	struct margins margins = interval_margins(values, profile->batch_weights, MAX_BATCHES);
	// Even a wait that never varies has ends that fall between samples.
	double one_sample = result.seconds / (double)result.samples;
	result.low_s = result.high_s = NAN;
	if (!isnan(margins.below)) {
		result.low_s = fmax(result.seconds - fmax(margins.below, one_sample), 0);
		result.high_s = result.seconds + fmax(margins.above, one_sample);
	}
	return result;
}

// In one walk, since the cells of many files do not fit in the CPU's cache.
static void estimate_metrics(const struct profile *profile, struct group *group)
{
	struct estimate *metrics = group->row.metrics;
	double values[METRIC_COUNT][MAX_BATCHES] = {0};
	vec_each (cell, &group->cells)
		vec_each (batch, &(*cell)->batches)
			for (int metric = 0; metric < METRIC_COUNT; metric++)
				values[metric][batch->index] += batch->seconds[metric];
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		metrics[metric] = metrics[metric].samples
					  ? with_interval(profile, metrics[metric], values[metric])
					  : (struct estimate){0};
}

static int compare_instances(const void *left, const void *right)
{
	const struct cell_key *a = &(*(const struct cell *const *)left)->key,
			      *b = &(*(const struct cell *const *)right)->key;
	return COMPARE(a->address, b->address) ?: COMPARE(a->lock_pid, b->lock_pid)
					       ?: a->address ? 0 : strcmp(a->lock, b->lock);
}

static void count_instances(struct group *group)
{
	struct profile_row *row = &group->row;
	bool by_blame = !row->metrics[METRIC_WAIT].samples && !row->metrics[METRIC_BLOCKED].samples;
	double all_s = 0, instance_s = 0, hottest_s = -1;
	vec_sort(&group->cells, compare_instances);
	vec_each (cell, &group->cells) {
		if (cell == group->cells.at || compare_instances(cell - 1, cell)) {
			row->instances++;
			instance_s = 0;
		}
		double seconds = by_blame ? cell_seconds(*cell, METRIC_BLAME)
					  : cell_seconds(*cell, METRIC_WAIT) +
						    cell_seconds(*cell, METRIC_BLOCKED);
		all_s += seconds;
		instance_s += seconds;
		if (instance_s > hottest_s) {
			hottest_s = instance_s;
			row->hottest = (*cell)->key.lock;
		}
	}
	row->hottest_share = all_s > 0 ? hottest_s / all_s : NAN;
}

static void add_cell(const struct profile_table *table, struct group *group,
		     const struct cell *cell)
{
	double weight = 0;
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		weight += cell->seconds[metric];
		group->row.metrics[metric].seconds += cell->seconds[metric];
		group->row.metrics[metric].samples += cell->metric_samples[metric];
	}
	if (weight > group->heaviest) {
		group->heaviest = weight;
		group->row.stack = cell->key.stack;
		group->row.own_frame = own_frame(table, cell);
		group->row.section_frame = frame_at(cell, cell->key.section);
	}
	group->row.samples += cell->samples;
	group->row.waits += cell->waits;
	group->row.unheld_s += cell->unheld_s;
	vec_push(&group->cells, cell);
}

static void destroy_group(struct group *group)
{
	vec_free(&group->cells);
	free(group);
}

static void group_cells(const struct profile *profile, unsigned keys, enum metric sort,
			bool needs_metric, struct profile_table *ret)
{
	*ret = (struct profile_table){.keys = keys};
	struct grouping grouping = {
		.profile = profile,
		.table = ret,
		.classes = has_key(ret, KEY_LOCK_CLASS) ? lock_classes_find(profile) : NULL,
		.blockages = keys & BY_BLOCKAGE ? blockages_find(profile) : NULL};
	struct group *groups = NULL;
	for (const struct cell *cell = profile->cells; cell; cell = cell->hh.next) {
		if (needs_metric && !cell->metric_samples[sort])
			continue;
		add_cell(ret, group_of(&grouping, &groups, cell), cell);
	}
	HASH_CLEAR(hh, grouping.alike);
	arena_deinit(&grouping.arena);
	for (struct group *group = groups; group; group = group->hh.next) {
		estimate_metrics(profile, group);
		group->row.hottest_share = NAN;
		if (group->row.lock_class)
			count_instances(group);
		vec_push(&ret->rows, group->row);
	}
	lock_classes_destroy(grouping.classes);
	blockages_destroy(grouping.blockages);
	hash_destroy(groups, destroy_group);
	profile_table_sort(ret, sort);
}

void profile_group(const struct profile *profile, unsigned keys, enum metric sort,
		   struct profile_table *ret)
{
	group_cells(profile, keys, sort, false, ret);
}

void profile_group_metric(const struct profile *profile, unsigned keys, enum metric metric,
			  struct profile_table *ret)
{
	group_cells(profile, keys, metric, true, ret);
}

static int compare_rows(const void *left, const void *right, void *argument)
{
	const struct profile_row *a = left, *b = right;
	enum metric sort = *(const enum metric *)argument;
	int order = COMPARE(b->metrics[sort].seconds, a->metrics[sort].seconds);
	for (int metric = 0; !order && metric < METRIC_COUNT; metric++)
		order = COMPARE(b->metrics[metric].seconds, a->metrics[metric].seconds);
	return order ?: strcmp(a->sync_obj ?: "", b->sync_obj ?: "") ?: COMPARE(a->tid, b->tid)
		      ?: strcmp(a->function ?: "", b->function ?: "") ?: strcmp(a->lock_class ?: "", b->lock_class ?: "");
}

void profile_table_sort(struct profile_table *table, enum metric sort)
{
	if (table->rows.count)
		qsort_r(table->rows.at, table->rows.count, sizeof(*table->rows.at), compare_rows,
			&sort);
}

void profile_table_deinit(struct profile_table *table)
{
	vec_free(&table->rows);
	arena_deinit(&table->arena);
}
