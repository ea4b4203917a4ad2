// What the parts of a snapshot are called.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "model/snapshot.h"

const char *const thread_state_names[] = {"running", "parked", "uninterruptible",
					  "stopped", "exited", NULL};
const char *const activity_names[] = {"working", "waiting", "spinning", "idle", "blocked", NULL};
const char *const lock_mode_names[] = {"exclusive", "shared", NULL};
const char *const evidence_names[] = {"read", "inferred", NULL};
const char *const lock_role_names[] = {"lock", "dependency", "event", NULL};
const char *const lock_state_names[] = {"unknown", "held", "free", "invalid", NULL};

const char *actor_doing(const struct actor *actor)
{
	return actor->doing ?: thread_state_names[actor->state];
}

const char *holder_relation(const struct lock *lock, const struct holder *holder)
{
	if (lock->kind->role != ROLE_LOCK)
		return "needs";
	if (holder == lock_releaser(lock))
		return "to be released by";
	return holder->mode == MODE_SHARED ? "held shared by" : "held by";
}

static struct label id_label(const char *noun, uint64_t id, const char *name)
{
	struct label label;
	bool named = name && *name;
	snprintf(label.text, sizeof(label.text), "%s%s%" PRIu64 "%s%.64s%s", noun ?: "",
		 noun ? " " : "", id, named ? " (" : "", named ? name : "", named ? ")" : "");
	return label;
}

struct label actor_label(const struct actor *actor)
{
	const struct thread *thread = actor->thread;
	struct label label = id_label(thread ? NULL : actor->noun, actor->id, actor->name);
	size_t length = strlen(label.text);
	// A container's logs and tools know a thread by its other id.
	if (thread && thread->ns_tid && (uint64_t)thread->ns_tid != actor->id)
		snprintf(label.text + length, sizeof(label.text) - length, " [ns tid %d]",
			 thread->ns_tid);
	return label;
}

struct label process_label(const struct process *process)
{
	struct label label =
		process->ranks > 0
			? id_label("rank", (uint64_t)process->rank, NULL)
			: id_label("process", (uint64_t)(process->host_pid ?: process->pid),
				   process->name);
	size_t length = strlen(label.text);
	if (process->host)
		snprintf(label.text + length, sizeof(label.text) - length, " on %.64s",
			 process->host);
	return label;
}

struct label holder_label(const struct holder *holder)
{
	if (holder->actor)
		return actor_label(holder->actor);
	return holder->tid ? id_label(NULL, (uint64_t)holder->tid, holder->name)
			   : (struct label){"a lost thread"};
}

static int compare_names(const void *left, const void *right)
{
	return strcmp((*(struct lock *const *)left)->name, (*(struct lock *const *)right)->name);
}

// Every Account has an Account::mu, so a label may need the address as well.
void snapshot_mark_namesakes(struct snapshot *snapshot)
{
	VEC(struct lock *) named = {0};
	vec_each (lock, &snapshot->locks) {
		(*lock)->has_namesake = false;
		if ((*lock)->name && (*lock)->address)
			vec_push(&named, *lock);
	}
	vec_sort(&named, compare_names);
	for (size_t i = 1; i < named.count; i++)
		if (compare_names(&named.at[i - 1], &named.at[i]) == 0)
			named.at[i - 1]->has_namesake = named.at[i]->has_namesake = true;
	vec_free(&named);
}

struct label lock_label(const struct lock *lock)
{
	struct label label;
	if (lock->has_namesake)
		snprintf(label.text, sizeof(label.text), "%.230s@0x%" PRIx64, lock->name,
			 lock->address);
	else if (lock->name)
		snprintf(label.text, sizeof(label.text), "%s", lock->name);
	else if (lock->address)
		snprintf(label.text, sizeof(label.text), "%.64s 0x%" PRIx64, lock->kind->name,
			 lock->address);
	else
		snprintf(label.text, sizeof(label.text), "%s", lock->kind->name);
	return label;
}

struct frame_text lock_name_at(const struct lock *lock, const struct frame *frame)
{
	struct frame_text name;
	snprintf(name.text, sizeof(name.text), "%.20s in %.487s", lock->kind->name,
		 frame_place(frame).text);
	return name;
}

void lock_describe_waiters(struct snapshot *snapshot, const struct lock *lock)
{
	if (!lock->address || !lock->waiters.count)
		return;
	struct label label = lock_label(lock);
	const char *asleep =
		arena_format(&snapshot->arena, "waiting %s %s",
			     lock->kind->role == ROLE_EVENT ? "on" : "for", label.text);
	const struct actor *last = NULL; // with a reason
	vec_each (waiter, &lock->waiters) {
		struct actor *actor = waiter->actor;
		if (actor->wait_reason) {
			actor->doing = last && last->wait_reason == actor->wait_reason
					       ? last->doing
					       : arena_format(&snapshot->arena, "%s [%s]", asleep,
							      actor->wait_reason);
			last = actor;
		} else if (actor->spinning && actor->state != THREAD_STOPPED)
			actor->doing = arena_format(&snapshot->arena, "spinning on %s", label.text);
		else if (actor->state == THREAD_PARKED || actor->state == THREAD_RUNNING)
			actor->doing = asleep;
	}
}
