#include "infer/wrappers.h"

#include "base/hash.h"
#include "infer/calls.h"
#include "infer/climb.h"
#include "infer/frames.h"
#include "infer/sought_lock.h"

// Unoptimised C++ has half a dozen frames between a lock and its user.
enum { MAX_WRAPPERS = 10, LARGEST_WRAPPER = 2048, STEPS = 4000, FRAME_SHIFT = 56 };

// After a call that we cannot follow, a return no longer shows that the lock is held.
enum phase { HOLDING, MAY_HAVE_RELEASED, HOLDING_ANOTHER };

static const char RELEASES[] = "*unlock* *Unlock* omp_unset_*lock* sem_post";
static const char TAKES[] = "pthread_*lock mtx_*lock omp_set_*lock* sem_*wait";
// Any other function of the system's that waits for a lock also releases it.
static const char RETURNS_HOLDING[] = "syscall sched_yield *sleep *cond_*wait cnd_*wait sem_*wait "
				      "ZNSt18condition_variable* *wait_on_address*";

struct inquiry {
	struct explorer explorer; // first, for the casts below
	struct climb climb;
	struct sought_lock lock;
	bool is_condvar; // whose wait returns with some mutex held
	bool done;	 // the frame being explored is no wrapper
	bool call_succeeds;
	uint64_t last_step, release_at; // the first is a branch or a call, for want of the second
};

static bool takes_lock(struct code *code, struct callee callee)
{
	return callee_is(code, callee, TAKES) && !callee_is(code, callee, RELEASES);
}

static bool is_ours(const struct inquiry *inquiry, struct value address)
{
	return inquiry->is_condvar || address.known < 8 ||
	       points_near_lock(&inquiry->lock, address, 0);
}

static enum action on_release(struct inquiry *inquiry)
{
	inquiry->release_at = inquiry->release_at ?: inquiry->explorer.site;
	inquiry->done = true;
	return STOP_AGAINST; // which ends the search
}

static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	if (inquiry->call_succeeds)
		machine->registers[explorer->world.arch->return_value] = value_of(0);
	inquiry->call_succeeds = false;
	inquiry->done |= explorer->steps_left < STEPS / 8;
	if (explorer->depth)
		return GO_ON;
	bool is_back = is_back_at_start(explorer, &inquiry->climb, insn);
	if (insn->op == INSN_BRANCH || (insn->op == INSN_CALL && !is_back))
		inquiry->last_step = insn->address;
	if (insn->address == inquiry->climb.start) {
		struct extent body = function_around(explorer->world.code, insn->address - 1);
		inquiry->done |= body.end - body.start > LARGEST_WRAPPER;
	}
	// The loop on the condition belongs to whoever waits for that.
	inquiry->done |= inquiry->is_condvar && is_back;
	return insn->op == INSN_RETURN && machine->phase == MAY_HAVE_RELEASED ? STOP_LOST : GO_ON;
}

static bool lowers(const struct effect *effect)
{
	const struct write *write = &effect->write;
	enum insn_op op = write->insn->op;
	if (op == INSN_ADD || op == INSN_EXCHANGE_ADD)
		return write->insn->atomic && effect->compared[1].known &&
		       effect->compared[1].bits >> (8 * write->size - 1) & 1;
	return value_is(write->after, 0) ||
	       (write->insn->atomic && (op == INSN_SUBTRACT || op == INSN_AND));
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	(void)machine;
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct lock_rule *rule = inquiry->lock.rule;
	const struct write *write = &effect->write;
	// A lock of libc's is released by a call.
	if (!effect->writes || inquiry->is_condvar || !is_ours(inquiry, write->address) ||
	    (rule->releases && !write->insn->atomic))
		return GO_ON;
	bool releases = rule->style == WORD_FALLS_TO_ZERO ? lowers(effect)
							  : value_is(write->address, rule->word);
	return releases ? on_release(inquiry) : GO_ON;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	struct code *code = explorer->world.code;
	struct value first = machine_argument(machine, 0);
	if (takes_lock(code, callee)) {
		if (first.known < 8 && machine->phase == HOLDING)
			machine->phase = HOLDING_ANOTHER;
		return SKIP_CALL;
	}
	bool is_followed = follow_helpers(explorer, machine, callee) == GO_ON;
	if (callee_is(code, callee, inquiry->lock.rule->releases) ||
	    (!is_followed && callee_is(code, callee, RELEASES))) {
		if (first.known == 8 || machine->phase != HOLDING_ANOTHER)
			return is_ours(inquiry, first) ? on_release(inquiry) : SKIP_CALL;
		machine->phase = HOLDING;
		return SKIP_CALL;
	}
	if (is_followed)
		return GO_ON;
	if ((callee.address || callee.name) && !is_given_lock(&inquiry->lock, machine, 0))
		return SKIP_CALL;
	machine->phase = MAY_HAVE_RELEASED;
	return machine->in_tail_call && !explorer->depth ? STOP_LOST : SKIP_CALL;
}

static const struct question question = {
	.on_insn = on_insn, .on_effect = on_effect, .on_call = on_call, .distrusts_shared = true};

static bool is_released_by_its_taker(const struct lock_kind *kind)
{
	static const struct lock_kind *const kinds[] = {
		&kind_mutex,	     &kind_rwlock,	   &kind_spinlock,	 &kind_futex_lock,
		&kind_queuing_mutex, &kind_queuing_rwlock, &kind_semaphore_lock, &kind_omp_lock,
		&kind_omp_nest_lock, &kind_condvar};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (kind == kinds[i])
			return true;
	return false;
}

// The frame, above the address; or 0.
static uint64_t search(const struct task *task, const struct lock_rule *rule, unsigned first)
{
	struct code *code = &task->process->code;
	const struct trace_frame *frame = &task->trace.frames.at[first];
	struct insn call;
	struct callee callee = {0};
	if (!frame->exact && code_call_before(code, frame->pc, &call))
		callee = resolve_callee(code, &call, 0);
	if (callee.name && !is_program_call(code, callee) && !callee_is_lock_like(code, callee) &&
	    !callee_is(code, callee, RETURNS_HOLDING))
		return 0;
	struct inquiry inquiry = {
		.climb = {.first = first, .last = first + MAX_WRAPPERS, .done = &inquiry.done},
		.lock = {rule, task->wait.address, task->wait.size},
		.is_condvar = task->wait.kind == &kind_condvar,
		.call_succeeds = takes_lock(code, callee),
	};
	explorer_init(&inquiry.explorer, &question, task, STEPS);
	inquiry.explorer.ends_when_refuted = true;
	explore_outwards(&inquiry.explorer, &question, &inquiry.climb, STEPS);
	size_t at = inquiry.explorer.world.frame;
	uint64_t address = frame_address(&task->trace.frames.at[at]);
	if (is_system_code(code, address) || (at == inquiry.climb.last && !inquiry.release_at))
		return 0; // nobody releases it
	struct extent body = function_around(code, address);
	bool has_stepped = inquiry.last_step >= body.start && inquiry.last_step < body.end;
	address = inquiry.release_at ?: has_stepped ? inquiry.last_step : address;
	return (uint64_t)at << FRAME_SHIFT | address;
}

struct hold infer_taker(const struct task *task, const struct lock_rule *rule)
{
	struct code *code = &task->process->code;
	const struct trace *trace = &task->trace;
	unsigned first = task->wait.inner_frames;
	while (first < trace->frames.count &&
	       is_system_code(code, frame_address(&trace->frames.at[first])))
		first++;
	if (!is_released_by_its_taker(task->wait.kind) || task->guest.frames.count ||
	    first >= trace->frames.count || first > 255 - MAX_WRAPPERS)
		return (struct hold){0};
	uint64_t place = hash_mix(place_in_code(task, first, MAX_WRAPPERS + 1), first), answer;
	if (!code_recall(code, &question, place, &answer))
		answer = code_remember(code, &question, place, search(task, rule, first));
	return (struct hold){.holds = answer,
			     .frame = answer >> FRAME_SHIFT,
			     .release_at = answer & ((UINT64_C(1) << FRAME_SHIFT) - 1)};
}
