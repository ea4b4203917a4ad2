#include "infer/guarded.h"

#include "infer/calls.h"
#include "infer/climb.h"
#include "infer/frames.h"

enum { MAX_FRAMES = 6, STEPS = 6000 };
enum phase { FREE, TAKEN };

struct inquiry {
	struct explorer explorer; // first, for the casts below
	size_t size;
	uint64_t raised; // the count or flag by which it takes the lock, or 0
	bool releases, signals, is_obscure;
};

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	struct world *world = &explorer->world;
	const struct write *write = &effect->write;
	inquiry->is_obscure |= effect->writes && write->address.origin & FROM_MISSING;
	if (!effect->writes || !world_hits_word(world, write->address, write->size))
		return GO_ON;
	if (value_is(write->after, 0)) {
		bool undoes = machine->phase == TAKEN &&
			      inquiry->raised - write->address.bits < write->size;
		inquiry->releases |= undoes;
		return undoes ? STOP_FOUND : GO_ON;
	}
	if (machine->phase == FREE && write->address.bits >= world->word) {
		inquiry->raised = write->address.bits;
		world->word_value[TAKEN] = write->after.bits << 8 * (inquiry->raised - world->word);
		machine->phase = TAKEN;
	}
	return GO_ON;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	struct value condvar = machine_argument(machine, 0);
	if (!callee_is(explorer->world.code, callee, "pthread_cond_signal pthread_cond_broadcast"))
		return follow_helpers(explorer, machine, callee);
	inquiry->signals |= machine->phase == TAKEN && condvar.known == 8 &&
			    condvar.bits - explorer->world.word < inquiry->size;
	return SKIP_CALL;
}

static const struct question question = {
	.on_effect = on_effect, .on_call = on_call, .distrusts_shared = true};

bool may_take_guarded_lock(const struct task *task, unsigned first_frame, uint64_t object,
			   size_t size)
{
	struct code *code = &task->process->code;
	uint64_t place = place_in_code(task, first_frame, MAX_FRAMES + 1), answer;
	if (first_frame >= task->trace.frames.count)
		return true;
	if (code_recall(code, &question, place, &answer))
		return answer;
	struct inquiry inquiry = {.size = size};
	explorer_init(&inquiry.explorer, &question, task, 0);
	world_pin_word(&inquiry.explorer.world, object, sizeof(uint64_t), 0);
	struct climb climb = {first_frame, first_frame + MAX_FRAMES, .done = &inquiry.releases};
	explore_outwards(&inquiry.explorer, &question, &climb, STEPS);
	inquiry.is_obscure |= inquiry.explorer.steps_left <= 0;
	return code_remember(code, &question, place,
			     !inquiry.signals && (inquiry.raised || inquiry.is_obscure));
}
