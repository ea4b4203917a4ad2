// lockwatch watch: waits, unattended, for a hang or a stuck lock, and saves the evidence.
#include <errno.h>

#include "analysis/incidents.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/watch_children.h"
#include "cli/watch_files.h"
#include "cli/watch_hook.h"
#include "report/report.h"

enum { MAX_SUMMARY = 4096, MAX_LISTED_THREADS = 1000 };

struct watch {
	struct options options;
	char *directory;
	struct launch launch;
	struct brood brood;
	struct sampler *sampler;
	struct watchdog watchdog;
	struct incidents incidents;
	struct hooks hooks;

	unsigned long incident_count, saved_count;
	bool found_hang;
	bool hung; // at the last look
};

// What a dump is about.
struct occasion {
	const struct snapshot *snapshot;
	const struct finding *finding; // NULL for a request
	const char *reason;
	pid_t pid;
	char summary[MAX_SUMMARY];
};

static void report_failure(struct error *error)
{
	if (error)
		command_fail(error);
}

static char *list_threads(const struct finding *finding)
{
	char *list = copy_string("");
	for (size_t i = 0; finding && i < finding->actors.count && i < MAX_LISTED_THREADS; i++) {
		AUTO_FREE char *before = list;
		list = format_string("%s%s%d", before, i ? " " : "",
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
		vec_push(&watch->brood.strangers, keeper);
	report_failure(error);
}

static void save(struct watch *watch, const struct occasion *occasion, struct dump_files *files)
{
	struct error *error =
		dump_files_write(watch->directory, occasion->pid, &watch->watchdog, files);
	bool any = false;
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		AUTO_FREE char *path = escape_terminal(files->paths[part]);
		if (*path)
			fprintf(stderr, "lockwatch: wrote %s\n", path);
		any |= *path != '\0';
	}
	watch->saved_count += any && occasion->finding;
	report_failure(error);
}

static void dump(struct watch *watch, const struct snapshot *snapshot,
		 const struct finding *finding, bool requested)
{
	const struct watch_options *options = &watch->options.watch;
	struct occasion occasion = {
		.snapshot = snapshot,
		.finding = finding,
		.reason = finding ? finding_kind_name(finding->kind) : "request",
		.pid = finding && finding->actors.count ? finding->actors.at[0]->pid
							: snapshot->processes.at->pid,
	};
	escape_terminal_into(occasion.summary, sizeof(occasion.summary),
			     finding ? finding->summary : "SIGUSR1 asked for a dump.");
	fprintf(stderr, "lockwatch: %s in process %d: %s\n", occasion.reason, occasion.pid,
		occasion.summary);

	CLEANUP(dump_files_deinit) struct dump_files files = {0};
	bool wanted = requested || watch->saved_count < options->max_dumps;
	if (wanted)
		save(watch, &occasion, &files);
	else
		fprintf(stderr, "lockwatch: not saved, as --max-dumps is %lu\n",
			options->max_dumps);
	// The log is often all that is kept of a CI job.
	if ((finding && options->once) || (wanted && !files.paths[PART_TEXT]))
		report_text(stderr, snapshot,
			    (struct text_style){.colour = command_wants_colour(stderr)});
	fflush(stderr);
	if (options->hook)
		run_hook(watch, &occasion, &files);
}

static struct error *look(struct watch *watch, bool requested)
{
	brood_attach_orphans(&watch->brood, watch->sampler);
	if (hooks_forget_ended(&watch->hooks)) // a hook may take a core
		incidents_excuse(&watch->incidents);
	const struct snapshot *snapshot;
	struct error *error = watchdog_snapshot(&watch->watchdog, requested, &snapshot);
	// A dump needs the stacks of running threads too.
	if (!error && !watch->watchdog.thorough && incidents_find_new(&watch->incidents, snapshot))
		error = watchdog_snapshot(&watch->watchdog, true, &snapshot);
	if (error)
		return error;
	const struct finding *finding = incidents_find_new(&watch->incidents, snapshot);
	incidents_note(&watch->incidents, snapshot);
	watch->hung = snapshot_has_hang(snapshot);
	watch->found_hang |= watch->hung;
	watch->incident_count += finding != NULL;
	if (finding || requested)
		dump(watch, snapshot, finding, requested);
	return NULL;
}

static bool has_had_its_incident(const struct watch *watch)
{
	return watch->options.watch.once && watch->incident_count;
}

static struct error *keep_watch(struct watch *watch)
{
	while (!has_had_its_incident(watch) && !brood_command_has_ended(&watch->brood)) {
		int number = launch_next_signal(&watch->launch, watch->watchdog.pace.due);
		if (number == SIGINT || number == SIGTERM || number == SIGHUP)
			return NULL;
		if (number == SIGCHLD)
			brood_reap(&watch->brood);
		if (number && number != SIGUSR1 && clock_now() < watch->watchdog.pace.due)
			continue;
		struct error *error = look(watch, number == SIGUSR1);
		if (error)
			return error;
	}
	return NULL;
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
	brood_init(&watch->brood, options, launch->pid);
	error = launch->pid ? launch_release(launch) : NULL;
	error = error ?: command_attach(options, launch->pid, &watch->sampler);
	if (error)
		return error;
	watchdog_init(&watch->watchdog, watch->sampler, options->stop, options->watch.stuck_s);
	if (!launch->pid) {
		AUTO_FREE char *directory = escape_terminal(watch->directory);
		fprintf(stderr,
			"lockwatch: watching for a hang, or a lock stuck for %s; dumps go to %s\n",
			duration_text(options->watch.stuck_s).text, directory);
	}
	return NULL;
}

static void kill_brood(struct watch *watch)
{
	struct error *error = brood_kill(&watch->brood);
	if (!error)
		fprintf(stderr, "lockwatch: killed %s\n",
			watch->launch.pid ? "the command and its descendants" : "what -p named");
	report_failure(error);
}

int command_watch(const struct options *options)
{
	struct watch watch = {
		.options = *options,
		.launch.own_signal = SIGUSR1,
		.incidents.stuck_s = options->watch.stuck_s,
		.hooks = {.command = options->watch.hook, .limit_s = options->watch.hook_limit_s},
	};
	watch.options.children |= options->argv != NULL;
	watch.options.settle_s = fmin(options->settle_s ?: INFINITY, options->watch.stuck_s);
	launch_hold_signals(&watch.launch);
	signal(SIGPIPE, SIG_IGN); // the log may go away before the hang comes
	signal(SIGCHLD, SIG_DFL); // an inherited SIG_IGN would lose the hook's status
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ);

	struct error *error = begin(&watch) ?: keep_watch(&watch);
	// The target's exit is an ordinary end.
	if (error && error->code == ESRCH && (watch.sampler || watch.launch.pid)) {
		if (watch.launch.pid)
			error_destroy(error);
		else
			command_fail(error);
		error = NULL;
		watch.hung = false;
	}
	bool failed = has_had_its_incident(&watch);
	int status = error			  ? command_fail(error)
		     : failed || watch.found_hang ? STATUS_HANG
						  : STATUS_OK;
	command_print_missed_locks(options, watch.sampler);
	watchdog_deinit(&watch.watchdog);
	sampler_destroy(watch.sampler);
	hooks_finish(&watch.hooks); // before the kill, as a hook may want to take a core
	if (failed && options->watch.kill)
		kill_brood(&watch);
	brood_deinit(&watch.brood);
	incidents_deinit(&watch.incidents);
	free(watch.directory);
	return launch_finish(&watch.launch, status, failed || watch.hung);
}
