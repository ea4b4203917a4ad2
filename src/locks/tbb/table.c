// A thread that waits for an entry of a concurrent_hash_map is no plain spinner. It tries the
// entry's spin_rw_mutex a few times, lets go of the bucket, yields, and looks the entry up again.
//
// For most of a round nothing points to the entry. So we run on to the yield, and through the next
// round: the lock is the last word that it reads, with the bucket taken, before it pauses.
#include "locks/tbb/tbb.h"

enum { SEARCHED_FRAMES = 8, STEPS = 16000 };
enum phase { BEFORE_YIELD, STARTING, IN_BUCKET, LEFT_BUCKET };

struct probe {
	struct explorer explorer; // first, for the casts below
	const struct trace_frame *start;
	uint64_t bucket, word;
	bool paused, adds, came_round;
	struct insn scan; // a bit scan that is being run, and its operand
	struct value scanned;
};

static enum action on_insn(struct explorer *explorer, struct machine *machine,
			   const struct insn *insn)
{
	struct probe *probe = (struct probe *)explorer;
	probe->scan = *insn;
	if (insn->bit_scan)
		probe->scanned = machine_operand(machine, &insn->src);
	if (machine->phase == BEFORE_YIELD)
		return GO_ON;
	// A thread in the PLT is at no instruction that we run, but its caller is.
	probe->came_round |=
		insn->address == probe->start[0].pc || insn->address == probe->start[1].pc;
	if (insn->op != INSN_PAUSE)
		return GO_ON;
	probe->paused = true;
	return machine->phase == IN_BUCKET ? GO_ON : STOP_AGAINST;
}

// The bucket's segment is the logarithm of its index, which the machine leaves unknown.
static void finish_bit_scan(const struct probe *probe, struct machine *machine)
{
	const struct insn *insn = &probe->scan;
	if (!insn->bit_scan || insn->dst.kind != OPERAND_REGISTER || insn->src.size != 8 ||
	    probe->scanned.known < 8 || !probe->scanned.bits)
		return;
	unsigned zeros = (unsigned)__builtin_clzll(probe->scanned.bits);
	machine->registers[insn->dst.reg] =
		value_of(insn->bit_scan == SCAN_LEADING_ZEROS ? zeros : 63 - zeros);
}

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	struct probe *probe = (struct probe *)explorer;
	const struct world *world = &explorer->world;
	const struct write *write = &effect->write;
	finish_bit_scan(probe, machine);
	if (machine->phase == BEFORE_YIELD)
		return GO_ON;
	if (effect->writes && write->insn->atomic) {
		if (write->address.known < 8 || write->size != sizeof(uint64_t))
			return STOP_AGAINST;
		if (write->address.bits == world->word) {
			probe->adds = write->insn->op != INSN_COMPARE_EXCHANGE;
			return STOP_FOUND;
		}
		if (machine->phase == STARTING)
			probe->bucket = write->address.bits;
		if (write->address.bits != probe->bucket)
			return STOP_AGAINST;
		machine->phase = probe->paused ? LEFT_BUCKET : IN_BUCKET;
	} else if (effect->reads && !probe->paused && effect->read_size == sizeof(uint64_t) &&
		   target_mapping(world->code->target, effect->read_address.bits) !=
			   target_mapping(world->code->target, world->stack_start)) {
		probe->word = effect->read_address.known == 8 ? effect->read_address.bits : 0;
	}
	return GO_ON;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	struct code *code = explorer->world.code;
	if (callee_is(code, callee, "sched_yield")) {
		if (machine->phase == LEFT_BUCKET && !explorer->world.word)
			return STOP_FOUND;
		return machine->phase++ == BEFORE_YIELD ? SKIP_CALL : STOP_AGAINST;
	}
	if (is_program_call(code, callee))
		return GO_ON;
	return callee_is(code, callee, "memcmp bcmp strcmp strlen") ? SKIP_CALL : STOP_AGAINST;
}

static const struct question question = {
	.on_insn = on_insn, .on_effect = on_effect, .on_call = on_call};

// With a free_word, that word reads as 0, and the round must take it. Without, it must yield again.
static bool run_round(const struct task *task, size_t first, uint64_t free_word,
		      struct probe *probe)
{
	struct world *world = &probe->explorer.world;
	*probe = (struct probe){.start = &task->trace.frames.at[first]};
	explorer_init(&probe->explorer, &question, task, STEPS);
	world->word = free_word;
	world->word_size = free_word ? sizeof(uint64_t) : 0;
	world->word_value[BEFORE_YIELD] = WRITER;
	return tbb_run_ahead(&probe->explorer, first).found;
}

bool tbb_waits_for_entry(const struct site *site, size_t first, struct spin *ret)
{
	const struct task *task = site->task;
	bool backs_off = false;
	for (size_t i = first; i < first + SEARCHED_FRAMES && i < task->trace.frames.count; i++)
		backs_off = backs_off || tbb_backs_off(task, i);
	struct probe probe;
	if (!backs_off || first + 1 == task->trace.frames.count ||
	    !run_round(task, first, 0, &probe) || !probe.came_round)
		return false;
	uint64_t word = probe.word, value;
	if (word == probe.bucket || !target_read_pointer(site->process->target, word, &value) ||
	    value / ONE_READER > LARGEST_TID || !run_round(task, first, word, &probe))
		return false;
	*ret = (struct spin){.word = word,
			     .size = sizeof(value),
			     .mode = probe.adds ? MODE_SHARED : MODE_EXCLUSIVE,
			     .frame = (unsigned)probe.explorer.world.frame};
	return true;
}
