// The table of families, and the order in which they are asked.
//
// Many locks make the very same futex call, so the calling code decides first, from the innermost
// frame outwards, and memory alone only where there are no names.
#include "locks/families.h"

#include "locks/kernel/kernel_wait.h"
#include "locks/known_waits.h"

static const struct lock_family *const families[] = {
#define FAMILY(name) &(name),
#include "locks/family_list.def"
};
_Static_assert(ARRAY_SIZE(families) <= 64, "a set of families is one 64-bit word");

enum { MAX_DEPTH = 8 };

static uint64_t families_inside(struct code *code, uint64_t address)
{
	uint64_t set = 0;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (families[i]->entry_points &&
		    code_is_in(code, address, families[i]->entry_points))
			set |= 1ULL << i;
	return set;
}

static uint64_t families_called(struct code *code, uint64_t name)
{
	uint64_t set = 0;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (callee_is(code, (struct callee){.name = (const char *)name},
			      families[i]->entry_points))
			set |= 1ULL << i;
	return set;
}

static bool suits(const struct site *site, const struct lock_family *family)
{
	return !family->needs_64_bits || pointer_size(site->process) == 8;
}

// What a family starts from. A wish for registers outlives the family that had it.
static struct wait blank_wait(const struct site *site, const struct lock_family *family,
			      const struct wait *refused)
{
	return (struct wait){.family = family,
			     .timed = site->futex.timed,
			     .wants_registers = refused->wants_registers,
			     .inner_frames = site->frame + 1};
}

static bool recognise_by_name(struct site *site, struct wait *ret)
{
	struct code *code = &site->process->code;
	const struct trace *trace = &site->task->trace;
	for (unsigned at = site->first; at < site->first + MAX_DEPTH && at < trace->frames.count;
	     at++) {
		const struct trace_frame *frame = &trace->frames.at[at];
		if (frame->signal)
			break;
		site->frame = at;
		site->called = task_called_as(site->task, at);
		uint64_t set = code_answer(code, families_inside, frame_address(frame)) |
			       code_answer(code, families_called, (uintptr_t)site->called);
		for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
			if (!(set >> i & 1) || at - site->first >= families[i]->depth ||
			    !suits(site, families[i]))
				continue;
			*ret = blank_wait(site, families[i], ret);
			if (families[i]->recognise(site, ret))
				return true;
		}
	}
	return false;
}

static bool recognise_without_name(struct site *site, bool before_names, struct wait *ret)
{
	site->frame = site->first;
	site->called = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (!families[i]->recognise_nameless || families[i]->before_names != before_names ||
		    !suits(site, families[i]))
			continue;
		*ret = blank_wait(site, families[i], ret);
		if (families[i]->recognise_nameless(site, ret))
			return true;
	}
	return false;
}

struct wait recognise_wait(const struct task *task)
{
	struct site site = site_of(task);
	struct wait wait = {0};
	if (!task->trace.frames.count || task->trace.frames.at->by_runtime)
		return wait;
	if (!(recognise_without_name(&site, true, &wait) || recognise_by_name(&site, &wait) ||
	      recognise_without_name(&site, false, &wait)))
		wait = (struct wait){.wants_registers = wait.wants_registers};
	explain_known_wait(&site, &wait);
	if (!wait.family)
		return wait;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (families[i]->refine && families[i] != wait.family &&
		    suits(&site, families[i]) && families[i]->refine(&site, &wait)) {
			wait.family = families[i];
			break;
		}
	}
	if (wait.kind->signal_ends_wait && wait.kind->ended_by != ENDED_BY_ANYTHING && !wait.timed)
		wait.timed |= alarm_may_interrupt(task);
	return wait;
}

void revisit_wait(const struct task *task, struct wait *wait)
{
	if (!task->sample.blocked || !wait->family || !wait->family->revisit)
		return;
	wait->family->revisit(task, wait);
	if (!wait->family)
		*wait = recognise_wait(task);
}

struct reading inspect_wait(struct process_state *process, const struct wait *wait,
			    const uint8_t *image)
{
	struct reading reading = {.process = process, .advice = wait->advice};
	reading_detail(&reading, wait->detail);
	if (!image && wait->family->needs_image)
		reading.state = LOCK_INVALID;
	else if (wait->family->read)
		wait->family->read(wait, image, &reading);
	return reading;
}
