// The text report: its order, its overview and its warnings.
#include <time.h>

#include "base/text.h"
#include "report/page.h"

enum { SHOWN_PROCESSES = 8, SHOWN_WARNINGS = 20 };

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
		return lock_is_idle(lock) ? TALLY_IDLE : TALLY_DEPENDENCY;
	if (actor->state == THREAD_UNINTERRUPTIBLE)
		return TALLY_UNINTERRUPTIBLE;
	return actor->state == THREAD_RUNNING ? TALLY_RUNNING : TALLY_CALL;
}

static void print_process(struct page *page, const struct process *process)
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
	vec_each (actor, &page->snapshot->actors) {
		if ((*actor)->thread && (*actor)->pid == process->pid) {
			counts[tally_of(*actor)]++;
			total++;
		}
	}
	const char *list = "";
	for (size_t i = 0; i < TALLY_COUNT; i++)
		if (counts[i])
			list = phrase_append(page, list,
					     phrase(page, "%zu %s", counts[i], words[i]));
	page_line(page, INK_PLAIN, "Process %d%s%s has %s%s%s.", process->pid,
		  process->name ? phrase(page, " (%s)", process->name) : "",
		  process->followed ? ", reached through a wait," : "",
		  phrase_count(page, total, "thread"), total ? ": " : "", list);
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
	print_origin(page);
}

static void print_warnings(struct page *page)
{
	size_t count = page->snapshot->warnings.count;
	size_t shown = page_limit(page, count, SHOWN_WARNINGS);
	if (!count)
		return;
	page_gap(page);
	page_line(page, INK_WARNING, "Warnings");
	for (size_t i = 0; i < shown; i++)
		page_line(page, INK_PLAIN, "  %s", page->snapshot->warnings.at[i]);
	if (shown < count)
		page_line(page, INK_PLAIN, "  ... and %zu more; dump --full lists them",
			  count - shown);
}

void report_text(FILE *out, const struct snapshot *snapshot, struct text_style style)
{
	struct page page;
	page_init(&page, out, snapshot, style);
	if (snapshot->findings.count)
		print_findings(&page);
	else if (snapshot_blind_spot(snapshot))
		page_wrapped(&page, INK_WARNING, 0, CANNOT_TELL, snapshot_blind_spot(snapshot));
	else
		page_line(&page, INK_FINE, "No hang found.");
	print_overview(&page);
	print_locks(&page);
	print_stacks(&page);
	print_warnings(&page);
	page_deinit(&page);
}
