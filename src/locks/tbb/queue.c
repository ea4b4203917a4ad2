// tbb::queuing_mutex: a pointer to the last of a queue of nodes, whose first is the holder's. It is
// all inlined, so a waiter is known by a loop that polls a node and does nothing else.
//
// A node names a thread by lying on its stack. But compilers drop the store that would clear a node
// on release, so one that points to the first waiter may be left over: its frame's code decides.
#include "base/hash.h"
#include "infer/frames.h"
#include "infer/holds.h"
#include "locks/tbb/tbb.h"

enum { STEPS_TO_RELEASE = 8000, STEPS_FOR_RIVALS = 200000 };
enum { LONGEST_QUEUE = 4096, MAX_CANDIDATES = 64 };

struct node {
	uint64_t mutex, next;
	uint64_t going; // set by the one before it; stays 0 for a holder that never waited
};

struct probe {
	struct explorer explorer; // first, for the casts below
	uint64_t node, mutex;
	uint64_t first_going;
	bool yields;
};

// The lock leads to a node that leads back to the lock.
static bool is_queue(const struct process_state *process, uint64_t mutex)
{
	uint64_t tail = mutex % sizeof(mutex) == 0 && target_mapping(process->target, mutex)
				? pointer_at(process, mutex)
				: 0;
	return tail && tail != mutex && pointer_at(process, tail) == mutex;
}

static enum action poll_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct probe *probe = (struct probe *)explorer;
	struct world *world = &explorer->world;
	if (tbb_is_more_than_polling(machine, effect))
		return STOP_AGAINST;
	if (probe->node || !effect->reads || effect->read_size != sizeof(uint64_t) ||
	    effect->read_address.known < 8)
		return GO_ON;
	struct node node;
	uint64_t at = effect->read_address.bits - offsetof(struct node, going);
	struct value going = machine_load(machine, effect->read_address.bits, 8);
	if (value_is(going, 0) && task_read(world->task, at, &node, sizeof(node)) && !node.going &&
	    node.next % sizeof(node.next) == 0 && is_queue(world->task->process, node.mutex)) {
		probe->node = at;
		probe->mutex = node.mutex;
	}
	return GO_ON;
}

static enum action poll_call(struct explorer *explorer, struct machine *machine,
			     struct callee callee)
{
	(void)machine;
	if (callee_is(explorer->world.code, callee, "sched_yield")) {
		((struct probe *)explorer)->yields = true;
		return SKIP_CALL;
	}
	return is_program_call(explorer->world.code, callee) ? GO_ON : STOP_AGAINST;
}

static const struct question poll_question = {.on_effect = poll_effect, .on_call = poll_call};

static bool recognise(const struct site *site, struct wait *ret)
{
	struct code *code = &site->process->code;
	const struct trace *trace = &site->task->trace;
	if (!site_is_on_cpu(site))
		return false;
	bool in_yield = tbb_is_yielding(site);
	if (trace->frames.count <= in_yield ||
	    is_system_code(code, frame_address(&trace->frames.at[in_yield])))
		return false;
	uint64_t place = place_in_code(site->task, 0, PLACE_FRAMES), hopeless;
	if (code_recall(code, &poll_question, place, &hopeless))
		return false;

	struct probe probe = {0};
	explorer_init(&probe.explorer, &poll_question, site->task, STEPS_TO_POLL);
	struct outcome outcome = tbb_run_ahead(&probe.explorer, in_yield);
	if (!in_yield && !probe.yields && !probe.node)
		code_remember(code, &poll_question, place, true);
	if (!probe.node || !probe.yields || outcome.against || outcome.lost || outcome.exits)
		return false;
	wait_on(ret, &kind_queuing_mutex, probe.mutex, sizeof(uint64_t));
	ret->partner = probe.node;
	ret->detail = "tbb::queuing_mutex";
	ret->inner_frames = (unsigned)probe.explorer.world.frame;
	ret->spinning = ret->polling = ret->resumes_in_place = true;
	return true;
}

// Whether waiting nodes lead from first to tail, and no further.
static bool is_whole(struct target *target, uint64_t mutex, uint64_t first, uint64_t tail)
{
	struct node node;
	for (size_t length = 1; length <= LONGEST_QUEUE; length++, first = node.next) {
		if (!target_read(target, first, &node, sizeof(node)) || node.mutex != mutex ||
		    node.going)
			break;
		if (first == tail)
			return !node.next;
	}
	return false;
}

// Of the threads that we saw waiting, the node of the foremost; 0 if the queue is torn.
static uint64_t first_waiter(const struct process_state *process, const struct wait *lock,
			     uint64_t tail)
{
	uint64_t sum = 0, followers = 0;
	vec_each (task, &process->tasks) {
		struct node node;
		uint64_t at = (*task)->wait.partner;
		if (!tbb_waits_with(*task, lock, at) ||
		    !target_read(process->target, at, &node, sizeof(node)) || node.going ||
		    node.mutex != lock->address)
			continue;
		sum += at;
		followers += node.next;
	}
	// In a whole queue every waiter but the first follows another.
	uint64_t first = sum - followers;
	vec_each (task, &process->tasks)
		if (tbb_waits_with(*task, lock, first))
			return is_whole(process->target, lock->address, first, tail) ? first : 0;
	return 0;
}

static enum action release_effect(struct explorer *explorer, struct machine *machine,
				  const struct effect *effect)
{
	(void)machine;
	const struct probe *probe = (struct probe *)explorer;
	uint64_t address = effect->write.address.bits;
	if (!effect->writes || effect->write.address.known < 8)
		return GO_ON;
	if (address == probe->first_going)
		return STOP_FOUND;
	return address == probe->mutex || address - probe->node < sizeof(struct node) ? STOP_AGAINST
										      : GO_ON;
}

static const struct question release_question = {
	.on_effect = release_effect, .other_calls = SKIP_CALL, .distrusts_shared = true};

enum standing { LEFT_OVER, KEPT, RELEASED_LATER };

static enum standing standing_of(const struct sighting *node, uint64_t mutex, uint64_t first)
{
	int frame = tbb_frame_of(node->task, node->address);
	if (frame < 0)
		return LEFT_OVER;
	struct probe probe = {.node = node->address,
			      .mutex = mutex,
			      .first_going = first + offsetof(struct node, going)};
	explorer_init(&probe.explorer, &release_question, node->task, STEPS_TO_RELEASE);
	struct outcome outcome = explore_frame(&probe.explorer, (size_t)frame, 0);
	bool abandoned = outcome.against || outcome.returned;
	return outcome.found ? RELEASED_LATER : abandoned ? LEFT_OVER : KEPT;
}

// A running thread whose node follows another may be a waiter that we did not see waiting.
static bool may_be_waiting(const struct sightings *nodes, const struct sighting *suspect)
{
	struct target *target = suspect->task->process->target;
	struct node node;
	if (suspect->task->sample.blocked || suspect->task->wait.family ||
	    (target_read(target, suspect->address, &node, sizeof(node)) && node.going))
		return false;
	vec_each (other, &nodes->all)
		if (target_read(target, other->address, &node, sizeof(node)) &&
		    node.next == suspect->address)
			return true;
	return false;
}

// Whether another thread's code releases it, through a node that is on no stack.
static bool has_rival(const struct task *suspect, const struct wait *lock,
		      const struct lock_rule *rule)
{
	long steps = STEPS_FOR_RIVALS;
	vec_each (task, &suspect->process->tasks)
		if (*task != suspect && (*task)->wait.address != lock->address &&
		    (steps <= 0 ||
		     infer_hold(*task, &(struct sought_lock){rule, lock->address, lock->size},
				false, &steps)
			     .holds))
			return true;
	return false;
}

// False if the nodes leave it open, and inference should try.
static bool name_holder(struct process_state *process, const struct wait *lock, uint64_t first,
			const struct lock_rule *rule, struct reading *ret)
{
	struct sightings nodes = tbb_find_on_stacks(process, lock->address);
	const struct sighting *best = NULL;
	enum standing best_standing = LEFT_OVER;
	size_t ties = 0, tried = 0;
	vec_each (each, &nodes.all) {
		struct node node;
		if (!target_read(process->target, each->address, &node, sizeof(node)) ||
		    node.next != first || node.going > 1 ||
		    tbb_waits_with(each->task, lock, each->address))
			continue;
		enum standing standing =
			tried++ < MAX_CANDIDATES ? standing_of(each, lock->address, first) : KEPT;
		ties += standing == best_standing;
		if (standing > best_standing) {
			best = each;
			best_standing = standing;
			ties = 0;
		}
	}
	bool unsure = best && may_be_waiting(&nodes, best);
	bool named = best && !ties && !unsure &&
		     (best_standing == RELEASED_LATER ||
		      (!nodes.partial && !has_rival(best->task, lock, rule)));
	if (named)
		reading_owner(ret, (uint32_t)best->task->sample.inner_tid);
	vec_free(&nodes.all);
	return named || unsure;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct process_state *process = ret->process;
	if (!image)
		return;
	uint64_t tail = image_u64(image, 0);
	ret->state = tail ? LOCK_HELD : LOCK_FREE;
	if (!tail)
		return;
	uint64_t first = first_waiter(process, wait, tail);
	ret->progress = hash_mix(tail, first);
	// Whoever holds it goes on to set the first waiter's flag.
	struct lock_rule rule = {.word = first + offsetof(struct node, going),
				 .word_size = sizeof(uint64_t),
				 .style = WORD_RISES_TO_ONE};
	bool settled = first && name_holder(process, wait, first, &rule, ret);
	if (!first || first_waiter(process, wait, tail) != first) {
		ret->claims.count = 0;
		reading_note(ret, "its queue is changing, or is damaged");
	} else {
		reading_seek(ret, rule.word, rule.word_size, 0, !settled, MODE_EXCLUSIVE)->style =
			rule.style;
	}
	ret->more_holders = !ret->claims.count;
}

const struct lock_family tbb_queue = {
	.needs_64_bits = true, .recognise_nameless = recognise, .read = inspect};
