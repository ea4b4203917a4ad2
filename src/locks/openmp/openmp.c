#include "locks/openmp/openmp.h"

#include <string.h>

#include "base/intern.h"
#include "base/text.h"

static const struct {
	const struct lock_kind *kind;
	const char *name, *detail, *doing;
} types[] = {
	[OMP_LOCK] = {&kind_omp_lock, NULL, NULL, NULL},
	[OMP_NEST_LOCK] = {&kind_omp_nest_lock, NULL, NULL, NULL},
	[OMP_CRITICAL] = {&kind_omp_critical, NULL, NULL, NULL},
	[OMP_UNNAMED_CRITICAL] = {&kind_omp_critical, "critical", NULL, NULL},
	[OMP_ATOMIC] = {&kind_omp_atomic, "atomic", NULL, NULL},
	[OMP_INTERNAL_LOCK] = {&kind_omp_internal, "OpenMP runtime lock", NULL, NULL},
	[OMP_BARRIER] = {&kind_omp_barrier, "team barrier", NULL, "waiting at the"},
	[OMP_REGION_START] = {&kind_omp_barrier, "team barrier", "start of region",
			      "waiting at the"},
	[OMP_REGION_END] = {&kind_omp_barrier, "team barrier", "end of region", "waiting at the"},
	[OMP_IDLE] = {&kind_omp_idle, "OpenMP pool", NULL, "idle in the"},
	[OMP_ORDERED] = {&kind_omp_ordered, "ordered section", NULL, "waiting for its turn in an"},
	[OMP_TASKWAIT] = {&kind_omp_taskwait, "child tasks", NULL, "waiting for its"},
};

bool omp_is_lock(enum omp_wait_type type)
{
	return type != OMP_NO_WAIT && types[type].kind->role == ROLE_LOCK;
}

const char *omp_critical_name(struct process_state *process, uint64_t address)
{
	static const char prefix[] = ".gomp_critical_user_";
	struct elf_symbol symbol;
	if (!symbols_object(process->symbols, address, &symbol) ||
	    !starts_with(symbol.name, prefix))
		return NULL;
	const char *own = symbol.name + strlen(prefix);
	int length = (int)strcspn(own, "."); // clang appends ".var"
	AUTO_FREE char *text = format_string("critical(%.*s)", length, own);
	return intern(length ? text : "critical");
}

bool omp_wait(const struct site *site, enum omp_wait_type type, uint64_t address,
	      unsigned inner_frames, struct wait *ret)
{
	const struct module *runtime = task_module(site->task, inner_frames - 1);
	bool spinning = !site->futex.waiting;
	*ret = (struct wait){
		.family = ret->family,
		.kind = types[type].kind,
		.address = address,
		.size = address ? sizeof(uint32_t) : 0,
		.key = address ? 0 : (uint64_t)site->process->target->pid,
		.name = type == OMP_CRITICAL ? omp_critical_name(site->process, address)
					     : types[type].name,
		.spinning = spinning,
		.polling = spinning,
		// Or the wait would be carried over a task that the thread runs meanwhile.
		.resumes_in_place = spinning && !omp_is_lock(type),
		.inner_frames = inner_frames,
		.layout = (int)type,
		.runtime = runtime ? runtime->start : 0,
	};
	return true;
}

bool omp_is_at_barrier(const struct task *task, const struct wait *barrier)
{
	return task->wait.family == barrier->family && task->wait.address == barrier->address;
}

void omp_describe(const struct wait *wait, struct reading *ret)
{
	ret->doing = types[wait->layout].doing;
	ret->owner_must_release = wait->layout == OMP_NEST_LOCK;
	reading_detail(ret, types[wait->layout].detail);
}

void omp_add_late(struct reading *reading, const struct task *task)
{
	vec_push(&reading->claims,
		 (struct claim){.pid = task->process->target->pid,
				.tid = task->sample.tid,
				.mode = MODE_SHARED,
				.reason = "it is in the team, and has not arrived or runs a task"});
}

void omp_add_holder(const struct wait *wait, const struct task *owner,
		    const struct omp_calls *calls, struct reading *ret)
{
	const struct omp_calls *own = &calls[wait->layout];
	if (owner)
		reading_owner(ret, (uint32_t)owner->sample.inner_tid);
	ret->more_holders = !owner;
	ret->unnamed_holders = !owner && own->releases;
	rule_calls(&ret->rule, wait->address, own->acquires, own->releases);
	ret->rule.handle_argument = own->handle_argument;
}

void omp_revisit(const struct task *task, struct wait *wait)
{
	if (wait->spinning && futex_call_of(&task->sample.call).waiting)
		wait->family = NULL;
}

void omp_layout(struct process_state *process, uint64_t runtime, omp_derive *derive, void *layout,
		size_t size)
{
	static const char question;
	struct code *code = &process->code;
	uint64_t *fields = layout;
	size_t count = size / sizeof(*fields), known = 0;
	while (known < count && code_recall(code, &question, runtime + known, &fields[known]))
		known++;
	if (known == count)
		return;
	memset(layout, 0, size);
	derive(process, runtime, layout);
	for (size_t i = 0; i < count; i++)
		code_remember(code, &question, runtime + i, fields[i]);
}
