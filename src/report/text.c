// The text report: its order, its overview and its warnings.
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "model/missing_names.h"
#include "model/verdict.h"
#include "report/page.h"

enum { SHOWN_PROCESSES = 8, SHOWN_UNSEEN = 4, SHOWN_WARNINGS = 20, SHOWN_MODULES = 2 };

enum tally {
	TALLY_RUNNING,
	TALLY_LOCK,
	TALLY_SPIN,
	TALLY_DEPENDENCY,
	TALLY_IDLE,
	TALLY_CALL,
	TALLY_UNINTERRUPTIBLE,
	TALLY_STOPPED,
	TALLY_EXITED,
	TALLY_COUNT,
};

static enum tally tally_of(const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	if (actor->state == THREAD_STOPPED)
		return TALLY_STOPPED;
	if (actor->state == THREAD_EXITED)
		return TALLY_EXITED;
	if (lock && lock->kind->role == ROLE_LOCK)
		return actor->spinning ? TALLY_SPIN : TALLY_LOCK;
	if (lock)
		return lock_is_idle(lock) && !lock->kind->gives_result && !lock->kind->is_unknown
			       ? TALLY_IDLE
			       : TALLY_DEPENDENCY;
	if (actor->state == THREAD_UNINTERRUPTIBLE)
		return TALLY_UNINTERRUPTIBLE;
	return actor->state == THREAD_RUNNING ? TALLY_RUNNING : TALLY_CALL;
}

static const char *phrase_command(struct page *page, const struct process *process)
{
	enum { SHOWN_WORDS = 40 };
	size_t shown = page_limit(page, process->argv.count, SHOWN_WORDS);
	size_t size = sizeof(" ...");
	for (size_t i = 0; i < shown; i++)
		size += strlen(process->argv.at[i]) + strlen(" ''");
	char *text = arena_allocate(&page->phrases, size), *end = text;
	for (size_t i = 0; i < shown; i++) {
		const char *word = process->argv.at[i];
		const char *quote = !*word || strchr(word, ' ') ? "'" : "";
		end += sprintf(end, "%s%s%s%s", i ? " " : "", quote, word, quote);
	}
	stpcpy(end, shown < process->argv.count ? " ..." : "");
	return text;
}

// Its threads or its coroutines, by what they do. NULL if it has no coroutines.
static const char *phrase_population(struct page *page, const struct process *process, bool threads)
{
	static const char *const words[TALLY_COUNT] = {
		[TALLY_RUNNING] = "running",
		[TALLY_LOCK] = "waiting for a lock",
		[TALLY_SPIN] = "spinning on a lock",
		[TALLY_DEPENDENCY] = "waiting for another thread or process",
		[TALLY_IDLE] = "idle",
		[TALLY_CALL] = "asleep or in a system call",
		[TALLY_UNINTERRUPTIBLE] = "in uninterruptible sleep",
		[TALLY_STOPPED] = "stopped",
		[TALLY_EXITED] = "exited",
	};
	size_t counts[TALLY_COUNT] = {0}, total = 0;
	const char *noun = threads ? "thread" : NULL;
	vec_each (actor, &page->snapshot->actors) {
		if (((*actor)->thread != NULL) == threads && (*actor)->pid == process->pid) {
			noun = (*actor)->noun;
			counts[tally_of(*actor)]++;
			total++;
		}
	}
	const char *list = "";
	for (size_t i = 0; i < TALLY_COUNT; i++)
		if (counts[i])
			list = phrase_append(page, list,
					     phrase(page, "%zu %s", counts[i], words[i]));
	return noun ? phrase(page, "%s%s%s", phrase_count(page, total, noun), total ? ": " : "",
			     list)
		    : NULL;
}

static void print_process(struct page *page, const struct process *process)
{
	page_line(page, INK_PLAIN, "Process %d%s%s%s has %s.", process->host_pid ?: process->pid,
		  process->name ? phrase(page, " (%s)", process->name) : "",
		  process->ranks > 0 ? phrase(page, ", %s,", process_label(process).text)
		  : process->host    ? phrase(page, " on %s", process->host)
				     : "",
		  process->followed ? ", reached through a wait," : "",
		  phrase_population(page, process, true));
	const char *coroutines = phrase_population(page, process, false);
	if (coroutines)
		page_line(page, INK_PLAIN, "  They run %s.", coroutines);
	if (process->argv.count)
		page_line(page, INK_FAINT, "  It runs in %s as: %s", process->directory ?: "?",
			  phrase_command(page, process));
}

static void print_origin(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	if (!(snapshot->time >= 0 && snapshot->time < 1e12))
		return;
	char when[64];
	struct tm fields;
	if (!gmtime_r(&(time_t){(time_t)snapshot->time}, &fields))
		return;
	strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S UTC", &fields);
	page_line(page, INK_FAINT, "Taken %s%s%s%s.", when,
		  snapshot->host ? phrase(page, " on %s", snapshot->host) : "",
		  snapshot->arch ? phrase(page, " (%s)", snapshot->arch) : "",
		  snapshot->sampler ? phrase(page, ", sampler %s", snapshot->sampler) : "");
}

static void print_overview(struct page *page)
{
	size_t count = page->snapshot->processes.count;
	size_t shown = page_limit(page, count, SHOWN_PROCESSES);
	for (size_t i = 0; i < shown; i++)
		print_process(page, &page->snapshot->processes.at[i]);
	if (shown < count)
		page_line(page, INK_PLAIN, "... and %zu more processes, for %zu threads in all.",
			  count - shown, snapshot_count_threads(page->snapshot));
	if (page->snapshot->sources)
		page_line(page, INK_FAINT, "Merged from %zu snapshots.", page->snapshot->sources);
	print_origin(page);
}

// The first line has the first, unless there is a finding.
static void print_unseen(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	size_t first = !snapshot->findings.count, count = snapshot->unseen.count;
	if (count <= first)
		return;
	size_t end = first + page_limit(page, count - first, SHOWN_UNSEEN);
	page_gap(page);
	page_line(page, INK_WARNING, first ? "Also unseen" : "Unseen");
	for (size_t i = first; i < end; i++)
		page_wrapped(page, INK_PLAIN, 2, "%s; %s", snapshot->unseen.at[i].what,
			     snapshot->unseen.at[i].next);
	if (end < count)
		page_line(page, INK_PLAIN, "  ... and %zu more; dump --full lists them",
			  count - end);
}

static void print_warnings(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	if (!snapshot->warnings.count)
		return;
	page_gap(page);
	page_line(page, INK_WARNING, "Warnings");
	AUTO_FREE char *folded =
		page->style.full ? NULL : missing_names_line(snapshot, SHOWN_MODULES);
	size_t count = 0;
	vec_each (warning, &snapshot->warnings)
		if (!(folded && is_about_missing_names(*warning)) &&
		    (count++ < SHOWN_WARNINGS || page->style.full))
			page_line(page, INK_PLAIN, "  %s", *warning);
	if (count > SHOWN_WARNINGS && !page->style.full)
		page_line(page, INK_PLAIN, "  ... and %zu more; dump --full lists them",
			  count - SHOWN_WARNINGS);
	if (folded)
		page_line(page, INK_PLAIN, "  %s; dump --full says how to get them", folded);
}

void report_text(FILE *out, const struct snapshot *snapshot, struct text_style style)
{
	struct page page;
	page_init(&page, out, snapshot, style);
	if (snapshot->findings.count)
		print_findings(&page);
	else if (snapshot->unseen.count)
		page_line(&page, INK_WARNING, CANNOT_TELL, snapshot->unseen.at->what,
			  snapshot->unseen.at->next);
	else
		page_line(&page, INK_FINE, "No hang found.");
	print_overview(&page);
	print_unseen(&page);
	print_locks(&page);
	print_stacks(&page);
	print_warnings(&page);
	page_deinit(&page);
}
