// Who holds and who waits, at one time. Plain data: from here on, a live process and a saved
// file are alike.
//
// Strings live in the snapshot's arena or are interned, are NULL when unknown, and may carry the
// target's bytes: escape them for wherever they go. Unknown times are NAN. Ids are those of our
// own PID namespace.
#pragma once

#include <math.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/arena.h"
#include "base/vec.h"
#include "model/lock_kind.h"
#include "model/stack.h"

struct module_info {
	const char *name, *path;
	const char *build_id; // in hex
	uint64_t bias;	      // pc minus offset
};

struct process {
	pid_t pid, parent;
	const char *name;
	bool followed; // not named by the user: reached through a wait, and never stopped
	VEC(struct module_info) modules;
	VEC(const char *) argv; // these two only with --argv
	const char *directory;
	int rank, ranks;  // in an MPI job, which has ranks > 0
	const char *host; // in a merged snapshot
	pid_t host_pid;	  // there, before the merge changed it; or 0

	// Files do not hold these:
	bool at_standstill; // nothing but its enclosed actors could end their waits
	bool lost_threads;  // it was forked from a process that has others
};

enum thread_state {
	THREAD_RUNNING, // on a CPU, or ready for one
	THREAD_PARKED,
	THREAD_UNINTERRUPTIBLE,
	THREAD_STOPPED, // by job control or a debugger
	THREAD_EXITED,	// a main thread that has left the others running
};

enum lock_mode { MODE_EXCLUSIVE, MODE_SHARED };

// Why a thread that seems idle or at work may be stuck, and what to do. Both are clauses, or NULL.
struct misgiving {
	const char *why, *next;
};

// Whoever can wait or hold: a kernel thread, or a coroutine that a runtime schedules.
struct actor {
	const char *noun;	 // "thread", "goroutine"
	uint64_t id;		 // as people know it: a thread's tid, before any merge changed that
	struct thread *thread;	 // the kernel thread that it is, or NULL
	const char *runtime;	 // that schedules a coroutine: "go"
	pid_t on_tid;		 // the thread that a coroutine is on, or 0
	const char *wait_reason; // its runtime's word for why a coroutine is parked; interned
	pid_t pid;
	const char *name;
	enum thread_state state;
	// Follows "is": "running", "sleeping", "blocked reading fd 0 (/dev/pts/1)".
	const char *doing;
	struct stack *stack; // never NULL; one reference is ours

	struct lock *waits_for;
	enum lock_mode wait_mode;
	// The innermost frames that only take the lock for their caller. Only recordings hold it.
	unsigned wrappers;
	bool timed;    // a timeout will end the wait
	bool spinning; // waits on a CPU instead of asleep
	// Shown to have stayed in this wait while every lock was read. Checked for holders and for
	// one waiter of each lock; false elsewhere.
	bool steady;
	bool listening; // in a call that waits for input, a connection or a signal from outside

	double parked_s;  // since it last ran, or began to spin; may predate our attach
	double watched_s; // how long we ourselves saw it stay in this wait; 0 on first sight

	// Files do not hold these:
	const char *remedy; // what the user can do about a stopped or an uninterruptible one
	struct misgiving misgiving;
	bool blocks_loop;    // it waits for an event in code that an event loop has called
	bool expects_result; // its wait for an event is no idleness
	bool stack_is_lost;  // damaged before any frame of the program's own
	bool housekeeper;    // a runtime's own thread, which does none of the program's work
	bool enclosed;	     // in an untimed wait that only other such actors could end

	VEC(struct lock *) holds;
	size_t index; // in snapshot.actors
};

typedef VEC(struct actor *) actor_list;

struct thread {
	struct actor actor;
	pid_t tid;
	pid_t ns_tid;	 // as the thread knows itself in another PID namespace, or 0
	bool starved;	 // ready to run, and has had no CPU since the last sample
	bool sleeping;	 // in a call that only lets time pass; files do not hold this
	double cpu_s;	 // CPU time used in its life
	int rt_priority; // under SCHED_FIFO or SCHED_RR, and otherwise 0
};

enum evidence { EVIDENCE_READ, EVIDENCE_INFERRED };

// Someone who must act before a lock's waiters can go on.
struct holder {
	pid_t pid, tid;	     // 0 when unknown, as tid is for an actor that is no thread
	struct actor *actor; // NULL when gone, or outside the snapshot
	enum lock_mode mode;
	enum evidence evidence;
	const char *reason;	  // how we know, for an inferred or a gone holder
	bool gone;		  // exited, cancelled, killed, or left behind by fork
	bool current;		  // actor->stack was taken while it held the lock
	int frame;		  // index of the frame of actor->stack that holds the lock, or -1
	const char *name;	  // of a holder without an actor, if we know it
	struct stack *last_stack; // of a gone holder that we saw alive; one reference is ours
};

enum lock_state {
	LOCK_UNKNOWN,
	LOCK_HELD, // with no holders: changing hands, or the lock records none
	LOCK_FREE,
	LOCK_INVALID, // the memory is not a lock of this kind
};

#define NOTE_CHANGING_HANDS "changing hands" // how files hold lock.changing_hands

struct waiter {
	struct actor *actor;
};

// Anything waited for.
struct lock {
	const char *id; // "L1", unique in the snapshot
	uint64_t key;	// the same for this lock in every snapshot of one run
	const struct lock_kind *kind;
	const char *detail; // "recursive", "robust, process-shared", ...
	enum lock_state state;
	pid_t pid;	  // the process that address belongs to
	uint64_t address; // 0 for a pipe, a child or a file lock
	const char *name;
	const char *note; // what else we can say: "2 readers", or the raw fields of an invalid lock
	struct lock *mutex;  // a condvar's
	bool any_holder;     // one of the holders acting is enough, rather than all
	bool more_holders;   // there are, or may be, holders beyond those listed
	bool is_private;     // in memory that no other process shares
	bool changing_hands; // caught between two holders
	bool requested;	     // named by --lock
	bool has_namesake;   // another lock in the snapshot has the same name
	// Files do not hold these two:
	const char *advice; // what the user can do about a long wait, in place of its kind's
	bool awaits_answer; // its waiters have asked for something, so a long wait is no idleness
	double unchanged_s; // how long we saw it keep this state and these holders
	VEC(struct holder) holders;
	VEC(struct waiter) waiters; // longest wait first
	size_t index;		    // in snapshot.locks
};

struct analysis;
struct finding;
struct snapshot;

struct finding_kind {
	const char *name;    // as JSON has it: "lost-wakeup"
	unsigned number;     // as recordings have it; neither ever changes
	const char *cause;   // tells it from the usual kind of that name, for which it is NULL
	const char *heading; // "LOST WAKE-UP"
	const char *noun;    // "lost wake-up"
	bool is_hang;	     // it is proven never to end by itself
	bool is_cycle;	     // its actors wait for each other
	bool is_about_root;  // and has no actors or locks
	void (*find)(struct analysis *analysis);
	void (*summarise)(FILE *out, const struct snapshot *snapshot,
			  const struct finding *finding);
	void (*advise)(FILE *out, const struct snapshot *snapshot, const struct finding *finding);
};

struct finding {
	const struct finding_kind *kind;
	// A deadlock's members, each followed by one it waits for; otherwise the direct waiters.
	actor_list actors;
	VEC(struct lock *) locks;
	actor_list queued;   // waiting further back
	struct actor *root;  // the live actor at the end of a stall's chain, if known
	bool inferred;	     // rests on an inferred holder
	const char *summary; // one or two sentences
	const char *next;    // what the user should do now; a clause
};

// In the order in which they are listed.
enum unseen_sort {
	UNSEEN_SOURCE,	// the kernel or the core keeps something from us
	UNSEEN_END,	// we know what a thread waits for, but not whether that will come
	UNSEEN_RUNTIME, // which has waits of its own
	UNSEEN_WAIT,	// a thread may be waiting for a lock
};

// Something that could hide a hang.
struct unseen {
	enum unseen_sort sort;
	const char *what, *next; // clauses
	pid_t pid;		 // or 0
};

struct snapshot {
	atomic_size_t references;
	struct arena arena;
	double time;	  // seconds since the epoch
	double watched_s; // since the first sample of the target
	const char *host;
	const char *arch;
	const char *sampler; // of running threads: "perf", "ptrace" or "none"; NULL for a core
	VEC(struct process) processes; // those the user named come first
	VEC(struct actor *) actors;    // threads by process and tid; coroutines after their threads
	VEC(struct lock *) locks;      // locks before other waits, then by number of waiters
	VEC(struct finding) findings;  // worst first
	VEC(struct unseen) unseen;
	VEC(const char *) warnings;
	size_t sources; // how many snapshots were merged into this one, or 0
};

struct snapshot *snapshot_create(void);
struct snapshot *snapshot_retain(struct snapshot *snapshot); // accepts NULL
void snapshot_release(struct snapshot *snapshot);	     // accepts NULL

// These take a reference to stack.
struct thread *snapshot_add_thread(struct snapshot *snapshot, pid_t pid, pid_t tid,
				   struct stack *stack);
struct actor *snapshot_add_actor(struct snapshot *snapshot, const char *noun, pid_t pid,
				 uint64_t id, struct stack *stack);
void thread_identify(struct thread *thread, pid_t pid, pid_t tid); // for one that is not added so
struct lock *snapshot_add_lock(struct snapshot *snapshot, const struct lock_kind *kind);
// For readers of files, once detail and note are set: finds the kind and traits that the words
// mean.
void lock_restore(struct lock *lock, const char *kind, enum lock_role role,
		  struct lock_kind *spare);
void snapshot_warn(struct snapshot *snapshot, const char *format, ...) PRINTF_LIKE(2, 3);

void snapshot_drop_findings(struct snapshot *snapshot);
// For a replay, which uses a snapshot's parts again. These leave the other end of each edge.
void process_entry_deinit(struct process *process);
void actor_deinit(struct actor *actor);
void lock_deinit(struct lock *lock);
static inline void lock_drop_edges(struct lock *lock)
{
	vec_each (holder, &lock->holders)
		stack_release(holder->last_stack);
	lock->holders.count = lock->waiters.count = 0;
}

// These keep both ends of an edge in step.
void lock_add_waiter(struct lock *lock, struct actor *actor);
void lock_add_holder(struct lock *lock, struct holder holder);

// Puts locks and waiters in the order stated above, and gives the locks their ids.
void snapshot_arrange(struct snapshot *snapshot);
void lock_arrange_waiters(struct lock *lock);
void snapshot_mark_namesakes(struct snapshot *snapshot); // before any lock_label()

const struct process *snapshot_process(const struct snapshot *snapshot, pid_t pid);
bool snapshot_followed(const struct snapshot *snapshot, pid_t pid); // as in struct process
bool snapshot_has_hang(const struct snapshot *snapshot);
size_t snapshot_count_threads(const struct snapshot *snapshot);

pid_t actor_tid(const struct actor *actor); // 0 unless it is a thread; accepts NULL
uint64_t
actor_key(const struct actor *actor); // the same in every snapshot of a run; a thread's tid
// The frame that wants what it waits for, beyond any wrappers; NULL for an empty stack.
const struct frame *actor_wait_site(const struct actor *actor);
double actor_wait_s(const struct actor *actor); // parked_s, or else watched_s

// What an actor's time counts as.
enum actor_activity {
	ACTIVITY_WORKING, // on a CPU or off it, as in a sleep or a write
	ACTIVITY_WAITING, // asleep, for a lock
	ACTIVITY_SPINNING,
	ACTIVITY_IDLE,	  // a worker with nothing to do, or at a barrier
	ACTIVITY_BLOCKED, // out of the game: joining, listening, stopped or exited
	ACTIVITY_COUNT,
};

enum actor_activity actor_activity(const struct actor *actor);
const struct holder *lock_holder(const struct lock *lock, const struct actor *actor); // or NULL
// For a baton, the live actor whose code releases what the first holder took. Otherwise NULL.
const struct holder *lock_releaser(const struct lock *lock);
const struct actor *lock_spinner(const struct lock *lock); // the longest watched one, or NULL
// Whether the actor's stack is from a moment at which it held lock.
bool actor_holds_now(const struct actor *actor, const struct lock *lock);

// The words used in JSON and on screen, by enum value, and then NULL.
extern const char *const thread_state_names[],
	*const activity_names[], *const lock_mode_names[],
					 *const evidence_names[], *const lock_role_names[],
									  *const lock_state_names[];

const char *actor_doing(const struct actor *actor); // follows "is"; never NULL
const char *holder_relation(const struct lock *lock, const struct holder *holder); // "held by"
// Between two samples a spinner may have had the lock, so we claim no more than this.
#define SEEN_SPINNING "seen spinning at every sample"
// Sets what the waiters of a lock in memory are doing, from its label.
void lock_describe_waiters(struct snapshot *snapshot, const struct lock *lock);

struct label {
	char text[256];
};

struct label actor_label(const struct actor *actor);	   // "4121 (teller-1)", "goroutine 7"
struct label process_label(const struct process *process); // "process 4120 (bank)", "rank 3 on n7"
struct label holder_label(const struct holder *holder);
struct label lock_label(const struct lock *lock); // "accounts[1].lock" or "mutex 0x55d0c0df40a8"
// For one that is in no variable: "mutex in main (a.c:3)".
struct frame_text lock_name_at(const struct lock *lock, const struct frame *frame);
