#include "infer/dry_run.h"

#include "infer/frames.h"

enum { MAX_STEPS = 64 };

void dry_run_begin(struct dry_run *run, struct process_state *process, uint64_t in_module,
		   const char *name)
{
	const struct module *module = target_module(process->target, in_module);
	const struct task *stage = NULL; // any thread's stack will do
	struct elf_symbol symbol;
	run->steps_left = 0;
	for (size_t i = 0; i < process->tasks.count && !stage; i++)
		stage = process->tasks.at[i]->trace.frames.count ? process->tasks.at[i] : NULL;
	if (!stage || !module || !symbols_find(process->symbols, module, name, &symbol))
		return;
	struct world *world = &run->world;
	world_init(world, stage);
	machine_start(&run->machine, world, 0);
	world->thread_pointer = PRETEND_THREAD_POINTER;
	world->has_thread_pointer = true;
	for (int i = 0; i < world->arch->register_count; i++)
		if (i != world->arch->stack_pointer)
			run->machine.registers[i] = value_unknown(0);
	run->machine.pc = symbol.address;
	run->end = symbol.address + symbol.size;
	run->steps_left = MAX_STEPS;
}

bool dry_run_step(struct dry_run *run)
{
	struct machine *machine = &run->machine;
	const struct insn *insn = &run->insn;
	if (run->steps_left-- <= 0 || machine->pc >= run->end)
		return false;
	run->insn = code_decode(run->world.code, machine->pc);
	run->effect = (struct effect){0};
	if (insn->op == INSN_UNKNOWN)
		return false;
	if (insn->op == INSN_CALL || insn->op == INSN_SYSCALL)
		machine_skip_call(machine);
	else if (insn->op < INSN_CALL && insn->op != INSN_TRAP)
		run->effect = machine_execute(machine, insn);
	machine->pc = insn_next(insn);
	return true;
}

uint64_t dry_run_loaded_from(const struct dry_run *run)
{
	const struct effect *effect = &run->effect;
	bool loads = run->insn.op == INSN_MOVE && run->insn.dst.kind == OPERAND_REGISTER;
	return loads && effect->reads && effect->read_address.known == 8 ? effect->read_address.bits
									 : 0;
}

void dry_run_pretend(struct dry_run *run)
{
	run->machine.registers[run->insn.dst.reg] = value_of(PRETEND_OBJECT);
}

uint64_t first_lock_taken(struct process_state *process, uint64_t in_module, const char *name)
{
	struct dry_run run;
	const struct write *write = &run.effect.write;
	dry_run_begin(&run, process, in_module, name);
	while (dry_run_step(&run))
		if (run.insn.op == INSN_COMPARE_EXCHANGE && run.effect.writes &&
		    write->address.known == 8 &&
		    target_module(process->target, write->address.bits))
			return write->address.bits;
	return 0;
}
