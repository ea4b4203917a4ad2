// The other calls in which glibc sleeps on a futex until another thread acts.
#include "locks/glibc/frames.h"

enum layout { OTHER_CALL, DESTROYS_CONDVAR };

static const struct call {
	const char *functions;
	const struct lock_kind *kind;
	const char *name, *note;
} calls[] = {
	[OTHER_CALL] = {NULL, &kind_futex, NULL, NULL},
	[DESTROYS_CONDVAR] = {"pthread_cond_destroy cnd_destroy", &kind_condvar_destroy, NULL,
			      "pthread_cond_destroy waits until every waiter has left"},
	{"pthread_cond_signal pthread_cond_broadcast cnd_signal cnd_broadcast",
	 &kind_condvar_signal, NULL,
	 "a signal waits until the waiters that were woken earlier have left"},
	{"pthread_barrier_destroy", &kind_barrier_destroy, NULL,
	 "pthread_barrier_destroy waits until every thread has left"},
	{"nptl_setxid setuid seteuid setreuid setresuid setgid setegid setregid setresgid "
	 "setgroups initgroups",
	 &kind_setxid, "a change of user or group",
	 "every thread must first handle a signal from libc"},
	{"aio_suspend* lio_listio lio_listio64", &kind_aio, "asynchronous I/O", NULL},
	{"gai_suspend* getaddrinfo_a", &kind_aio, "an asynchronous name lookup", NULL},
};

static int find_call(const struct site *site, unsigned depth)
{
	for (unsigned frame = site->first; frame < depth; frame++)
		for (int i = DESTROYS_CONDVAR; i < (int)ARRAY_SIZE(calls); i++)
			if (site_frame_is(site, frame, calls[i].functions))
				return i;
	return OTHER_CALL;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	if (!site->futex.waiting)
		return false;
	// A static program has these futex calls inline in functions that keep their names.
	bool in_glibc = site_waits_in_glibc(site);
	ret->layout = find_call(site, in_glibc ? site_glibc_depth(site) : site->first + 1);
	const struct call *call = &calls[ret->layout];
	// They take small locks too, which are another family's. But setuid sleeps on a count of
	// threads on its caller's stack, which can look like a contended lock.
	if (site_waits_like_small_lock(site) &&
	    (ret->layout == OTHER_CALL || !site_frame_is(site, site->first, call->functions)) &&
	    site_find(site, "nptl_setxid", 1) < 0 &&
	    !frame_contains(site->task, site->first + 1, site->futex.address))
		return false;
	wait_on(ret, call->kind, site->futex.address, sizeof(uint32_t));
	ret->name = call->name;
	ret->partner = in_glibc ? (uintptr_t)site_glibc_call(site) : 0;
	return ret->layout != OTHER_CALL || ret->partner;
}

// Every other thread must handle libc's signal, so one that has it pending holds the call up.
static void find_unanswering(struct reading *ret)
{
	enum { SIGSETXID = 33 };
	const struct host *host = ret->process->host;
	for (size_t i = 0; host && i < ret->process->tasks.count; i++) {
		const struct task *task = ret->process->tasks.at[i];
		AUTO_FREE char *status = host_status(host, task->sample.tid);
		if (!(proc_signals(status, "SigPnd") & SIGNAL_BIT(SIGSETXID)))
			continue;
		bool blocks = proc_signals(status, "SigBlk") & SIGNAL_BIT(SIGSETXID);
		vec_push(&ret->claims,
			 (struct claim){
				 .pid = ret->process->target->pid,
				 .tid = task->sample.tid,
				 .reason = blocks ? "it has libc's signal 33 blocked, and pending"
						  : "it has not yet handled libc's signal 33"});
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	ret->progress = image ? image_u32(image, 0) : 0;
	if (wait->layout == OTHER_CALL)
		reading_note(ret, "inside libc's %s", (const char *)wait->partner);
	else if (calls[wait->layout].note)
		reading_note(ret, "%s", calls[wait->layout].note);
	if (wait->kind == &kind_setxid)
		find_unanswering(ret);
	const struct mapping *mapping = target_mapping(ret->process->target, wait->address);
	if (wait->kind == &kind_condvar_signal && mapping && mapping->shared) {
		reading_note(ret, "a signal waits for earlier waiters to leave, and a process that "
				  "was killed while it waited never does");
		ret->advice = "make the shared condvar anew, with all its users stopped; keep its "
			      "waiters from being killed, or use a semaphore";
	}
	if (wait->layout != DESTROYS_CONDVAR)
		return;
	vec_each (task, &ret->process->tasks) {
		const struct wait *its = &(*task)->wait;
		if (its->family == &glibc_condvar && wait->address - its->address < its->size)
			reading_infer(ret, *task, MODE_SHARED, "it still waits on the condvar");
	}
}

const struct lock_family glibc_calls = {.recognise_nameless = recognise_nameless, .read = inspect};
