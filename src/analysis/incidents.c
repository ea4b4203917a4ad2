#include "analysis/incidents.h"

#include "model/keyed.h"

// An incident's proof can fail for a few samples while nothing changes.
static const double REMEMBER_S = 60;

// A lock, or the actor at the root of a stall, that is part of an incident.
struct incident_mark {
	UT_hash_handle hh;
	uint64_t key;
	double seen_s; // last, on the scale of snapshot.watched_s
	bool hang;
	bool excused; // a stop may have restarted its waits since
};

// For how long the thread's wait has been seen to get nowhere.
static double stuck_for(const struct actor *waiter)
{
	const struct lock *lock = waiter->waits_for;
	if (!lock || lock->kind->role != ROLE_LOCK)
		return 0;
	if (waiter->timed) // it starts afresh at each timeout
		return lock->unchanged_s;
	// A holder that never woke let nobody in, however often signals restarted the wait.
	const struct actor *holder = lock->holders.count == 1 ? lock->holders.at->actor : NULL;
	bool asleep = holder && holder->state == THREAD_PARKED && !holder->spinning;
	return fmin(lock->unchanged_s, fmax(waiter->watched_s, asleep ? holder->watched_s : 0));
}

static size_t count_involved(const struct finding *finding)
{
	return finding->actors.count + finding->queued.count;
}

static const struct actor *involved(const struct finding *finding, size_t index)
{
	size_t members = finding->actors.count;
	return index < members ? finding->actors.at[index] : finding->queued.at[index - members];
}

static double finding_age(const struct finding *finding)
{
	double age = 0;
	for (size_t i = 0; i < count_involved(finding); i++)
		age = fmax(age, stuck_for(involved(finding, i)));
	vec_each (actor, &finding->actors)
		if ((*actor)->waits_for && (*actor)->waits_for->kind->role != ROLE_LOCK)
			age = fmax(age, (*actor)->watched_s);
	return finding->kind->is_about_root ? finding->root->watched_s : age;
}

static bool is_incident(const struct incidents *incidents, const struct finding *finding)
{
	return finding->kind->is_hang || finding_age(finding) >= incidents->stuck_s;
}

static uint64_t root_key(const struct finding *finding)
{
	return hash_mix(finding->kind->number, actor_key(finding->root));
}

static struct incident_mark *find_mark(const struct incidents *incidents, uint64_t key)
{
	struct incident_mark *mark;
	HASH_FIND(hh, incidents->marks, &key, sizeof(key), mark);
	return mark;
}

static bool marked_since(const struct incidents *incidents, uint64_t key, double since_s, bool hang)
{
	const struct incident_mark *mark = find_mark(incidents, key);
	return mark && mark->seen_s >= since_s && (mark->hang || !hang);
}

// A stall that turns into a hang is news. A cycle of timed waits that keeps forming is not.
static bool is_known(const struct incidents *incidents, const struct finding *finding, double now_s)
{
	bool hang = finding->kind->is_hang;
	double since_s = now_s - finding_age(finding) - (hang ? incidents->stuck_s : 0);
	if (hang) // samples may be further apart than that
		since_s = fmin(since_s, incidents->noted_s);
	for (size_t i = 0; i < (hang ? finding->actors.count : count_involved(finding)); i++) {
		const struct lock *lock = involved(finding, i)->waits_for;
		if (!lock)
			continue;
		const struct incident_mark *mark = find_mark(incidents, lock->key);
		bool while_unchanged = hang || (mark && mark->excused);
		double from_s =
			while_unchanged ? fmin(since_s, now_s - lock->unchanged_s) : since_s;
		if (marked_since(incidents, lock->key, from_s, hang))
			return true;
	}
	return !hang && finding->root && marked_since(incidents, root_key(finding), since_s, false);
}

const struct finding *incidents_find_new(const struct incidents *incidents,
					 const struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings)
		if (is_incident(incidents, finding) &&
		    !is_known(incidents, finding, snapshot->watched_s))
			return finding;
	return NULL;
}

// A thread that was resumed restarts its wait only once it gets a CPU.
static bool has_settled(const struct finding *finding)
{
	for (size_t i = 0; i < count_involved(finding); i++) {
		const struct actor *actor = involved(finding, i);
		if (actor->state != THREAD_PARKED && !actor->spinning)
			return false;
	}
	return true;
}

static void set_mark(struct incidents *incidents, uint64_t key, double now_s, bool hang,
		     bool settled)
{
	struct incident_mark *mark = hash_obtain(incidents->marks, key);
	mark->seen_s = now_s;
	mark->hang |= hang;
	mark->excused &= !settled;
}

void incidents_excuse(struct incidents *incidents)
{
	for (struct incident_mark *mark = incidents->marks; mark; mark = mark->hh.next)
		mark->excused = true;
}

static bool shows_a_stop(const struct snapshot *snapshot)
{
	vec_each (actor, &snapshot->actors)
		if ((*actor)->state == THREAD_STOPPED)
			return true;
	return false;
}

void incidents_note(struct incidents *incidents, const struct snapshot *snapshot)
{
	double now_s = snapshot->watched_s;
	incidents->noted_s = now_s;
	vec_each (finding, &snapshot->findings) {
		if (!is_incident(incidents, finding))
			continue;
		bool hang = finding->kind->is_hang, settled = has_settled(finding);
		for (size_t i = 0; i < count_involved(finding); i++) {
			const struct lock *lock = involved(finding, i)->waits_for;
			if (lock)
				set_mark(incidents, lock->key, now_s, hang, settled);
		}
		if (!hang && finding->root)
			set_mark(incidents, root_key(finding), now_s, false, settled);
	}
	if (shows_a_stop(snapshot))
		incidents_excuse(incidents);
	hash_remove_if(incidents->marks, mark,
		       now_s - mark->seen_s > incidents->stuck_s + REMEMBER_S, free);
}

void incidents_deinit(struct incidents *incidents)
{
	hash_destroy(incidents->marks, free);
}
