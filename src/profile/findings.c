// The hangs and stalls that the samples showed, each as it was when first seen.
#include <stdio.h>
#include <sys/param.h>

#include "profile/cells.h"

// Hangs and stalls are counted apart, so that many stalls cannot crowd out a later hang.
enum { MAX_FINDINGS = 100, MAX_WAITERS = 16 };

static const char *lock_text(struct profile *profile, const struct lock *lock)
{
	return lock ? profile_name(profile, lock_label(lock).text) : NULL;
}

static struct seen_member see_member(struct profile *profile, const struct snapshot *snapshot,
				     const struct actor *actor)
{
	const struct process *process =
		snapshot->processes.count > 1 ? snapshot_process(snapshot, actor->pid) : NULL;
	return (struct seen_member){
		.name = profile_name(profile, actor_label(actor).text),
		.process = process ? profile_name(profile, process_label(process).text) : NULL,
		.doing = profile_name(profile, actor_doing(actor)),
		.wanted = lock_text(profile, actor->waits_for),
		.stack = profile_stack(profile, actor->stack),
	};
}

static void see_edge(struct profile *profile, const struct lock *lock, const struct actor *next,
		     struct seen_member *member)
{
	const struct holder *holder = lock ? lock_holder(lock, next) : NULL;
	if (!holder)
		return;
	member->relation =
		lock->kind->role == ROLE_LOCK ? holder_relation(lock, holder) : "which needs";
	member->holder = profile_name(profile, holder_label(holder).text);
	if (holder->evidence == EVIDENCE_INFERRED)
		member->inferred = profile_name(profile, holder->reason ?: "");
}

static void see_finding(struct profile *profile, const struct snapshot *snapshot,
			const struct finding *finding, double at_s)
{
	size_t all = finding->actors.count;
	size_t kept = finding->kind->is_cycle ? all : MIN(all, MAX_WAITERS);
	struct seen_finding seen = {
		.kind = finding->kind,
		.summary = profile_name(profile, finding->summary),
		.next = profile_name(profile, finding->next),
		.at_s = at_s,
		.members = arena_allocate(&profile->arena, (kept + 1) * sizeof(*seen.members)),
		.more_waiters = all - kept,
	};
	if (finding->root) {
		seen.members[seen.member_count] = see_member(profile, snapshot, finding->root);
		seen.members[seen.member_count++].is_root = true;
	}
	for (size_t i = 0; i < kept; i++) {
		const struct actor *actor = finding->actors.at[i];
		const struct actor *next =
			finding->kind->is_cycle ? finding->actors.at[(i + 1) % all] : finding->root;
		struct seen_member *member = &seen.members[seen.member_count++];
		*member = see_member(profile, snapshot, actor);
		if (next)
			see_edge(profile, actor->waits_for, next, member);
	}
	vec_push(&profile->summary.findings, seen);
}

void findings_add(struct profile *profile, const struct snapshot *snapshot, double at_s)
{
	vec_each (finding, &snapshot->findings) {
		size_t *count = finding->kind->is_hang ? &profile->hangs : &profile->stalls;
		if (*count >= MAX_FINDINGS)
			continue;
		// Its words change as threads queue up behind it.
		char key[256];
		snprintf(key, sizeof(key), "finding %zu %u %.200s", profile->summary.sources,
			 finding->kind->number,
			 finding->locks.count ? lock_label(finding->locks.at[0]).text
			 : finding->root      ? actor_label(finding->root).text
					      : "");
		if (profile_announce(profile, key)) {
			see_finding(profile, snapshot, finding, at_s);
			++*count;
		}
	}
}
