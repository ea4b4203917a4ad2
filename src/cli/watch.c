// lockwatch watch: waits, unattended, for a hang or a stuck lock, and saves the evidence.
#include <errno.h>

#include "analysis/incidents.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "cli/launch.h"
#include "cli/run.h"
#include "cli/watch_files.h"
#include "cli/watch_hook.h"
#include "cli/watch_job.h"
#include "model/verdict.h"

enum { MAX_SUMMARY = 4096, MAX_LISTED_THREADS = 1000 };
static const double USUAL_STUCK_S = 10;

struct watch {
	struct options options;
	char *directory;
	struct launch launch;
	struct job job;
	struct sampler *sampler;
	struct watchdog watchdog;
	struct incidents incidents;
	struct hooks hooks;

	unsigned long saved_count;
	bool failed; // an incident was as bad as --fail-on says
	bool hung;   // in the last snapshot
	bool timed_out;
	double undecided_since; // or 0
	bool said_undecided;
};

// What a dump is about.
struct occasion {
	const struct snapshot *snapshot;
	const struct finding *finding; // NULL unless it is about an incident
	const char *reason;
	pid_t pid;
	char summary[MAX_SUMMARY];
};

// Why a dump is saved, whatever it shows.
struct demand {
	const char *reason, *sentence;
	bool is_last;
};

static const struct demand REQUEST = {"request", "SIGUSR1 asked for a dump.", false};
static const struct demand TIMEOUT = {"timeout", "The time given by --timeout is up.", true};
static const struct demand ENDING = {"signal", "A signal came to end the job.", true};

// Whether the time is up, or --once or --kill has had the incident that ends it.
static bool is_over(const struct watch *watch)
{
	return watch->timed_out ||
	       (watch->failed && (watch->options.watch.once || watch->options.watch.kill));
}

static char *list_threads(const struct finding *finding)
{
	char *list = copy_string("");
	for (size_t i = 0; finding && i < finding->actors.count && i < MAX_LISTED_THREADS; i++) {
		if (!finding->actors.at[i]->thread)
			continue;
		AUTO_FREE char *before = list;
		list = format_string("%s%s%d", before, *before ? " " : "",
				     actor_tid(finding->actors.at[i]));
	}
	return list;
}

static void run_hook(struct watch *watch, const struct occasion *occasion,
		     const struct dump_files *files)
{
	AUTO_FREE char *pid = format_string("%d", occasion->pid);
	AUTO_FREE char *threads = list_threads(occasion->finding);
	const struct process *process = snapshot_process(occasion->snapshot, occasion->pid);
	AUTO_FREE char *name = escape_terminal(process ? process->name : NULL);
	const struct hook_variable variables[] = {
		{"LOCKWATCH_REASON", occasion->reason},
		{"LOCKWATCH_SUMMARY", occasion->summary},
		{"LOCKWATCH_PID", pid},
		{"LOCKWATCH_NAME", name},
		{"LOCKWATCH_THREADS", threads},
		{"LOCKWATCH_TEXT", files->paths[PART_TEXT]},
		{"LOCKWATCH_JSON", files->paths[PART_JSON]},
		{"LOCKWATCH_RECORDING", files->paths[PART_RECORDING]},
		{0},
	};
	pid_t keeper;
	struct error *error = hooks_start(&watch->hooks, variables, &keeper);
	if (!error)
		vec_push(&watch->job.strangers, keeper);
	command_status(error, STATUS_OK);
}

static void save(struct watch *watch, const struct occasion *occasion, struct dump_files *files)
{
	struct error *error =
		dump_files_write(watch->directory, occasion->pid, &watch->watchdog, files);
	bool any = false;
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		if (files->paths[part])
			command_say("wrote %s", files->paths[part]);
		any |= files->paths[part] != NULL;
	}
	watch->saved_count += any && occasion->finding;
	command_status(error, STATUS_OK);
}

static void dump(struct watch *watch, const struct snapshot *snapshot,
		 const struct finding *finding, const struct demand *demand)
{
	const struct watch_options *options = &watch->options.watch;
	struct occasion occasion = {
		.snapshot = snapshot,
		.finding = finding,
		.reason = finding ? finding->kind->name : demand->reason,
		.pid = finding && finding->actors.count ? finding->actors.at[0]->pid
		       : finding && finding->root	? finding->root->pid
							: snapshot->processes.at->pid,
	};
	escape_terminal_into(occasion.summary, sizeof(occasion.summary),
			     finding ? finding->summary : demand->sentence);
	command_say("%s in process %d: %s", occasion.reason, occasion.pid, occasion.summary);
	if (finding && finding->next)
		command_say("next: %s", finding->next);

	CLEANUP(dump_files_deinit) struct dump_files files = {0};
	bool wanted = demand || is_over(watch) || watch->saved_count < options->max_dumps;
	if (wanted)
		save(watch, &occasion, &files);
	else
		command_say("not saved, as --max-dumps is %lu", options->max_dumps);
	// The log is often all that is kept of a CI job.
	if (is_over(watch) || (demand && demand->is_last) || (wanted && !files.paths[PART_TEXT]))
		command_print_text(stderr, &watch->options, snapshot);
	if (finding && options->kill && !is_over(watch))
		command_say(
			"a stall may pass, so nothing is killed; --fail-on stall would kill it");
	fflush(stderr);
	if (options->hook)
		run_hook(watch, &occasion, &files);
}

// Silence must not pass for an all-clear. It is said once, when it has lasted as long as a stall.
static void note_undecided(struct watch *watch, const struct snapshot *snapshot)
{
	if (snapshot_verdict(snapshot) != VERDICT_UNDECIDED) {
		watch->undecided_since = 0;
		return;
	}
	watch->undecided_since = watch->undecided_since ?: clock_now();
	// Between its thorough snapshots, the watchdog itself leaves running threads alone.
	if (watch->said_undecided ||
	    clock_now() - watch->undecided_since < watch->options.watch.stuck_s ||
	    (!watch->watchdog.thorough && snapshot->unseen.at->sort == UNSEEN_WAIT))
		return;
	watch->said_undecided = true;
	command_say(CANNOT_TELL, snapshot->unseen.at->what, snapshot->unseen.at->next);
}

static struct error *check(struct watch *watch, const struct demand *demand)
{
	job_attach_orphans(&watch->job, watch->sampler);
	if (hooks_forget_ended(&watch->hooks)) // a hook may take a core
		incidents_excuse(&watch->incidents);
	const struct snapshot *snapshot;
	struct error *error = watchdog_snapshot(&watch->watchdog, demand != NULL, &snapshot);
	// A dump needs the stacks of running threads too.
	if (!error && !watch->watchdog.thorough && incidents_find_new(&watch->incidents, snapshot))
		error = watchdog_snapshot(&watch->watchdog, true, &snapshot);
	if (error)
		return error;
	const struct finding *finding = incidents_find_new(&watch->incidents, snapshot);
	incidents_note(&watch->incidents, snapshot);
	watch->hung = snapshot_has_hang(snapshot);
	watch->failed |= finding && command_fails_on(&watch->options, snapshot);
	watch->timed_out = demand == &TIMEOUT;
	watch->failed |= watch->timed_out;
	if (finding || demand)
		dump(watch, snapshot, finding, demand);
	else
		note_undecided(watch, snapshot);
	return NULL;
}

// If the signal went to the whole group, the job is dying already, and the snapshot before says
// more.
static void save_last_dump(struct watch *watch)
{
	struct watchdog *watchdog = &watch->watchdog;
	const struct snapshot *snapshot = NULL;
	error_destroy(watchdog_snapshot(watchdog, true, &snapshot));
	size_t count = watchdog->past.count;
	if (snapshot && count > 1 &&
	    (job_command_has_ended(&watch->job) ||
	     (snapshot->processes.count < watchdog->past.at[count - 2].snapshot->processes.count &&
	      watchdog->past.at[count - 2].snapshot->findings.count > snapshot->findings.count)))
		watchdog_drop_latest(watchdog);
	if (count)
		dump(watch, vec_last(&watchdog->past)->snapshot, NULL, &ENDING);
}

// Returns whether it ends the watch.
static bool take_signal(struct watch *watch, const siginfo_t *info)
{
	bool ends =
		info->si_signo == SIGINT || info->si_signo == SIGTERM || info->si_signo == SIGHUP;
	if ((ends || info->si_signo == SIGQUIT) && watch->launch.pid)
		save_last_dump(watch);
	launch_pass_on(&watch->launch, info);
	if (info->si_signo == SIGCHLD)
		job_reap(&watch->job);
	return ends;
}

static struct error *keep_watch(struct watch *watch)
{
	double end = watch->watchdog.pace.start + (watch->options.watch.timeout_s ?: INFINITY);
	struct error *error = NULL;
	while (!error && !is_over(watch) && !job_command_has_ended(&watch->job)) {
		double due = fmin(watch->watchdog.pace.due, end);
		siginfo_t info = launch_next_signal(&watch->launch, due);
		if (take_signal(watch, &info))
			return NULL;
		if (info.si_signo == SIGUSR1)
			error = check(watch, &REQUEST);
		else if (clock_now() >= due && !job_command_has_ended(&watch->job))
			error = check(watch, due == end ? &TIMEOUT : NULL);
	}
	// The command may have died of a signal that we have yet to take.
	for (siginfo_t info;
	     !is_over(watch) && (info = launch_next_signal(&watch->launch, 0)).si_signo;)
		if (take_signal(watch, &info))
			break;
	return error;
}

static struct error *begin(struct watch *watch)
{
	const struct options *options = &watch->options;
	struct launch *launch = &watch->launch;
	struct error *error = dump_directory_prepare(options->watch.directory, &watch->directory);
	if (!error && options->argv)
		error = launch_prepare(options->argv, launch);
	if (error)
		return error;
	launch->own_signal = SIGUSR1;
	launch_hold_signals(launch);
	job_init(&watch->job, options, launch);
	error = launch->pid ? launch_release(launch) : NULL;
	error = error ?: command_attach(options, launch->pid, &watch->sampler);
	if (error)
		return error;
	watchdog_init(&watch->watchdog, watch->sampler, options->stop, options->watch.stuck_s);
	if (!launch->pid)
		command_say("watching for a hang, or a lock stuck for %s; dumps go to %s",
			    duration_text(options->watch.stuck_s).text, watch->directory);
	return NULL;
}

static void kill_job(struct watch *watch)
{
	struct error *error = job_kill(&watch->job);
	if (!error)
		command_say("killed %s", watch->launch.pid ? "the command and its descendants"
							   : "what -p named");
	command_status(error, STATUS_OK);
}

static struct options complete(struct options options)
{
	// A healthy job can stall for any time, so it dies of a stall only at the user's own limit.
	bool ends_at_stall = options.watch.kill ? options.watch.stuck_s > 0 : options.watch.once;
	if (options.fail_on == NOT_CHOSEN && ends_at_stall)
		options.fail_on = FAIL_ON_STALL;
	options.watch.stuck_s = options.watch.stuck_s ?: USUAL_STUCK_S;
	options.settle_s = fmin(options.settle_s ?: INFINITY, options.watch.stuck_s);
	options.children |= options.argv != NULL;
	return options;
}

int command_watch(const struct options *options)
{
	struct watch watch = {
		.options = complete(*options),
		.launch.own_signal = SIGUSR1,
		.hooks = {.command = options->watch.hook, .limit_s = options->watch.hook_limit_s},
	};
	watch.incidents.stuck_s = watch.options.watch.stuck_s;
	launch_hold_signals(&watch.launch);
	signal(SIGPIPE, SIG_IGN); // the log may go away before the hang comes
	signal(SIGCHLD, SIG_DFL); // an inherited SIG_IGN would lose the hook's status
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

	struct error *error = begin(&watch) ?: keep_watch(&watch);
	// The target's exit is an ordinary end.
	if (error && error->code == ESRCH && (watch.sampler || watch.launch.pid)) {
		if (!watch.launch.pid)
			command_say("%s", error->message);
		error_destroy(error);
		error = NULL;
		watch.hung = false;
	}
	int status = command_status(error, watch.failed ? STATUS_HANG : STATUS_OK);
	command_print_missed_locks(options, watch.sampler);
	watchdog_deinit(&watch.watchdog);
	sampler_destroy(watch.sampler);
	hooks_finish(&watch.hooks); // before the kill, as a hook may want to take a core
	if (watch.failed && options->watch.kill)
		kill_job(&watch);
	job_deinit(&watch.job);
	incidents_deinit(&watch.incidents);
	free(watch.directory);
	return launch_finish(&watch.launch, status, is_over(&watch) || watch.hung);
}
