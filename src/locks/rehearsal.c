#include "locks/rehearsal.h"

#include "infer/frames.h"

enum { MAX_STEPS = 64 };

void rehearsal_begin(struct rehearsal *rehearsal, struct subject *subject, uint64_t in_module,
		     const char *name)
{
	const struct module *module = target_module(subject->target, in_module);
	const struct task *stage = NULL; // any thread's stack will do
	struct elf_symbol symbol;
	rehearsal->steps_left = 0;
	for (size_t i = 0; i < subject->tasks.count && !stage; i++)
		stage = subject->tasks.at[i]->trace.frames.count ? subject->tasks.at[i] : NULL;
	if (!stage || !module || !symbols_find(subject->symbols, module, name, &symbol))
		return;
	struct world *world = &rehearsal->world;
	world_init(world, stage);
	machine_start(&rehearsal->machine, world, 0);
	world->thread_pointer = PRETEND_THREAD_POINTER;
	world->sought_thread_pointer = true;
	for (int i = 0; i < world->arch->register_count; i++)
		if (i != world->arch->stack_pointer)
			rehearsal->machine.registers[i] = value_unknown(0);
	rehearsal->machine.pc = symbol.address;
	rehearsal->end = symbol.address + symbol.size;
	rehearsal->steps_left = MAX_STEPS;
}

bool rehearsal_step(struct rehearsal *rehearsal)
{
	struct machine *machine = &rehearsal->machine;
	const struct insn *insn = &rehearsal->insn;
	if (rehearsal->steps_left-- <= 0 || machine->pc >= rehearsal->end)
		return false;
	rehearsal->insn = code_decode(rehearsal->world.code, machine->pc);
	rehearsal->effect = (struct effect){0};
	if (insn->op == INSN_UNKNOWN)
		return false;
	if (insn->op == INSN_CALL || insn->op == INSN_SYSCALL)
		machine_skip_call(machine, &rehearsal->world);
	else if (insn->op < INSN_CALL && insn->op != INSN_TRAP)
		rehearsal->effect = machine_execute(machine, &rehearsal->world, insn);
	machine->pc = insn_next(insn);
	return true;
}

uint64_t rehearsal_loaded_from(const struct rehearsal *rehearsal)
{
	const struct effect *effect = &rehearsal->effect;
	bool loads =
		rehearsal->insn.op == INSN_MOVE && rehearsal->insn.dst.kind == OPERAND_REGISTER;
	return loads && effect->reads && effect->read_address.known == 8 ? effect->read_address.bits
									 : 0;
}

void rehearsal_pretend(struct rehearsal *rehearsal)
{
	rehearsal->machine.registers[rehearsal->insn.dst.reg] = value_of(PRETEND_OBJECT);
}

uint64_t first_lock_taken(struct subject *subject, uint64_t in_module, const char *name)
{
	struct rehearsal run;
	const struct write *write = &run.effect.write;
	rehearsal_begin(&run, subject, in_module, name);
	while (rehearsal_step(&run))
		if (run.insn.op == INSN_COMPARE_EXCHANGE && run.effect.writes &&
		    write->address.known == 8 &&
		    target_module(subject->target, write->address.bits))
			return write->address.bits;
	return 0;
}
