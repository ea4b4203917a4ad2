// The one loop: sources make samples, the resolver makes a snapshot or asks for more, and only
// here is anything tried again.
#include "sampler/sampler.h"

#include "analysis/events.h"
#include "analysis/findings.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/verdict.h"
#include "os/fd_index.h"
#include "resolve/resolver.h"
#include "sampler/follow.h"
#include "sampler/limits.h"
#include "sampler/serve.h"

// "none" if the stacks of running threads may not be taken, or have not had to be.
static const char *source_name(const struct sampler *sampler)
{
	const struct perf_access *perf = &sampler->capture.perf;
	enum stop_policy stop = sampler->options.stop;
	bool refused =
		perf->refusal || sampler->options.choice == SAMPLER_PTRACE || stop == STOP_ALL;
	vec_each (process, &sampler->resolver.processes)
		refused |= attachment_of(*process)->sources.perf_refusal != 0;
	return !refused && perf->probed ? "perf" : refused && stop != STOP_NONE ? "ptrace" : "none";
}

// The passes that go to make one snapshot.
struct run {
	struct sampler *sampler;
	double *instant; // of the first pass, for a profile
	bool may_settle, waited_for_age;
	bool saw_cycle;	   // one to watch, in this settle time
	bool saw_unproven; // in any pass
	double settle_until;
	int looks;	  // passes that were kept
	int watched_from; // the look that began the settle time, counting from 1
	int passes, execs, proofs, polls, watches, retakes;
	struct snapshot *kept;

	// Of this pass:
	double due;
	int rounds;
	enum following following;
	struct stopper *holding;
};

static struct error *begin_pass(struct run *run)
{
	struct sampler *sampler = run->sampler;
	struct capture *capture = &sampler->capture;
	bool at_instant = run->instant && !run->passes;
	vec_each (process, &sampler->resolver.processes)
		(*process)->at_instant.count = 0;
	capture->stop_all = sampler->options.stop == STOP_ALL;
	capture->patience_s =
		at_instant     ? fmin(PATIENCE_SHARE * (*run->instant - capture->now), PATIENCE_S)
		: run->instant ? capture->patience_s
			       : PATIENCE_S;
	if (run->due > 0)
		clock_sleep_until(run->due);
	at_instant &= !capture->stop_all; // then the hold is at the instant
	struct error *error = at_instant ? serve_instant(sampler, *run->instant) : NULL;
	if (at_instant)
		*run->instant = capture->now;
	error = error ?: processes_renew(sampler);
	if (error)
		return error;
	capture->now = at_instant ? capture->now : clock_now();
	capture->first_pass = capture->first_pass ?: capture->now;
	if (!run->passes++)
		sampler->resolver.run_began = capture->now;
	sampler->resolver.may_carry = at_instant;
	run->rounds = 0;
	run->following = FOLLOW_HOLDERS;
	resolver_begin_pass(&sampler->resolver, capture->now);
	fd_index_begin_pass(&sampler->host, capture->now);
	follow_children(sampler);
	vec_each (process, &sampler->resolver.processes)
		process_sample(sampler, *process);
	sampler->work_before_pass = work_done();
	return NULL;
}

static bool is_worth_watching(const struct snapshot *snapshot)
{
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		if (lock->waiters.count &&
		    (lock_can_stall(lock) || waits_in_mpi(lock->waiters.at->actor)))
			return true;
		// Only watching shows that a spinner stays in its wait for a thread that is gone.
		vec_each (holder, &lock->holders)
			if (holder->gone && lock->waiters.count &&
			    lock->waiters.at->actor->spinning)
				return true;
	}
	vec_each (actor, &snapshot->actors)
		if ((*actor)->state == THREAD_UNINTERRUPTIBLE)
			return true;
	return false;
}

static bool may_watch(const struct run *run)
{
	return run->may_settle && run->sampler->resolver.options.settle_s > 0;
}

// Every round of that look begins it anew, since each may bring in another process.
static void begin_settling(struct run *run, const struct snapshot *snapshot)
{
	int look = run->looks + 1;
	if (look > (run->watched_from ?: FIRST_LOOKS) || !may_watch(run) ||
	    !is_worth_watching(snapshot))
		return;
	run->watched_from = look;
	run->settle_until = clock_now() + run->sampler->resolver.options.settle_s;
}

// A loop that is caught between two waits, as at a try for a lock, seems to be at work.
static bool wants_second_look(const struct run *run, const struct snapshot *snapshot)
{
	if (!may_watch(run) || run->looks)
		return false;
	vec_each (actor, &snapshot->actors)
		if (is_at_work(*actor))
			return true;
	return false;
}

static bool is_settling(const struct run *run)
{
	return run->sampler->capture.now < run->settle_until;
}

static bool waits_for_age(const struct run *run)
{
	return run->may_settle && run->sampler->resolver.too_young > 0 && !run->waited_for_age;
}

// The hold comes after an ordinary round, which loads symbols and reads the parked times that a
// stop erases; and after any watching, since time in a hold does not count as such.
static bool wants_hold(const struct run *run, const struct snapshot *snapshot)
{
	enum stop_policy stop = run->sampler->options.stop;
	return !run->holding && !is_settling(run) && !waits_for_age(run) &&
	       !wants_second_look(run, snapshot) &&
	       (stop == STOP_ALL || (stop == STOP_AUTO && run->proofs > PASSES_BEFORE_HOLDING));
}

static bool target_has_changed(const struct sampler *sampler)
{
	vec_each (process, &sampler->resolver.processes)
		if (!(*process)->followed && !attachment_of(*process)->descendant &&
		    process_status(*process) != LIVE_SAME)
			return true;
	return false;
}

static bool has_hidden_call(const struct resolver_process *process)
{
	for (size_t i = 0;
	     attachment_of(process)->sources.hides_calls && i < process->state.tasks.count; i++)
		if (process->state.tasks.at[i]->sample.missing == MISSING_NO_CALL)
			return true;
	return false;
}

static void add_warnings(const struct sampler *sampler, struct snapshot *snapshot)
{
	vec_each (process, &sampler->resolver.processes) {
		const struct live_process *sources = &attachment_of(*process)->sources;
		if (sources->stop_warning)
			snapshot_warn(snapshot, "%s", sources->stop_warning);
		pid_t pid = sources->live->target.pid;
		if (has_hidden_call(*process)) {
			AUTO_FREE char *what = format_string(
				"the kernel does not show which call each thread of process %d is "
				"in, as under gVisor, so none was stopped",
				pid);
			snapshot_add_unseen(
				snapshot,
				(struct unseen){
					UNSEEN_SOURCE, what,
					"--stop=all reads them, at the risk of ending a call early",
					pid});
		}
		if (sources->short_of_rings)
			snapshot_warn(
				snapshot,
				"some running threads of process %d got no perf event, for want "
				"of locked memory or descriptors; raise ulimit -l and ulimit -n",
				pid);
		if (sources->stop_timeouts)
			snapshot_warn(snapshot,
				      "%zu thread%s of process %d did not stop in time and ran on "
				      "unread; check the machine's load, or for real-time threads",
				      sources->stop_timeouts, plural(sources->stop_timeouts), pid);
	}
	follow_warn(sampler, snapshot);
}

// For a profile, sampling until a passing cycle has gone would hide the worst contention.
static void keep(struct run *run, struct snapshot *snapshot)
{
	if (run->instant && run->kept && !snapshot_has_hang(snapshot) &&
	    snapshot->findings.count <= run->kept->findings.count)
		return;
	snapshot->sampler = source_name(run->sampler);
	snapshot->host = run->sampler->host_name;
	add_warnings(run->sampler, snapshot);
	snapshot_release(run->kept);
	run->kept = snapshot_retain(snapshot);
}

// A cycle through a thread that spins or naps is proved only by watching.
static bool has_cycle_to_watch(const struct run *run, const struct snapshot *snapshot)
{
	const struct resolver *resolver = &run->sampler->resolver;
	if (!may_watch(run))
		return false;
	vec_each (process, &resolver->processes)
		vec_each (task, &(*process)->state.tasks)
			if ((*task)->wait.polling)
				return has_unproven_cycle(snapshot);
	return false;
}

// A member of a cycle that signals keep waking may be caught between two futex calls, where it
// shows no wait. The locks have then stayed as they were.
static bool may_have_missed_a_member(const struct run *run, const struct snapshot *snapshot)
{
	double settle_s = run->sampler->resolver.options.settle_s;
	if (!run->saw_unproven || !may_watch(run) || snapshot_has_hang(snapshot))
		return false;
	vec_each (lock, &snapshot->locks)
		if ((*lock)->waiters.count && (*lock)->kind->role == ROLE_LOCK &&
		    (*lock)->unchanged_s >= settle_s / 2)
			return true;
	return false;
}

// Takes the snapshot of a finished pass.
static bool wants_another_pass(struct run *run, struct snapshot *snapshot)
{
	struct sampler *sampler = run->sampler;
	const struct resolver *resolver = &sampler->resolver;
	// What we read of a process that exited or exec'd under us means nothing.
	if (target_has_changed(sampler)) {
		if (++run->execs < PASSES_ACROSS_EXEC)
			return true;
		snapshot_drop_findings(snapshot);
		snapshot_warn(snapshot,
			      "the target keeps calling exec, so this snapshot may mix two "
			      "programs and has no verdict");
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_SOURCE, "the target keeps calling exec",
						    "dump it again", 0});
		keep(run, snapshot);
		return false;
	}
	keep(run, snapshot);
	bool looks_again = wants_second_look(run, snapshot);
	run->looks++;
	bool has_cycle = has_cycle_to_watch(run, snapshot);
	run->saw_cycle |= has_cycle;
	run->saw_unproven |= resolver->unproven;
	if (!is_settling(run) && waits_for_age(run)) {
		run->waited_for_age = true;
		run->settle_until = resolver->too_young + 1e-6;
	}
	if (is_settling(run)) {
		double pause_s = (run->settle_until - resolver->run_began) / PASSES_WHILE_SETTLING;
		run->due = fmin(clock_now() + fmin(pause_s, LONGEST_PAUSE_S), run->settle_until);
		return true;
	}
	if (run->polls < PASSES_AFTER_POLLING && serve_polls(sampler)) {
		run->polls++;
		run->settle_until = clock_now() + TURN_ON_CPU_S;
		return true;
	}
	if (resolver->unproven && run->proofs++ < PASSES_FOR_PROOF)
		return true;
	if (looks_again || (!resolver->unproven && may_have_missed_a_member(run, snapshot) &&
			    run->retakes++ < PASSES_FOR_PROOF)) {
		run->due = clock_now() + TURN_ON_CPU_S;
		return true;
	}
	// A poller's wait counts from the pass that first saw it, or from the last that missed it.
	if ((has_cycle || (run->saw_cycle && !snapshot_has_hang(snapshot))) &&
	    run->watches++ < WATCHES_FOR_PROOF) {
		run->saw_cycle = false;
		run->polls = 0;
		run->settle_until = clock_now() + resolver->options.settle_s;
		return true;
	}
	if (has_cycle && !snapshot_has_hang(snapshot))
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_END,
						    "threads that poll for locks form a cycle, but "
						    "did not all stay in it",
						    "dump it again with a longer --settle", 0});
	return false;
}

static struct error *run_passes(struct run *run, struct snapshot **ret)
{
	struct sampler *sampler = run->sampler;
	struct resolver *resolver = &sampler->resolver;
	struct error *error = begin_pass(run);
	for (bool more = true; more && !error;) {
		resolver->last_round = run->holding || ++run->rounds >= MAX_ROUNDS;
		resolver->round_began = clock_now();
		struct snapshot *snapshot = resolve(resolver);
		if (!snapshot) {
			error = serve_thread_needs(sampler);
			continue;
		}
		begin_settling(run, snapshot);
		if (!resolver->last_round &&
		    follow(sampler, snapshot, is_settling(run) || waits_for_age(run),
			   &run->following)) {
			// Other processes are in, or out.
		} else if (wants_hold(run, snapshot)) {
			resolver->hang_before_hold = snapshot_has_hang(snapshot);
			bool at_instant = run->instant && run->passes == 1;
			resolver->held_at = at_instant ? *run->instant : 0;
			error = serve_hold(sampler, &resolver->held_at, &run->holding);
			if (at_instant)
				*run->instant = resolver->held_at;
		} else {
			stopper_release(run->holding);
			if (run->holding)
				resolver_end_hold(resolver, clock_now());
			run->holding = NULL;
			more = wants_another_pass(run, snapshot);
			error = more ? begin_pass(run) : NULL;
		}
		snapshot_release(snapshot);
	}
	stopper_release(run->holding);
	if (error && run->kept &&
	    run->may_settle) { // the evidence that we have is better than none
		snapshot_warn(run->kept, "%s; this is the last snapshot before that",
			      error->message);
		error_destroy(error);
		error = NULL;
	}
	if (error)
		snapshot_release(run->kept);
	*ret = error ? NULL : run->kept;
	return error;
}

struct error *sampler_snapshot(struct sampler *sampler, struct snapshot **ret)
{
	return run_passes(&(struct run){.sampler = sampler}, ret);
}

struct error *sampler_snapshot_at(struct sampler *sampler, double *when, struct snapshot **ret)
{
	return run_passes(&(struct run){.sampler = sampler, .instant = when}, ret);
}

struct error *sampler_settle(struct sampler *sampler, struct snapshot **ret)
{
	return run_passes(&(struct run){.sampler = sampler, .may_settle = true}, ret);
}
