// What the parts of a snapshot are called.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "model/snapshot.h"

const char *thread_state_name(enum thread_state state)
{
	static const char *const names[] = {"running", "parked", "uninterruptible", "stopped",
					    "exited"};
	return names[state];
}

const char *activity_name(enum actor_activity activity)
{
	static const char *const names[] = {"working", "waiting", "spinning", "idle", "blocked"};
	return names[activity];
}

const char *lock_mode_name(enum lock_mode mode)
{
	return mode == MODE_SHARED ? "shared" : "exclusive";
}

const char *evidence_name(enum evidence evidence)
{
	return evidence == EVIDENCE_INFERRED ? "inferred" : "read";
}

const char *lock_role_name(enum lock_role role)
{
	static const char *const names[] = {"lock", "dependency", "event"};
	return names[role];
}

const char *lock_state_name(enum lock_state state)
{
	static const char *const names[] = {"unknown", "held", "free", "invalid"};
	return names[state];
}

const char *finding_kind_name(enum finding_kind kind)
{
	static const char *const names[] = {"deadlock", "orphaned", "lost-wakeup", "invalid-lock",
					    "stall"};
	return names[kind];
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
	if (thread && thread->ns_tid && thread->ns_tid != thread->tid)
		snprintf(label.text + length, sizeof(label.text) - length, " [ns tid %d]",
			 thread->ns_tid);
	return label;
}

struct label holder_label(const struct holder *holder)
{
	if (holder->actor)
		return actor_label(holder->actor);
	return holder->tid ? id_label(NULL, (uint64_t)holder->tid, holder->name)
			   : (struct label){"a lost thread"};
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
