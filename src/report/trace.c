#include <string.h>

#include "model/keyed.h"
#include "report/page.h"
#include "report/viewers.h"
#include "store/json_writer.h"

enum {
	STACK_FRAMES = 16,
	FIRST_SPARE_ID = 1 << 22, // the kernel gives none from here on
};

struct ids {
	uint64_t pid, tid;
};

struct trace {
	struct json_writer json;
	double origin_s; // the start of the earliest source
	struct ids *ids; // by track
};

static uint64_t microseconds(const struct trace *trace, double start_s, double at_s)
{
	return (uint64_t)llround((start_s - trace->origin_s) * 1e6) + (uint64_t)llround(at_s * 1e6);
}

static void begin_event(struct trace *trace, const char *phase, const char *name,
			const struct track *track)
{
	struct json_writer *json = &trace->json;
	break_line(json, 1);
	put_open(json, NULL, "{");
	put_text(json, "ph", phase);
	put_text(json, "name", name);
	put_count(json, "pid", trace->ids[track->number].pid);
	put_count(json, "tid", trace->ids[track->number].tid);
}

static void put_name(struct trace *trace, const char *of, const struct track *track,
		     const char *name)
{
	begin_event(trace, "M", of, track);
	put_open(&trace->json, "args", "{");
	put_text(&trace->json, "name", name);
	put_close(&trace->json, "}}");
}

// Two sources can have the same id, and a coroutine has none. Perfetto needs each to be unique.
static uint64_t unique_id(struct keyed **taken, struct arena *arena, uint64_t id,
			  const struct track *track)
{
	return id && id < FIRST_SPARE_ID && keyed_obtain(taken, arena, &id, sizeof(id))->is_new
		       ? id
		       : FIRST_SPARE_ID + track->number;
}

static void put_tracks(struct trace *trace, const struct tracks *tracks, size_t sources)
{
	struct arena arena = {0};
	struct keyed *processes = NULL, *pids = NULL, *tids = NULL;
	for (const struct track *track = tracks->all; track; track = track->hh.next) {
		uint64_t pid = track->key.pid, key[] = {track->key.source, pid};
		struct keyed *process = keyed_obtain(&processes, &arena, key, sizeof(key));
		struct ids *ids = &trace->ids[track->number];
		ids->tid = unique_id(&tids, &arena, (uint64_t)track->tid, track);
		if (process->is_new) {
			ids->pid = unique_id(&pids, &arena, pid, track);
			process->item = ids;
			const char *name = track->process ?: "?";
			put_name(trace, "process_name", track,
				 sources == 1 ? name
					      : arena_format(&arena, "%s (pid %d on %s)", name,
							     (int)pid, track->host ?: "?"));
		}
		ids->pid = ((const struct ids *)process->item)->pid;
		put_name(trace, "thread_name", track, track->name ?: "");
	}
	HASH_CLEAR(hh, processes);
	HASH_CLEAR(hh, pids);
	HASH_CLEAR(hh, tids);
	arena_deinit(&arena);
}

static char *slice_name(const struct slice *slice)
{
	const struct frame *own = stack_own_frame(slice->stack);
	struct frame_text place = own ? frame_function(own) : stack_absence(slice->stack);
	const char *activity = activity_names[slice->activity];
	if (slice->lock)
		return format_string("%s %s %s", activity,
				     slice->activity == ACTIVITY_WAITING ? "for" : "on",
				     slice->lock);
	if (slice->held)
		return format_string("holding %s in %s", slice->held, place.text);
	return format_string("%s in %s", activity, place.text);
}

static void put_stack(struct json_writer *json, const struct stack *stack)
{
	put_open(json, "stack", "[");
	size_t shown = 0;
	for (size_t i = first_telling_frame(stack); i < stack->count && shown < STACK_FRAMES; i++) {
		if (stack->frames[i].interpreter)
			continue;
		put_text(json, NULL, frame_place(&stack->frames[i]).text);
		shown++;
	}
	put_close(json, "]");
}

static void put_slice(struct trace *trace, const struct slice *slice)
{
	struct json_writer *json = &trace->json;
	AUTO_FREE char *name = slice_name(slice);
	uint64_t from_us = microseconds(trace, slice->track->start_s, slice->from_s),
		 to_us = microseconds(trace, slice->track->start_s, slice->to_s);
	begin_event(trace, "X", name, slice->track);
	put_text(json, "cat", activity_names[slice->activity]);
	put_count(json, "ts", from_us);
	put_count(json, "dur", to_us > from_us ? to_us - from_us : 0);
	put_open(json, "args", "{");
	if (slice->lock) {
		put_text(json, "lock", slice->lock);
		put_text(json, "kind", slice->kind);
	}
	if (slice->held)
		put_text(json, "holds", slice->held);
	put_count(json, "samples", slice->samples);
	put_stack(json, slice->stack);
	put_close(json, "}}");
}

// A flow, which binds at each end to the slice that encloses its time.
static void put_arrow(struct trace *trace, const struct arrow *arrow, size_t id)
{
	struct json_writer *json = &trace->json;
	AUTO_FREE char *name =
		format_string("%s%s", arrow->lock, arrow->inferred ? " [inferred]" : "");
	for (int end = 0; end < 2; end++) {
		begin_event(trace, end ? "f" : "s", name, end ? arrow->holder : arrow->waiter);
		put_text(json, "cat", "holder");
		put_count(json, "id", id);
		put_count(json, "ts", microseconds(trace, arrow->waiter->start_s, arrow->at_s));
		if (end)
			put_text(json, "bp", "e");
		put_close(json, "}");
	}
}

static void put_mark(struct trace *trace, const struct track_mark *mark, const struct track *any)
{
	struct json_writer *json = &trace->json;
	begin_event(trace, "i", mark->kind, any);
	put_text(json, "cat", "finding");
	put_text(json, "s", "g");
	put_count(json, "ts", microseconds(trace, mark->start_s, mark->at_s));
	put_open(json, "args", "{");
	put_text(json, "summary", mark->summary);
	put_close(json, "}}");
}

void report_trace(FILE *out, const struct profile *profile, const struct tracks *tracks)
{
	AUTO_FREE struct ids *ids = allocate(HASH_COUNT(tracks->all) + 1, sizeof(*ids));
	struct trace trace = {{.out = out, .first = true}, INFINITY, ids};
	for (const struct track *track = tracks->all; track; track = track->hh.next)
		trace.origin_s = fmin(trace.origin_s, track->start_s);
	vec_each (mark, &tracks->marks)
		trace.origin_s = fmin(trace.origin_s, mark->start_s);

	struct json_writer *json = &trace.json;
	put_open(json, NULL, "{");
	put_open(json, "traceEvents", "[");
	put_tracks(&trace, tracks, profile_summary(profile)->sources);
	vec_each (slice, &tracks->slices)
		put_slice(&trace, slice);
	for (size_t i = 0; i < tracks->arrows.count; i++)
		put_arrow(&trace, &tracks->arrows.at[i], i + 1);
	for (size_t i = 0; tracks->all && i < tracks->marks.count; i++)
		put_mark(&trace, &tracks->marks.at[i], tracks->all);
	put_close(json, "]");
	put_text(json, "displayTimeUnit", "ms");
	put_open(json, "otherData", "{");
	put_seconds(json, "start_time", trace.origin_s);
	put_text(json, "cannot_tell", profile_doubt(profile));
	put_close(json, "}}\n");
}
