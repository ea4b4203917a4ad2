// HotSpot, the JVM of OpenJDK.
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "model/verdict.h"
#include "runtimes/hotspot/calls.h"
#include "runtimes/hotspot/frames.h"
#include "runtimes/hotspot/known.h"
#include "runtimes/hotspot/setup.h"
#include "runtimes/hotspot/waits.h"
#include "runtimes/runtime.h"

enum { MOST_REMEMBERED = 1 << 15 };

extern const struct runtime hotspot_runtime;

static bool detect(struct process_state *process, const struct module *module)
{
	struct elf_symbol symbol;
	return strcmp(module->name, "libjvm.so") == 0 &&
	       symbols_find(process->symbols, module, "gHotSpotVMStructs", &symbol);
}

static void *open_jvm(struct process_state *process, const struct module *module)
{
	struct jvm *jvm = allocate(1, sizeof(*jvm));
	*jvm = (struct jvm){.process = process,
			    .libjvm = module->start,
			    .libjvm_name = module->name,
			    .why_unread = "the JVM has not started",
			    .tried_at = NAN,
			    .threads_listed_at = NAN};
	return jvm;
}

static void close_jvm(void *state)
{
	jvm_forget_threads(state);
	jvm_forget_compiled(state);
	jvm_trim_classes(state, 0);
	jvm_trim_known(state, 0);
	free(state);
}

// It is read only once a thread has been sampled, since those sampled earlier have no Java frames.
static const char *why_unread(void *state)
{
	return ((struct jvm *)state)->why_unread;
}

// The JVM loads that class as it starts, and initialises it when the first is made.
static bool has_virtual_threads(struct jvm *jvm)
{
	enum { FIRST_JDK = 19, MOST_KNOWN_CLASSES = 128 };
	for (int64_t i = 0; jvm->version >= FIRST_JDK && jvm->at.known_classes != ABSENT &&
			    !jvm->virtual_thread_class && i < MOST_KNOWN_CLASSES;
	     i++) {
		const struct java_class *class =
			jvm_class(jvm, jvm_static(jvm, jvm->at.known_classes + i * WORD, WORD));
		if (class && strcmp(class->name, "java.lang.VirtualThread") == 0)
			jvm->virtual_thread_class = class->address;
	}
	return (int64_t)jvm_read(jvm, jvm->virtual_thread_class, jvm->at.class_state, 1) >=
	       jvm->at.being_initialised;
}

static void add_unseen(const struct jvm *jvm, struct snapshot *snapshot, const char *why,
		       const char *command)
{
	const struct target *target = jvm->process->target;
	AUTO_FREE char *what = format_string("process %d (%s) %s", target->pid, target->name, why);
	AUTO_FREE char *next = jvm->process->host
				       ? format_string("run jcmd %d %s", target->pid, command)
				       : copy_string("open the core with jhsdb");
	snapshot_add_unseen(snapshot, (struct unseen){UNSEEN_RUNTIME, what, next, target->pid});
}

static void list_unseen(void *state, struct snapshot *snapshot)
{
	struct jvm *jvm = state;
	if (!jvm->why_unread && has_virtual_threads(jvm))
		add_unseen(
			jvm, snapshot,
			"uses virtual threads, and lockwatch sees only those that are on a carrier",
			"Thread.dump_to_file FILE");
	if (jvm->zgc.has_lost_objects)
		add_unseen(jvm, snapshot,
			   "runs a version of ZGC in which lockwatch cannot find objects that have "
			   "moved",
			   "Thread.print");
}

static void meet_sample(void *state, const struct sample *sample)
{
	struct jvm *jvm = state;
	jvm->now = sample->time;
	if (!jvm_is_ready(jvm))
		return;
	jvm_trim_classes(jvm, MOST_REMEMBERED);
	jvm_trim_known(jvm, MOST_REMEMBERED);
}

static void extend_trace(void *state, const struct sample *sample, struct trace *trace)
{
	struct jvm *jvm = state;
	if (!jvm->why_unread)
		jvm_extend_trace(jvm, sample, trace);
	// Code of a JVM that is starting, or of a thread that has just ended, needs no perf map.
	bool is_starting = jvm->has_layout && !jvm->version;
	vec_each (frame, &trace->frames)
		frame->by_runtime |= is_starting
					     ? !target_module(jvm->process->target, frame->pc)
					     : !jvm->why_unread && extent_has(jvm->code, frame->pc);
}

// They wake by the clock, even in a JVM that has nothing to do.
static bool is_housekeeper(const struct sample *sample)
{
	static const char *const names[] = {"VM Periodic",    "VM Thread",	"G1 ",
					    "Monitor Deflat", "Service Thread", "Sweeper thread",
					    "C1 Compiler",    "C2 Compiler",	"ZDirector",
					    "ZStat",	      "ZUncommitter",	"Shenandoah "};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (starts_with(sample->name, names[i]))
			return true;
	return false;
}

// Names are kept for ever, and a server may put the id of each request into one.
static void read_name(struct jvm *jvm, struct java_thread *thread)
{
	enum { MOST_NAMES = 1 << 17 };
	struct heap_view view = heap_look(jvm);
	if (jvm->names_met >= MOST_NAMES) {
		thread->name = NULL;
		return;
	}
	const char *name =
		string_text(&view, object_reference(&view, thread_object(&view, thread), "name"));
	if (!name || name == thread->name || (thread->name && !heap_held_still(&view)))
		return;
	thread->name = name;
	jvm->names_met++;
}

// Returns the thread, if it runs Java.
static struct java_thread *identify(struct jvm *jvm, const struct task *task, struct guest *ret)
{
	struct java_thread *thread = jvm_known_thread(jvm, task->sample.inner_tid);
	ret->housekeeper = !(thread && thread->frames.count) && is_housekeeper(&task->sample);
	if (!thread)
		return NULL;
	read_name(jvm, thread);
	ret->name = thread->name;
	return thread;
}

static void name_thread(void *state, const struct task *task, struct guest *ret)
{
	if (why_unread(state))
		return;
	jvm_meet_thread(state, task->sample.inner_tid, false);
	identify(state, task, ret);
}

static void read_thread(void *state, const struct task *task, struct guest *ret)
{
	static const char *const companions[] = {"libjava.so", "libjli.so", "libnet.so",
						 "libnio.so"};
	struct jvm *jvm = state;
	const struct java_thread *thread = jvm->why_unread ? NULL : identify(jvm, task, ret);
	if (!thread)
		return;
	ret->cut = thread->cut;
	if (!thread->frames.count)
		return;
	vec_each (frame, &thread->frames)
		vec_push(&ret->frames, frame->shown);
	ret->interpreter = jvm->libjvm_name;
	for (size_t i = 0; i < ARRAY_SIZE(companions); i++)
		ret->companions[i] = intern(companions[i]);
	ret->sleeping = task->sample.blocked && futex_call_of(&task->sample.call).timed &&
			thread_is_in(thread, "java.lang.Thread.sleep*") &&
			!jvm_word(jvm, thread->address, jvm->at.thread_entering);
	ret->in_event_loop =
		task->sample.blocked &&
		thread_is_under(thread, "java.awt.EventQueue.dispatchEvent "
					"io.netty.*.runAllTasks* io.netty.*.invokeChannelRead");
}

static void wait_in_jvm(const struct jvm *jvm, enum java_wait how, struct wait *wait)
{
	bool is_idle = how == WAIT_FOR_WORK || how == WAIT_FOR_HELPERS;
	wait->kind = is_idle ? &kind_jvm_idle : &kind_safepoint;
	wait->name = is_idle ? "the JVM's own work" : "the JVM's safepoint";
	wait->key = (uint64_t)jvm->process->target->pid;
	wait->layout = (int)how;
}

// A stack that was cut short may have had Java frames.
static bool is_jvms_own(const struct task *task, const struct java_thread *thread)
{
	if (!thread || !thread->frames.count)
		return task->trace.end == TRACE_COMPLETE;
	return thread_is_in(thread,
			    "*.waitForReferencePendingList *.takeVirtualThreadListToUnblock");
}

// Every wait of Java's own is on a condvar, one to a thread. Only the barrier is a bare futex.
static bool explain_wait(const struct site *site, unsigned frame, struct wait *wait)
{
	struct jvm *jvm = runtime_state(site->process, &hotspot_runtime);
	const struct lock_kind *native = wait->kind;
	if (native != &kind_condvar && native != &kind_futex && native != &kind_semaphore)
		return false;
	struct java_thread *thread = jvm_known_thread(jvm, site->task->sample.inner_tid);
	bool is_barrier = native == &kind_futex;
	*wait = (struct wait){.kind = native,
			      .address = site->futex.address,
			      .size = sizeof(uint32_t),
			      .timed = site->futex.timed,
			      .inner_frames = frame + 1,
			      .layout = WAIT_IN_JVM};
	if (jvm->why_unread) // to follow libjvm's code instead would take long, and show nothing
		return true;
	if (thread && native == &kind_condvar && explain_monitor_entry(jvm, thread, wait)) {
		thread->entering_sp = thread->java_sp;
		return true;
	}
	if (is_jvms_own(site->task, thread))
		wait_in_jvm(jvm, native == &kind_condvar ? WAIT_FOR_WORK : WAIT_FOR_HELPERS, wait);
	else if (!thread || native != &kind_condvar)
		wait_in_jvm(jvm, is_barrier ? WAIT_AT_BARRIER : WAIT_IN_JVM, wait);
	else if (thread_is_in(thread, "jdk.internal.misc.Unsafe.park"))
		explain_park(jvm, thread, wait);
	else if (thread_is_in(thread, "java.lang.Object.wait*"))
		explain_object_wait(jvm, thread, wait);
	else if (!explain_class_wait(jvm, site->task, thread, wait))
		wait_in_jvm(jvm, WAIT_IN_JVM, wait);
	if (thread)
		thread->revisited_at = site->task->sample.time;
	return true;
}

// It spins before it parks, and wakes to try again.
static bool recognise_awake(const struct site *site, unsigned frame, struct wait *ret)
{
	struct jvm *jvm = runtime_state(site->process, &hotspot_runtime);
	const struct java_thread *thread = jvm_known_thread(jvm, site->task->sample.inner_tid);
	struct wait wait = {.inner_frames = frame + 1};
	if (site->task->sample.blocked || !thread ||
	    !(thread_is_in(thread, "*monitorenter* *complete_monitor_locking*") ||
	      (thread->frames.count && thread->java_sp == thread->entering_sp)) ||
	    !explain_monitor_entry(jvm, thread, &wait))
		return false;
	*ret = wait;
	return true;
}

// What a thread waits for can move or change while it sleeps.
static void revisit_wait(const struct task *task, struct wait *wait)
{
	struct jvm *jvm = runtime_state(task->process, &hotspot_runtime);
	struct java_thread *thread = jvm ? jvm_known_thread(jvm, task->sample.inner_tid) : NULL;
	if (!thread)
		return;
	bool is_due = task->sample.time - thread->revisited_at >= EVENTS_EVERY_S;
	if (is_due)
		thread->revisited_at = task->sample.time;
	if (wait->layout == WAIT_PARKED && is_due)
		explain_park(jvm, thread, wait);
	else if (wait->layout == WAIT_PARKED &&
		 (wait->kind->role == ROLE_LOCK || wait->kind->gives_result))
		follow_parked_object(jvm, thread, wait);
	else if (wait->layout == WAIT_ON_OBJECT && is_due)
		explain_object_wait(jvm, thread, wait);
	else if (wait->layout == WAIT_IN_JVM && is_due &&
		 explain_class_wait(jvm, task, thread, wait))
		wait->name = NULL;
}

static void list_holders(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct jvm *jvm = runtime_state(ret->process, &hotspot_runtime);
	if (!jvm || jvm->why_unread)
		return;
	if (wait->kind == &kind_semaphore || wait->kind == &kind_java_synchronizer) {
		ret->awaits_answer = true;
		ret->advice =
			"it may be a lock or a queue: read the stacks for who should release it";
	}
	if (wait->kind->role == ROLE_EVENT && wait->partner && recall_name(jvm, wait, ret))
		return;
	if (wait->layout == WAIT_TO_ENTER || wait->layout == WAIT_ON_OBJECT)
		read_monitor(jvm, wait, image, ret);
	else if (wait->layout == WAIT_PARKED)
		read_synchronizer(jvm, wait, image, ret);
	else if (wait->layout == WAIT_FOR_CLASS)
		read_class_initialiser(jvm, wait, ret);
	else if (wait->kind == &kind_safepoint)
		read_safepoint(jvm, ret);
}

const struct runtime hotspot_runtime = {
	.name = "Java",
	.modules = "libjvm.so",
	.detect = detect,
	.open = open_jvm,
	.close = close_jvm,
	.why_unread = why_unread,
	.list_unseen = list_unseen,
	.meet_sample = meet_sample,
	.name_thread = name_thread,
	.extend_trace = extend_trace,
	.read_thread = read_thread,
	.explain_wait = explain_wait,
	.recognise_awake = recognise_awake,
	.revisit_wait = revisit_wait,
	.list_holders = list_holders,
};
