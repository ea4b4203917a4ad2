#include "analysis/merge.h"

#include <string.h>

#include "analysis/events.h"
#include "analysis/findings.h"
#include "model/keyed.h"
#include "model/verdict.h"

enum { FIRST_SPARE_ID = 10000000 }; // beyond any that a kernel gives

struct id_entry {
	UT_hash_handle hh;
	pid_t key, becomes;
};

struct merger {
	struct snapshot *whole;
	struct id_entry *used;
	pid_t next_spare;
	struct keyed *warnings;
	struct arena keys;
};

struct merger *merger_create(void)
{
	struct merger *merger = allocate(1, sizeof(*merger));
	merger->whole = snapshot_create();
	merger->whole->watched_s = NAN;
	merger->next_spare = FIRST_SPARE_ID;
	return merger;
}

// ids holds those of this part.
static void renumber(struct merger *merger, struct id_entry **ids, pid_t *id)
{
	if (!*id)
		return;
	struct id_entry *entry = hash_obtain(*ids, *id);
	for (pid_t wanted = *id; !entry->becomes; wanted = merger->next_spare++) {
		struct id_entry *use = hash_obtain(merger->used, wanted);
		entry->becomes = use->becomes ? 0 : wanted;
		use->becomes = wanted;
	}
	*id = entry->becomes;
}

static void renumber_all(struct merger *merger, struct snapshot *part)
{
	struct id_entry *ids = NULL;
	vec_each (process, &part->processes)
		renumber(merger, &ids, &process->pid);
	vec_each (process, &part->processes) {
		struct id_entry *parent;
		HASH_FIND(hh, ids, &process->parent, sizeof(process->parent), parent);
		process->parent = parent ? parent->becomes : process->parent;
	}
	vec_each (actor, &part->actors) {
		renumber(merger, &ids, &(*actor)->pid);
		renumber(merger, &ids, &(*actor)->on_tid);
		if ((*actor)->thread)
			renumber(merger, &ids, &(*actor)->thread->tid);
	}
	vec_each (lock, &part->locks) {
		renumber(merger, &ids, &(*lock)->pid);
		(*lock)->key = hash_mix((*lock)->key, merger->whole->sources);
		vec_each (holder, &(*lock)->holders) {
			renumber(merger, &ids, &holder->pid);
			renumber(merger, &ids, &holder->tid);
		}
	}
	vec_each (unseen, &part->unseen)
		renumber(merger, &ids, &unseen->pid);
	hash_destroy(ids, free);
}

// Says where, as ids mean nothing without their host.
static const char *place_text(struct snapshot *whole, const struct snapshot *part, pid_t pid,
			      const char *format, const char *text)
{
	const struct process *process = snapshot_process(part, pid);
	if (part->sources || !text || !process)
		return text;
	return arena_format(&whole->arena, format,
			    process->ranks > 0 ? process_label(process).text : process->host ?: "?", text);
}

static void take_words(struct merger *merger, struct snapshot *part)
{
	struct snapshot *whole = merger->whole;
	vec_each (finding, &part->findings) {
		const struct actor *first =
			finding->actors.count ? finding->actors.at[0] : finding->root;
		finding->summary = place_text(whole, part, first ? first->pid : 0, "In %s: %s",
					      finding->summary);
		vec_push(&whole->findings, *finding);
	}
	vec_free(&part->findings);
	vec_each (unseen, &part->unseen) {
		unseen->what = place_text(whole, part, unseen->pid, "in %s, %s", unseen->what);
		snapshot_add_unseen(whole, *unseen);
	}
	vec_each (warning, &part->warnings)
		if (keyed_obtain(&merger->warnings, &merger->keys, *warning, strlen(*warning))
			    ->is_new)
			vec_push(&whole->warnings, *warning);
}

static const char *common(const char *so_far, const char *text, bool first)
{
	return first || (so_far && text && strcmp(so_far, text) == 0) ? text : NULL;
}

void merger_take(struct merger *merger, struct snapshot *part)
{
	struct snapshot *whole = merger->whole;
	bool first = !whole->sources;
	whole->sources += part->sources ?: 1;
	whole->time = fmax(whole->time, part->time);
	whole->watched_s = fmin(whole->watched_s, part->watched_s);
	whole->host = common(whole->host, part->host, first);
	whole->arch = common(whole->arch, part->arch, first);
	whole->sampler = common(whole->sampler, part->sampler, first);
	vec_each (process, &part->processes) {
		process->host = process->host ?: part->host;
		process->host_pid = process->host_pid ?: process->pid;
	}
	renumber_all(merger, part);
	take_words(merger, part);
	vec_each (process, &part->processes)
		vec_push(&whole->processes, *process);
	vec_each (actor, &part->actors) {
		(*actor)->index = whole->actors.count;
		vec_push(&whole->actors, *actor);
	}
	vec_each (lock, &part->locks) {
		(*lock)->index = whole->locks.count;
		vec_push(&whole->locks, *lock);
	}
	part->processes.count = part->actors.count = part->locks.count = 0;
	arena_adopt(&whole->arena, &part->arena);
	snapshot_release(part);
}

// Worst first, and otherwise in the order of their files.
static void sort_findings(struct snapshot *snapshot)
{
	__typeof__(snapshot->findings) sorted = {0};
	for (const struct finding_kind *const *kind = finding_kinds; *kind; kind++)
		vec_each (finding, &snapshot->findings)
			if (finding->kind == *kind)
				vec_push(&sorted, *finding);
	free(snapshot->findings.at);
	snapshot->findings = sorted;
}

struct snapshot *merger_finish(struct merger *merger)
{
	struct snapshot *whole = merger->whole;
	hash_destroy(merger->used, free);
	HASH_CLEAR(hh, merger->warnings);
	arena_deinit(&merger->keys);
	free(merger);
	snapshot_arrange(whole);
	snapshot_mark_namesakes(whole);
	find_across_hosts(whole);
	sort_findings(whole);
	return whole;
}
