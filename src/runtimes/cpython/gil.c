// A thread that wants the GIL naps on a condvar inside it, 5 ms at a time, until `locked` is 0.
// It then sets that, and if it was not the last holder, stores its state and counts a switch.
#include "runtimes/cpython/gil.h"

#include <string.h>

#include "infer/explore.h"
#include "locks/glibc/mutex.h"
#include "runtimes/cpython/gil_holder.h"

// The same from 3.7 to 3.15. A condvar, its mutex, and a second such pair follow.
struct gil_image {
	uint64_t interval_us;
	uint64_t last_holder; // a PyThreadState
	uint32_t locked;
	uint64_t switches;
};

enum { CONDVAR_SIZE = 48 };
enum { STATE_INTERPRETER = 16, LARGEST_INTERPRETER = 1 << 20 };

static bool is_gil(struct target *target, const struct python *python, uint64_t address)
{
	struct gil_image gil;
	uint64_t interpreter;
	if (!target_read(target, address, &gil, sizeof(gil)) || gil.locked > 1 || !gil.last_holder)
		return false;
	// From 3.12, a subinterpreter may have a GIL of its own, inside its own state.
	return address - python->runtime < python->runtime_size ||
	       (target_read_pointer(target, gil.last_holder + STATE_INTERPRETER, &interpreter) &&
		address - interpreter < LARGEST_INTERPRETER);
}

bool gil_explain_wait(const struct python *python, const struct site *site, unsigned frame,
		      struct wait *wait)
{
	uint64_t address = wait->address - sizeof(struct gil_image);
	if (wait->kind != &kind_condvar || !wait->timed ||
	    wait->partner != wait->address + CONDVAR_SIZE ||
	    !is_gil(site->process->target, python, address))
		return false;
	*wait = (struct wait){.kind = &kind_gil,
			      .name = "GIL",
			      .address = address,
			      .size = sizeof(struct gil_image),
			      .polling = true,
			      .counts_handovers = true,
			      .inner_frames = frame + 1};
	return true;
}

void gil_list_holders(const struct python *python, const struct wait *wait, const uint8_t *image,
		      struct reading *ret)
{
	struct gil_image gil;
	uint32_t switching;
	if (!image)
		return;
	memcpy(&gil, image, sizeof(gil));
	ret->progress = gil.switches;
	// Never "free": its waiters wake by themselves, so they cannot lose a wake-up.
	ret->state = gil.locked == 1 ? LOCK_HELD : LOCK_UNKNOWN;
	// A new holder sets `locked` before it stores its state, both under this mutex.
	uint64_t switch_mutex = wait->address + sizeof(gil) + CONDVAR_SIZE +
				mutex_size(ret->process) + CONDVAR_SIZE;
	if (gil.locked != 1 || !target_read_u32(ret->process->target, switch_mutex, &switching) ||
	    switching)
		ret->changing_hands = true;
	else
		gil_claim_thread(python, wait, gil.last_holder, ret);
}

static const char NAP[] = "pthread_cond_timedwait*";
enum { LARGEST_FUNCTION = 4096, STEPS = 2000 };

// What a function is about to nap on. Zeros if that is not known.
struct nap {
	struct explorer explorer; // first, for the cast below
	uint64_t condvar, mutex;
};

static uint64_t naps(struct code *code, uint64_t start)
{
	struct extent body = function_around(code, start);
	each_insn (insn, code, body, LARGEST_FUNCTION)
		if (insn.op == INSN_CALL && callee_is(code, resolve_callee(code, &insn, 0), NAP))
			return true;
	return false;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct nap *nap = (struct nap *)explorer;
	if (!callee_is(explorer->world.code, callee, NAP))
		return SKIP_CALL;
	struct value condvar = machine_argument(machine, 0);
	struct value mutex = machine_argument(machine, 1);
	// Paths that run on past a fatal error arrive too, with their registers spoilt.
	if (!nap->condvar && condvar.known == 8 && mutex.known == 8) {
		nap->condvar = condvar.bits;
		nap->mutex = mutex.bits;
	}
	return STOP_FOUND;
}

// Between two naps, it asks for the GIL and is on its way back to sleep.
bool gil_recognise_awake(const struct python *python, const struct site *site, unsigned frame,
			 struct wait *ret)
{
	static const struct question question = {.on_call = on_call};
	struct code *code = &site->process->code;
	if (!code_answer(code, naps, function_around(code, task_address(site->task, frame)).start))
		return false;
	struct nap nap = {0};
	explorer_init(&nap.explorer, &question, site->task, STEPS);
	explore_frame(&nap.explorer, frame, 0);
	struct wait wait = {
		.kind = &kind_condvar, .timed = true, .address = nap.condvar, .partner = nap.mutex};
	struct gil_image gil;
	if (!nap.condvar || !gil_explain_wait(python, site, frame, &wait) ||
	    !target_read(site->process->target, wait.address, &gil, sizeof(gil)))
		return false;
	// It may have found the GIL free, and have taken it since its stack was copied.
	struct reading reading = {.process = site->process};
	gil_claim_thread(python, &wait, gil.last_holder, &reading);
	bool has_it = reading.claims.count &&
		      reading.claims.at[0].inner_tid == site->task->sample.inner_tid;
	vec_free(&reading.claims);
	if (!has_it)
		*ret = wait;
	return !has_it;
}
