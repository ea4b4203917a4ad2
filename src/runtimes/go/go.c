// Go. A goroutine that calls C twice may do so on two threads.
#include <string.h>

#include "base/text.h"
#include "locks/fingerprint.h"
#include "model/verdict.h"
#include "runtimes/go/goroutines.h"
#include "runtimes/go/groups.h"
#include "runtimes/go/holds.h"
#include "runtimes/go/traceback.h"
#include "runtimes/go/waits.h"

// By the type and name of its build-id note, or, as that can be left out, by its build information.
static bool detect(struct process_state *process, const struct module *module)
{
	static const char note[] = "\4\0\0\0Go\0\0", info[] = "\xff Go buildinf:";
	uint8_t headers[4096];
	size_t size = target_read_some(process->target, module->start, headers, sizeof(headers));
	return memmem(headers, size, note, sizeof(note) - 1) ||
	       module_contains(process->target, module, SEGMENT_DATA, info, sizeof(info) - 1);
}

static void *open_go(struct process_state *process, const struct module *module)
{
	struct go *go = allocate(1, sizeof(*go));
	go->process = process;
	go->moving = stack_create(NULL, 0, "it was running, and no thread was caught in it");
	go->damaged = stack_create(NULL, 0, trace_end_text(TRACE_DAMAGED));
	if (pointer_size(process) != 8)
		go->why_unread = "it is a 32-bit program";
	else if (!pclntab_open(&go->table, &process->code, module))
		go->why_unread = "its table of functions is not that of a known version of Go";
	else if (!layout_read_types(&go->layout, &go->table))
		go->why_unread = "its runtime is not laid out as in a known version of Go";
	return go;
}

static void close_go(void *state)
{
	struct go *go = state;
	forget_goroutines(go);
	forget_named_traces(go);
	pclntab_close(&go->table);
	stack_release(go->moving);
	stack_release(go->damaged);
	struct cache *caches[] = {&go->portraits, &go->parkings, &go->departures, &go->ms,
				  &go->mentions,  &go->yields,	 &go->finishers};
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
		cache_clear(caches[i]);
	free(go);
}

static const char *why_unread(void *state)
{
	return ((struct go *)state)->why_unread;
}

static void list_unseen(void *state, struct snapshot *snapshot)
{
	const struct go *go = state;
	pid_t pid = go->process->target->pid;
	const char *why = !go->listings		? "it has a second Go runtime"
			  : !go->list.all.count ? "its list of them is empty, or was not found"
			  : go->list.unread	? "its list of them is damaged, or too long"
						: NULL;
	if (go->why_unread || !why)
		return;
	AUTO_FREE char *what =
		format_string("not every goroutine of process %d was read, as %s", pid, why);
	snapshot_add_unseen(
		snapshot,
		(struct unseen){
			UNSEEN_RUNTIME, what,
			"dump it again; kill -QUIT makes Go print them, and ends the process",
			pid});
}

static void extend_trace(void *state, const struct sample *sample, struct trace *trace)
{
	if (!why_unread(state))
		trace_thread(state, sample, trace);
}

static bool is_in_runtime_lock(const struct guest *guest)
{
	enum { DEPTH = 6 };
	for (size_t i = 0; i < guest->frames.count && i < DEPTH; i++)
		if (name_matches(guest->frames.at[i].frame.function, "runtime.lock2"))
			return true;
	return false;
}

static void read_thread(void *state, const struct task *task, struct guest *ret)
{
	struct go *go = state;
	bool only_go = task->trace.end == TRACE_COMPLETE, own_code = false;
	for (unsigned at = 0; !go->why_unread && at < task->trace.frames.count; at++) {
		struct frame named[MAX_INLINED];
		const struct trace_frame *real = &task->trace.frames.at[at];
		size_t count = real->by_runtime ? pclntab_frames(&go->table, real, named) : 0;
		only_go &= count > 0;
		for (size_t i = 0; i < count; i++) {
			vec_push(&ret->frames, (struct guest_frame){at, named[i]});
			own_code |= !name_matches(
				named[i].function,
				"runtime.* runtime/internal/* internal/runtime/* os/signal.*");
		}
	}
	if (!only_go || own_code || !ret->frames.count)
		return;
	ret->housekeeper = true;
	ret->sleeping = task->sample.blocked && !is_in_runtime_lock(ret);
}

// Such a lock guards each channel, among other things.
static bool explain_wait(const struct site *site, unsigned frame, struct wait *wait)
{
	(void)frame;
	if (!site->futex.waiting || !is_in_runtime_lock(&site->task->guest))
		return false;
	*wait = (struct wait){.kind = &kind_libc_lock,
			      .key = (uint64_t)site->process->target->pid,
			      .name = "a lock of Go's runtime",
			      .inner_frames = wait->inner_frames};
	return true;
}

extern const struct runtime go_runtime;

static void read_object(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	read_go_object(runtime_state(ret->process, &go_runtime), wait, image, ret);
}

static const struct coroutine_list *list(void *state, double pass)
{
	struct go *go = state;
	if (go->listed_in != pass)
		read_goroutines(go);
	go->listed_in = pass;
	attach_goroutines(go);
	return &go->list;
}

static void infer_holds(void *state)
{
	infer_goroutine_holds(state);
}

static bool may_finish(void *state)
{
	return any_goroutine_may_finish(state);
}

static bool has_stayed(void *state, const struct coroutine *coroutine)
{
	return goroutine_has_stayed(state, (const struct goroutine *)coroutine);
}

const struct runtime go_runtime = {
	.name = "Go",
	.modules = "*",
	.detect = detect,
	.moves_between_threads = true,
	.open = open_go,
	.close = close_go,
	.why_unread = why_unread,
	.list_unseen = list_unseen,
	.extend_trace = extend_trace,
	.read_thread = read_thread,
	.explain_wait = explain_wait,
	.list_holders = read_object,
	.scheduler = &(const struct scheduler){"go", "goroutine", list, infer_holds, may_finish,
					       has_stayed},
};
