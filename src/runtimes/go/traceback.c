#include "runtimes/go/traceback.h"

#include <sys/param.h>

#include "base/hash.h"

enum { G_BEING_SCANNED = 0x1000, MAX_NAMED_TRACES = 16384, MAX_MS = 20000 };

struct named_trace {
	UT_hash_handle hh;
	struct stack *stack;
	uint64_t key[]; // how the trace ended, then the address of each frame
};

struct traceback {
	struct go *go;
	const struct stack_copy *copy;
	bool keeps_still; // so what the copy lacks can be read in place
	struct trace *trace;
	uint64_t link; // the link register of the last frame, or 0
};

struct g_record g_record_from(const struct go_layout *layout, const uint8_t *bytes)
{
	uint32_t status = image_u32(bytes, layout->g.status) & ~(uint32_t)G_BEING_SCANNED;
	if (status < G_RUNNABLE || status > G_LEAKED || (status > G_WAITING && status < G_COPYING))
		return (struct g_record){0};
	bool in_call = status == G_SYSCALL;
	return (struct g_record){
		.id = image_u64(bytes, layout->g.id),
		.stack_low = image_u64(bytes, layout->g.stack_low),
		.stack_high = image_u64(bytes, layout->g.stack_high),
		.sp = image_u64(bytes, in_call ? layout->g.syscall_sp : layout->g.sp),
		.pc = image_u64(bytes, in_call ? layout->g.syscall_pc : layout->g.pc),
		.link = in_call ? 0 : image_u64(bytes, layout->g.link),
		.deferred = image_u64(bytes, layout->g.deferred),
		.waiting = image_u64(bytes, layout->g.waiting),
		.m = image_u64(bytes, layout->g.m),
		.status = status == G_LEAKED ? G_WAITING : status,
		.wait_reason = bytes[layout->g.wait_reason],
		.switches = bytes[layout->g.switches]};
}

bool g_record_read(const struct go *go, uint64_t address, struct g_record *ret)
{
	uint8_t bytes[MAX_RECORD];
	if (!target_read(go->process->target, address, bytes, go->layout.g.size))
		return false;
	*ret = g_record_from(&go->layout, bytes);
	return ret->id;
}

size_t g_stack_size(const struct g_record *record)
{
	bool within = record->sp >= record->stack_low && record->sp < record->stack_high;
	return within ? MIN(record->stack_high - record->sp, GOROUTINE_STACK_COPY) : 0;
}

static bool has_link_register(const struct go *go)
{
	return go->process->target->arch->link_register != NO_REGISTER;
}

uint64_t frame_arguments(const struct go *go, const struct trace *trace, size_t frame)
{
	return trace->frames.at[frame + 1].sp + (has_link_register(go) ? 8 : 0);
}

static bool read_word(struct traceback *walk, uint64_t address, uint64_t *ret)
{
	if (stack_copy_read(walk->copy, address, ret, sizeof(*ret)))
		return true;
	bool omitted = !walk->keeps_still && stack_copy_omits(walk->copy, address);
	walk->trace->end = omitted ? TRACE_BEYOND_COPY : TRACE_DAMAGED;
	return !omitted && target_read(walk->go->process->target, address, ret, sizeof(*ret));
}

// Adds the caller of the last frame. False, with the trace's end set, if it cannot.
static bool step(struct traceback *walk, const struct go_site *site)
{
	struct trace *trace = walk->trace;
	uint64_t sp = vec_last(&trace->frames)->sp;
	struct trace_frame caller = {.sp = sp + (uint64_t)site->sp_delta,
				     .exact = site->part == PART_INJECTED};
	if (!has_link_register(walk->go)) {
		if (!read_word(walk, caller.sp, &caller.pc))
			return false;
		caller.sp += 8;
	} else if (!site->sp_delta) {
		trace->end = trace->frames.count == 1 ? TRACE_NEEDS_REGISTER : TRACE_DAMAGED;
		if (!(caller.pc = walk->link))
			return false;
	} else if (!read_word(walk, sp, &caller.pc)) {
		return false;
	}
	walk->link = 0;
	// To fake the call, the signal's handler pushed the link register.
	if (caller.exact && has_link_register(walk->go)) {
		if (!read_word(walk, caller.sp, &walk->link))
			return false;
		caller.sp += 16;
	}
	trace->end = trace->frames.count == MAX_TRACE_FRAMES ? TRACE_TOO_DEEP : TRACE_DAMAGED;
	if (trace->end == TRACE_TOO_DEEP || !pclntab_covers(&walk->go->table, caller.pc))
		return false;
	vec_push(&trace->frames, caller);
	return true;
}

// Goes on from the last frame. Returns true at a function that has one of those flags.
static bool walk_until(struct traceback *walk, unsigned flags, struct go_site *site)
{
	struct trace *trace = walk->trace;
	do {
		trace->end = TRACE_DAMAGED;
		if (!pclntab_site(&walk->go->table, frame_address(vec_last(&trace->frames)), site))
			return false;
		trace->end = TRACE_COMPLETE;
		if (site->flags & (flags | FUNCTION_IS_OUTERMOST))
			return !(site->flags & FUNCTION_IS_OUTERMOST);
	} while (step(walk, site));
	return false;
}

static void walk_goroutine(struct traceback *walk, const struct g_record *record)
{
	struct go_site site;
	bool is_new = pclntab_site(&walk->go->table, record->pc, &site) && site.entry == record->pc;
	walk->link = record->link;
	vec_push(&walk->trace->frames,
		 (struct trace_frame){.pc = record->pc, .sp = record->sp, .exact = is_new});
	walk_until(walk, 0, &site);
}

void trace_goroutine(struct go *go, const struct g_record *record, const struct stack_copy *copy,
		     struct trace *ret)
{
	ret->frames.count = 0;
	walk_goroutine(&(struct traceback){go, copy, true, ret, 0}, record);
}

// The M of a thread, or 0.
static uint64_t find_m(struct go *go, const struct sample *sample)
{
	struct target *target = go->process->target;
	const struct go_layout *layout = &go->layout;
	const uint64_t *known = cache_find(&go->ms, (uint64_t)sample->inner_tid, 0);
	if (known && go_word(target, *known + layout->m.tid) == (uint64_t)sample->inner_tid)
		return *known;
	if (go->ms_read_at > sample->time || !layout_find_variables(&go->layout, &go->table))
		return 0;
	go->ms_read_at = nextafter(sample->time, INFINITY);
	cache_clear(&go->ms);
	uint64_t found = 0, m = go_word(target, layout->all_ms);
	for (int i = 0; m && i < MAX_MS; i++, m = go_word(target, m + layout->m.next)) {
		uint64_t tid = go_word(target, m + layout->m.tid);
		// One that is kept for threads of C's may still name the last that used it.
		if (cache_find(&go->ms, tid, 0))
			continue;
		*(uint64_t *)cache_add(&go->ms, MAX_MS, tid, 0, sizeof(m)) = m;
		found = tid == (uint64_t)sample->inner_tid ? m : found;
	}
	return found;
}

// The last frame is of a function that switches stacks.
static void cross_to_goroutine(struct traceback *walk, const struct sample *sample,
			       struct go_site site)
{
	struct go *go = walk->go;
	struct trace *trace = walk->trace;
	// A thread that has run on since its sample may be working for another by now.
	if (site.part != PART_C_STACK && !walk->keeps_still)
		return;
	uint64_t m = find_m(go, sample), sp = vec_last(&trace->frames)->sp;
	struct g_record g;
	if (!m || !g_record_read(go, go_word(go->process->target, m + go->layout.m.current), &g))
		return;
	if (sp >= g.stack_low && sp < g.stack_high) {
		if (step(walk, &site))
			walk_until(walk, 0, &site);
	} else if (trace->frames.count < MAX_TRACE_FRAMES && g_stack_size(&g) &&
		   (site.part == PART_C_STACK ? g.status == G_SYSCALL
					      : site.part == PART_SYSTEM_STACK)) {
		static const struct stack_copy no_copy;
		walk->copy = &no_copy;
		walk_goroutine(walk, &g);
	}
}

void trace_thread(struct go *go, const struct sample *sample, struct trace *trace)
{
	struct go_site site;
	size_t first = 0;
	while (first < trace->frames.count &&
	       !pclntab_site(&go->table, frame_address(&trace->frames.at[first]), &site))
		first++;
	if (first == trace->frames.count)
		return;
	trace->frames.count = first + 1;
	int link = go->process->target->arch->link_register;
	struct traceback walk = {go, &sample->copy,
				 sample->blocked || sample->held || !sample->copy.bytes, trace, 0};
	if (!first && link != NO_REGISTER && register_known(trace_top(trace), link))
		walk.link = trace_top(trace)->value[link];
	if (walk_until(&walk, FUNCTION_SWITCHES_STACKS, &site))
		cross_to_goroutine(&walk, sample, site);
	for (size_t i = first; i < trace->frames.count; i++)
		trace->frames.at[i].by_runtime = true;
}

static void destroy_named(struct named_trace *named)
{
	stack_release(named->stack);
	free(named);
}

void forget_named_traces(struct go *go)
{
	hash_destroy(go->stacks, destroy_named);
}

static struct stack *create_stack(struct go *go, const struct trace *trace)
{
	VEC(struct frame) frames = {0};
	vec_each (real, &trace->frames) {
		struct frame named[MAX_INLINED];
		size_t count = pclntab_frames(&go->table, real, named);
		for (size_t i = 0; i < count; i++)
			vec_push(&frames, named[i]);
	}
	struct stack *stack = stack_create(frames.at, frames.count, trace_end_text(trace->end));
	vec_free(&frames);
	return stack;
}

struct stack *name_trace(struct go *go, const struct trace *trace)
{
	if (HASH_COUNT(go->stacks) >= MAX_NAMED_TRACES)
		forget_named_traces(go);
	uint64_t key[MAX_TRACE_FRAMES + 1], hash = key[0] = trace->end;
	size_t words = 1;
	vec_each (frame, &trace->frames)
		hash = hash_mix(hash, key[words++] = frame_address(frame));
	unsigned size = (unsigned)(words * sizeof(*key));
	struct named_trace *named;
	HASH_FIND_BYHASHVALUE(hh, go->stacks, key, size, (unsigned)hash, named);
	if (!named) {
		named = allocate(1, sizeof(*named) + size);
		memcpy(named->key, key, size);
		named->stack = create_stack(go, trace);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, go->stacks, named->key, size, (unsigned)hash,
					    named);
	}
	return stack_retain(named->stack);
}
