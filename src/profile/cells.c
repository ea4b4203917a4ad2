#include "profile/cells.h"

#include <fnmatch.h>
#include <search.h>
#include <stdio.h>

static const double FIRST_BATCH_S = 0.04;

struct profile *profile_create(const struct profile_options *options)
{
	struct profile *profile = allocate(1, sizeof(*profile));
	profile->options = *options;
	profile->batch_s = FIRST_BATCH_S;
	profile->summary.sources = 1;
	profile->summary.time = NAN;
	profile->summary.timeline_start_s = options->from_s;
	return profile;
}

static void destroy_cell(struct cell *cell)
{
	vec_free(&cell->batches);
	free(cell);
}

static void destroy_stack(void *stack)
{
	stack_release(stack);
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	struct profile_summary *summary = &profile->summary;
	hash_destroy(profile->orders, free);
	vec_free(&profile->rank_shares);
	hash_destroy(profile->rank_slots, free);
	hash_destroy(profile->cells, destroy_cell);
	tdestroy(profile->stacks, destroy_stack);
	hash_destroy(profile->accounts, free);
	HASH_CLEAR(hh, profile->names);
	HASH_CLEAR(hh, profile->announced);
	HASH_CLEAR(hh, profile->surveyed);
	HASH_CLEAR(hh, profile->system_libraries);
	HASH_CLEAR(hh, profile->takers);
	HASH_CLEAR(hh, profile->regions);
	vec_free(&profile->recent);
	vec_free(&summary->processes);
	vec_free(&summary->inversions);
	vec_free(&summary->findings);
	vec_free(&summary->warnings);
	vec_free(&summary->timelines);
	arena_deinit(&profile->arena);
	free(profile);
}

void profile_next_source(struct profile *profile)
{
	profile->summary.sources++;
	profile->source_duration_s = 0;
	profile->recent.count = 0;
	hash_destroy(profile->orders, free);
}

const struct profile_options *profile_options(const struct profile *profile)
{
	return &profile->options;
}

const struct profile_summary *profile_summary(const struct profile *profile)
{
	return &profile->summary;
}

const char *profile_name(struct profile *profile, const char *text)
{
	return text ? keyed_obtain(&profile->names, &profile->arena, text, strlen(text))->key
		    : NULL;
}

bool profile_announce(struct profile *profile, const char *text)
{
	return keyed_obtain(&profile->announced, &profile->arena, text, strlen(text))->is_new;
}

void profile_warn(struct profile *profile, const char *text)
{
	if (profile_announce(profile, text))
		vec_push(&profile->summary.warnings, profile_name(profile, text));
}

const char *profile_lock_name(struct profile *profile, const struct lock *lock)
{
	// Locks that share a name, such as each Account::mu, count as one.
	return profile_name(profile, lock->name ?: lock_label(lock).text);
}

static int compare_stacks(const void *left, const void *right)
{
	return stack_compare(left, right);
}

// A tree rather than a hash table, since a file can give any number of stacks the same hash.
static struct stack *keep_stack(struct profile *profile, struct stack *stack)
{
	struct stack **kept = tfind(stack, &profile->stacks, compare_stacks);
	if (kept)
		return *kept;
	if (!tsearch(stack_retain(stack), &profile->stacks, compare_stacks))
		abort(); // out of memory, as in allocate()
	profile->kept_frames += stack->count;
	return stack;
}

struct stack *profile_stack(struct profile *profile, struct stack *stack)
{
	if (profile->kept_frames < MAX_KEPT_FRAMES || stack->count <= 1 ||
	    tfind(stack, &profile->stacks, compare_stacks))
		return keep_stack(profile, stack);
	profile_warn(profile, "there are too many different stacks, so later ones show only their "
			      "own function; report a part at a time with --from and --to");
	struct stack *stump = stack_create(stack_own_frame(stack), 1, "too many different stacks");
	struct stack *kept = keep_stack(profile, stump);
	stack_release(stump);
	return kept;
}

static bool any_matches(const char *const *patterns, size_t count, const char *name, uint64_t id)
{
	for (size_t i = 0; i < count; i++) {
		char *end;
		// Exactly first: accounts[3].lock is a name, not a pattern.
		if (name && (strcmp(patterns[i], name) == 0 || fnmatch(patterns[i], name, 0) == 0))
			return true;
		if (id && strtoull(patterns[i], &end, 0) == id && !*end)
			return true;
	}
	return count == 0;
}

size_t stem_length(const char *name, uint64_t address)
{
	const char *end = strstr(name, " in ") ?: strstr(name, "+0x") ?: strstr(name, " 0x");
	return address && end ? (size_t)(end - name) : 0;
}

struct label without_indices(const char *name)
{
	struct label out = {""};
	size_t length = 0;
	for (const char *at = name; *at && length + 2 < sizeof(out.text); at++) {
		out.text[length++] = *at;
		size_t index = *at == '['   ? strcspn(at + 1, "]")
			       : *at == '(' ? strspn(at + 1, "0123456789,-")
					    : 0;
		if (!index || !at[index + 1] || !strchr("])", at[index + 1]))
			continue;
		if (*at == '(') // Fortran
			out.text[length++] = ':';
		at += index;
	}
	return out;
}

// By the names that its class may have.
static bool wants_class(const struct profile_options *options, const struct lock *lock,
			const char *name)
{
	if (any_matches(options->locks, options->lock_count, without_indices(name).text, 0))
		return true;
	int stem = (int)stem_length(name, lock->address);
	for (size_t i = 0; stem && i < lock->waiters.count; i++) {
		const struct actor *actor = lock->waiters.at[i].actor;
		const struct frame *site = actor_wait_site(actor);
		if (!site)
			continue;
		AUTO_FREE char *class =
			format_string("%.*s in %s", stem, name, frame_function(site).text);
		if (any_matches(options->locks, options->lock_count, class, 0))
			return true;
	}
	return false;
}

bool profile_wants_lock(const struct profile *profile, const struct lock *lock)
{
	const struct profile_options *options = &profile->options;
	if (!options->lock_count || !lock)
		return !options->lock_count;
	struct label label = lock_label(lock);
	const char *name = lock->name ?: label.text;
	return any_matches(options->locks, options->lock_count, name, lock->address) ||
	       wants_class(options, lock, name);
}

static struct account *add_account(struct profile *profile, const struct snapshot *snapshot,
				   struct account_key key)
{
	const struct process *process = snapshot_process(snapshot, key.pid);
	struct account *account = hash_obtain(profile->accounts, key);
	account->process = profile_name(profile, process ? process->name : NULL);
	account->is_wanted = any_matches(profile->options.threads, profile->options.thread_count,
					 key.name, (uint64_t)key.tid);
	char id[64];
	snprintf(id, sizeof(id), "thread %zu %d", key.source, key.tid);
	profile->summary.threads += account->is_wanted && profile_announce(profile, id);
	return account;
}

struct account *profile_account(struct profile *profile, const struct snapshot *snapshot,
				const struct actor *actor)
{
	while (profile->recent.count <= actor->index)
		vec_push(&profile->recent, NULL);
	struct account *account = profile->recent.at[actor->index];
	const char *name = actor->name ?: actor->thread ? "" : actor->noun;
	if (account && account->key.tid == actor_tid(actor) && account->key.pid == actor->pid &&
	    strcmp(account->key.name, name) == 0)
		return account;
	struct account_key key = {profile->summary.sources, profile_name(profile, name), actor->pid,
				  actor_tid(actor)};
	HASH_FIND(hh, profile->accounts, &key, sizeof(key), account);
	return profile->recent.at[actor->index] = account ?: add_account(profile, snapshot, key);
}

struct cell *profile_cell(struct profile *profile, struct cell_key key)
{
	key.lock = profile_name(profile, key.lock);
	key.kind = profile_name(profile, key.kind);
	key.region = profile_name(profile, key.region);
	size_t depth = key.stack ? key.stack->count : 0;
	key.stack = key.stack ? profile_stack(profile, key.stack) : NULL;
	if (key.stack && key.stack->count < depth) { // only its own frame was kept
		key.own = 0;
		key.section = key.section == NO_FRAME ? NO_FRAME : 0;
	}
	return hash_obtain(profile->cells, key);
}

void cell_add(struct profile *profile, struct cell *cell, unsigned batch, enum metric metric,
	      double seconds)
{
	if (!cell->batches.count || vec_last(&cell->batches)->index != batch)
		vec_push(&cell->batches, (struct batch){.index = batch});
	vec_last(&cell->batches)->seconds[metric] += seconds;
	cell->seconds[metric] += seconds;
	profile->summary.total_s[metric] += seconds;
}

double cell_seconds(const struct cell *cell, enum metric metric)
{
	return cell->seconds[metric];
}

static void widen_batches(struct profile *profile)
{
	profile->batch_s *= 2;
	double *weights = profile->batch_weights;
	for (size_t i = 0; i < MAX_BATCHES; i++)
		weights[i] = i < MAX_BATCHES / 2 ? weights[2 * i] + weights[2 * i + 1] : 0;
	for (struct cell *cell = profile->cells; cell; cell = cell->hh.next) {
		size_t kept = 0;
		vec_each (batch, &cell->batches) {
			batch->index /= 2;
			if (!kept || cell->batches.at[kept - 1].index != batch->index) {
				cell->batches.at[kept++] = *batch;
				continue;
			}
			for (int metric = 0; metric < METRIC_COUNT; metric++)
				cell->batches.at[kept - 1].seconds[metric] +=
					batch->seconds[metric];
		}
		cell->batches.count = kept;
	}
}

unsigned profile_batch(struct profile *profile, double at_s)
{
	double elapsed = fmin(fmax(at_s - profile->options.from_s, 0), 1e12);
	while (elapsed >= profile->batch_s * MAX_BATCHES)
		widen_batches(profile);
	return (unsigned)(elapsed / profile->batch_s);
}

const char *metric_name(enum metric metric)
{
	static const char *const names[] = {"wait", "spin", "blame", "idleness", "work", "blocked"};
	return names[metric];
}

const char *group_key_name(enum group_key key)
{
	static const char *const names[] = {"sync-obj", "thread",  "function", "line",
					    "module",	"process", "stack",    "lock-class",
					    "address",	"section", "region"};
	return names[key];
}
