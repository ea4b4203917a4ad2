// Writes a snapshot as JSON.
#include "model/verdict.h"
#include "store/json_stacks.h"
#include "store/snapshot_json.h"

static void put_lock_ids(struct json_writer *writer, const char *key, struct lock *const *locks,
			 size_t count)
{
	put_open(writer, key, "[");
	for (size_t i = 0; i < count; i++)
		put_text(writer, NULL, locks[i]->id);
	put_close(writer, "]");
}

static void put_tids(struct json_writer *writer, const char *key, struct actor *const *actors,
		     size_t count)
{
	put_open(writer, key, "[");
	for (size_t i = 0; i < count; i++)
		if (actors[i]->thread)
			put_id(writer, NULL, actor_tid(actors[i]));
	put_close(writer, "]");
}

// Each process numbers its own.
static void identify_coroutine(struct json_writer *writer, const struct actor *actor)
{
	put_id(writer, "pid", actor->pid);
	put_count(writer, "id", actor->id);
}

// Those that put_tids() leaves out, if there are any, each with its place among all.
static void put_coroutines(struct json_writer *writer, const char *key, struct actor *const *actors,
			   size_t count)
{
	bool any = false;
	for (size_t i = 0; i < count; i++) {
		if (actors[i]->thread)
			continue;
		if (!any)
			put_open(writer, key, "[");
		any = true;
		put_open(writer, NULL, "{");
		identify_coroutine(writer, actors[i]);
		put_count(writer, "position", i);
		put_close(writer, "}");
	}
	if (any)
		put_close(writer, "]");
}

static void put_process(struct json_writer *writer, const struct process *process)
{
	put_id(writer, "pid", process->pid);
	put_text(writer, "name", process->name);
	put_id(writer, "parent_pid", process->parent);
	put_flag(writer, "followed", process->followed);
	if (process->host)
		put_text(writer, "host", process->host);
	if (process->host_pid)
		put_id(writer, "host_pid", process->host_pid);
	if (process->ranks > 0) {
		put_integer(writer, "rank", process->rank, 0);
		put_integer(writer, "ranks", process->ranks, 1);
	}
	if (process->directory)
		put_text(writer, "cwd", process->directory);
	if (process->argv.count) {
		put_open(writer, "argv", "[");
		vec_each (word, &process->argv)
			put_text(writer, NULL, *word);
		put_close(writer, "]");
	}
	put_open(writer, "modules", "[");
	vec_each (module, &process->modules) {
		break_line(writer, 4);
		put_open(writer, NULL, "{");
		put_text(writer, "name", module->name);
		put_text(writer, "path", module->path);
		put_text(writer, "build_id", module->build_id);
		put_hex(writer, "load_bias", module->bias, true);
		put_close(writer, "}");
	}
	put_close(writer, "]");
}

static void put_actor(struct json_writer *writer, struct json_stacks *stacks,
		      const struct actor *actor)
{
	const struct lock *lock = actor->waits_for;
	put_text(writer, "name", actor->name);
	put_text(writer, "state", thread_state_names[actor->state]);
	put_text(writer, "doing", actor->doing);
	break_line(writer, 3);
	put_text(writer, "waits_for", lock ? lock->id : NULL);
	put_lock_ids(writer, "holds", actor->holds.at, actor->holds.count);
	put_text(writer, "wait_mode", lock ? lock_mode_names[actor->wait_mode] : NULL);
	put_flag(writer, "wait_timed", actor->timed);
	put_flag(writer, "wait_steady", actor->steady);
	put_flag(writer, "spinning", actor->spinning);
	if (actor->listening)
		put_flag(writer, "listening", true);
	break_line(writer, 3);
	put_seconds(writer, "parked_s", actor->parked_s);
	put_seconds(writer, "watched_s", actor->watched_s);
	put_stack(writer, stacks, actor->stack);
}

static void put_thread(struct json_writer *writer, struct json_stacks *stacks,
		       const struct thread *thread)
{
	put_id(writer, "pid", thread->actor.pid);
	put_id(writer, "tid", thread->tid);
	if (thread->actor.id != (uint64_t)thread->tid)
		put_id(writer, "host_tid", (pid_t)thread->actor.id);
	put_id(writer, "ns_tid", thread->ns_tid);
	put_seconds(writer, "cpu_s", thread->cpu_s);
	put_integer(writer, "rt_priority", thread->rt_priority, 1);
	put_actor(writer, stacks, &thread->actor);
}

static void put_coroutine(struct json_writer *writer, struct json_stacks *stacks,
			  const struct actor *actor)
{
	identify_coroutine(writer, actor);
	put_text(writer, "runtime", actor->runtime);
	put_text(writer, "noun", actor->noun);
	put_id(writer, "tid", actor->on_tid);
	put_text(writer, "wait_reason", actor->wait_reason);
	put_actor(writer, stacks, actor);
}

static void put_holder(struct json_writer *writer, struct json_stacks *stacks,
		       const struct holder *holder)
{
	put_id(writer, "tid", holder->tid);
	bool is_coroutine = holder->actor && !holder->actor->thread;
	put_id(writer, "pid", is_coroutine ? holder->actor->pid : holder->pid);
	if (is_coroutine)
		put_count(writer, "coroutine", holder->actor->id);
	put_text(writer, "name", holder->name ?: holder->actor ? holder->actor->name : NULL);
	put_text(writer, "mode", lock_mode_names[holder->mode]);
	put_text(writer, "evidence", evidence_names[holder->evidence]);
	put_text(writer, "reason", holder->reason);
	put_flag(writer, "gone", holder->gone);
	put_flag(writer, "stack_current", holder->current);
	put_integer(writer, "frame", holder->frame, 0);
	if (holder->last_stack) {
		put_open(writer, "last_stack", "{");
		put_stack(writer, stacks, holder->last_stack);
		put_close(writer, "}");
	} else {
		put_raw(writer, "last_stack", "null");
	}
}

// Writes an array's wanted items as a list of objects, one to a line.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define put_objects(writer, key, indent, item, vec, wanted, statement) \
	do {                                                           \
		break_line(writer, (indent)-1);                        \
		put_open(writer, key, "[");                            \
		vec_each (item, vec) {                                 \
			if (!(wanted))                                 \
				continue;                              \
			break_line(writer, indent);                    \
			put_open(writer, NULL, "{");                   \
			statement;                                     \
			put_close(writer, "}");                        \
		}                                                      \
		put_close(writer, "]");                                \
	} while (0)
// NOLINTEND(bugprone-macro-parentheses)

static void put_lock(struct json_writer *writer, struct json_stacks *stacks,
		     const struct lock *lock)
{
	put_text(writer, "id", lock->id);
	put_text(writer, "kind", lock->kind->name);
	put_hex(writer, "address", lock->address, lock->address != 0);
	put_text(writer, "name", lock->name);
	put_id(writer, "pid", lock->pid);
	put_text(writer, "role", lock_role_names[lock->kind->role]);
	put_text(writer, "state", lock_state_names[lock->state]);
	put_text(writer, "detail", lock->detail);
	put_text(writer, "note", lock->note);
	if (lock->requested)
		put_flag(writer, "requested", true);
	break_line(writer, 3);
	put_hex(writer, "key", lock->key, lock->key != 0);
	put_text(writer, "mutex", lock->mutex ? lock->mutex->id : NULL);
	put_flag(writer, "any_holder_suffices", lock->any_holder);
	put_flag(writer, "more_holders", lock->more_holders);
	put_seconds(writer, "unchanged_s", lock->unchanged_s);
	put_objects(writer, "holders", 4, holder, &lock->holders, true,
		    put_holder(writer, stacks, holder));
	put_objects(writer, "waiters", 4, waiter, &lock->waiters, waiter->actor->thread,
		    put_id(writer, "tid", actor_tid(waiter->actor)));
	bool has_coroutines = false;
	vec_each (waiter, &lock->waiters)
		has_coroutines |= !waiter->actor->thread;
	if (has_coroutines)
		put_objects(writer, "waiting_coroutines", 4, waiter, &lock->waiters,
			    !waiter->actor->thread, identify_coroutine(writer, waiter->actor));
}

static void put_finding(struct json_writer *writer, const struct finding *finding)
{
	put_text(writer, "kind", finding->kind->name);
	if (finding->kind->cause)
		put_text(writer, "cause", finding->kind->cause);
	put_text(writer, "summary", finding->summary);
	break_line(writer, 3);
	put_text(writer, "next", finding->next);
	break_line(writer, 3);
	put_tids(writer, "threads", finding->actors.at, finding->actors.count);
	put_lock_ids(writer, "locks", finding->locks.at, finding->locks.count);
	put_tids(writer, "queued", finding->queued.at, finding->queued.count);
	put_id(writer, "root", actor_tid(finding->root));
	put_coroutines(writer, "coroutines", finding->actors.at, finding->actors.count);
	put_coroutines(writer, "queued_coroutines", finding->queued.at, finding->queued.count);
	if (finding->root && !finding->root->thread) {
		put_open(writer, "root_coroutine", "{");
		identify_coroutine(writer, finding->root);
		put_close(writer, "}");
	}
	put_flag(writer, "inferred", finding->inferred);
}

static void put_unseen(struct json_writer *writer, const struct unseen *unseen)
{
	put_text(writer, "what", unseen->what);
	put_text(writer, "next", unseen->next);
	put_id(writer, "pid", unseen->pid);
}

void snapshot_write_json(FILE *out, const struct snapshot *snapshot)
{
	struct json_writer *writer = &(struct json_writer){.out = out, .first = true};
	struct json_stacks *stacks = &(struct json_stacks){0};
	put_open(writer, NULL, "{");
	put_text(writer, "format", SNAPSHOT_FORMAT);
	put_integer(writer, "version", SNAPSHOT_VERSION, 1);
	break_line(writer, 1);
	put_text(writer, "verdict", verdict_names[snapshot_verdict(snapshot)]);
	if (snapshot->sources)
		put_integer(writer, "merged", (int)snapshot->sources, 1);
	put_seconds(writer, "timestamp", snapshot->time);
	put_seconds(writer, "watched_s", snapshot->watched_s);
	put_text(writer, "host", snapshot->host);
	put_text(writer, "arch", snapshot->arch);
	put_text(writer, "sampler", snapshot->sampler);
	put_objects(writer, "findings", 2, finding, &snapshot->findings, true,
		    put_finding(writer, finding));
	put_objects(writer, "unseen", 2, unseen, &snapshot->unseen, true,
		    put_unseen(writer, unseen));
	break_line(writer, 1);
	put_open(writer, "warnings", "[");
	vec_each (warning, &snapshot->warnings) {
		break_line(writer, 2);
		put_text(writer, NULL, *warning);
	}
	put_close(writer, "]");
	put_objects(writer, "processes", 2, process, &snapshot->processes, true,
		    put_process(writer, process));
	put_objects(writer, "locks", 2, lock, &snapshot->locks, true,
		    put_lock(writer, stacks, *lock));
	put_objects(writer, "threads", 2, actor, &snapshot->actors, (*actor)->thread,
		    put_thread(writer, stacks, (*actor)->thread));
	put_objects(writer, "coroutines", 2, actor, &snapshot->actors, !(*actor)->thread,
		    put_coroutine(writer, stacks, *actor));
	put_close(writer, "}\n");
	json_stacks_deinit(stacks);
}
