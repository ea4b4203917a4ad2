// The values of a machine's operands, and of the arguments of its calls.
#include "infer/machine.h"

// A callee that is handed a pointer to the stack may write about this much there.
enum { ESCAPED_BYTES = 16, ESCAPING_ARGUMENTS = 4, LOCAL_REGISTER_ARGUMENTS = 3 };

struct value value_narrow(struct value value, unsigned size)
{
	if (value.known >= size)
		return (struct value){low_bytes(value.bits, size), 8, value.origin};
	return value;
}

static struct value extract(struct value whole, const struct operand *field)
{
	unsigned above = 64U - field->low - field->width;
	if (8U * whole.known < field->low + field->width)
		return value_unknown(whole.origin);
	uint64_t top = whole.bits << above;
	unsigned down = 64U - field->width;
	return (struct value){field->is_signed ? (uint64_t)((int64_t)top >> down) : top >> down, 8,
			      whole.origin};
}

struct value machine_register(const struct machine *machine, const struct operand *operand)
{
	if (operand->kind == OPERAND_CONSTANT)
		return value_of((uint64_t)operand->value);
	struct value value = machine->registers[operand->reg];
	if (operand->kind == OPERAND_FIELD) {
		value = extract(value, operand);
		uint64_t shifted = value.bits << operand->shift;
		if (value.known)
			value.bits =
				(operand->inverted ? ~shifted : shifted) + (uint64_t)operand->value;
	}
	return value_narrow(value, operand->size);
}

static void add_term(struct value *sum, struct value term, uint64_t scale)
{
	sum->bits += term.bits * scale;
	sum->known = term.known < 8 ? 0 : sum->known;
	sum->origin |= term.origin;
}

struct value machine_address(const struct machine *machine, const struct operand *operand)
{
	struct world *world = machine->world;
	struct value sum = value_of((uint64_t)operand->value);
	if (operand->kind != OPERAND_MEMORY)
		return value_unknown(FROM_DOUBT);
	if (operand->reg != NO_REGISTER)
		add_term(&sum, machine->registers[operand->reg], 1);
	if (operand->index != NO_REGISTER)
		add_term(&sum,
			 operand->width ? extract(machine->registers[operand->index], operand)
					: machine->registers[operand->index],
			 operand->scale);
	if (operand->per_thread) {
		if (!world->has_thread_pointer)
			world->thread_pointer = task_thread_pointer(world->task);
		world->has_thread_pointer = true;
		add_term(&sum,
			 world->thread_pointer ? value_of(world->thread_pointer)
					       : value_unknown(FROM_DOUBT | FROM_MISSING),
			 1);
	}
	return sum.known ? value_narrow(sum, world->arch->pointer_size) : value_unknown(sum.origin);
}

struct value machine_operand(const struct machine *machine, const struct operand *operand)
{
	if (operand->kind == OPERAND_CONSTANT || operand->kind == OPERAND_REGISTER ||
	    operand->kind == OPERAND_FIELD)
		return machine_register(machine, operand);
	struct value address = machine_address(machine, operand);
	return address.known == 8 ? machine_load(machine, address.bits, operand->size) : address;
}

static struct operand argument_operand(const struct arch *arch, int index, bool was_called)
{
	unsigned size = arch->pointer_size;
	return arch->arguments_on_stack ? operand_memory(arch->stack_pointer,
							 (int64_t)size * (index + was_called), size)
					: operand_register(arch->arguments[index], size);
}

struct value machine_argument(const struct machine *machine, int index)
{
	struct operand operand =
		argument_operand(machine->world->arch, index, machine->in_tail_call);
	return machine_operand(machine, &operand);
}

void machine_enter(struct machine *machine, uint64_t function, bool is_tail)
{
	const struct arch *arch = machine->world->arch;
	machine->pc = function;
	// Nothing reads the return address, so it needs only its room.
	if (!is_tail && arch->link_register == NO_REGISTER)
		machine->registers[arch->stack_pointer].bits -= arch->pointer_size;
}

void machine_set_argument(struct machine *machine, int index, struct value value)
{
	struct operand operand = argument_operand(machine->world->arch, index, true);
	struct value address = machine_address(machine, &operand);
	if (operand.kind == OPERAND_REGISTER)
		machine->registers[operand.reg] = value;
	else if (address.known == 8)
		machine_store(machine, address.bits, operand.size, value);
}

// What a callee may have changed keeps its value, as a hint that a loop need not obey.
static void let_escape(struct machine *machine, struct value pointer)
{
	struct world *world = machine->world;
	unsigned size = world->arch->pointer_size;
	struct value sp = machine->registers[world->arch->stack_pointer];
	bool is_local = pointer.known == 8 && sp.known == 8 && pointer.bits >= sp.bits &&
			(pointer.bits < world->stack_start || world_is_stack(world, pointer.bits));
	for (uint64_t at = 0; is_local && at < ESCAPED_BYTES; at += size) {
		struct value old = machine_load(machine, pointer.bits + at, size);
		bool whole = old.known == 8;
		old.origin |= FROM_SHARED;
		if (whole)
			machine_store(machine, pointer.bits + at, size, old);
		for (struct cell *cell = machine->cells;
		     !whole && cell < machine->cells + machine->cell_count; cell++)
			if (cell->address - (pointer.bits + at) < size)
				cell->value.origin |= FROM_SHARED;
	}
}

void machine_skip_call(struct machine *machine)
{
	const struct arch *arch = machine->world->arch;
	for (int i = 0; i < ESCAPING_ARGUMENTS; i++)
		let_escape(machine, machine_argument(machine, i));
	for (int i = 0; arch->arguments_on_stack && i < LOCAL_REGISTER_ARGUMENTS; i++)
		let_escape(machine, machine->registers[arch->arguments[i]]);
	uint32_t preserved = 1U << arch->stack_pointer;
	for (int i = 0; i < arch->saved_count; i++)
		preserved |= 1U << arch->saved[i];
	for (int i = 0; i < arch->register_count; i++)
		if (!(preserved >> i & 1))
			machine->registers[i] = value_unknown(0);
	machine->flags_known = false;
	machine->flags_origin = 0;
}
