// What each kind of instruction does to a machine.
#include "infer/machine.h"

// A callee that is handed a pointer to the stack may write about this much there.
enum { ESCAPED_BYTES = 16, ESCAPING_ARGUMENTS = 4 };

struct step {
	struct machine *machine;
	struct world *world;
	const struct insn *insn;
	struct effect effect;
};

static int64_t sign_extend(uint64_t bits, unsigned size)
{
	unsigned shift = size && size < 8 ? 64 - 8 * size : 0;
	return (int64_t)(bits << shift) >> shift;
}

// Zero-extends the low bytes.
static struct value narrow(struct value value, unsigned size)
{
	if (value.known >= size)
		return (struct value){low_bytes(value.bits, size), 8, value.origin};
	return value;
}

static void add_term(struct value *sum, struct value term, uint64_t scale)
{
	sum->bits += term.bits * scale;
	sum->known = term.known < 8 ? 0 : sum->known;
	sum->origin |= term.origin;
}

static struct value address_of(const struct machine *machine, struct world *world,
			       const struct operand *operand)
{
	struct value sum = value_of((uint64_t)operand->value);
	if (operand->kind != OPERAND_MEMORY)
		return value_unknown(FROM_DOUBT);
	if (operand->reg != NO_REGISTER)
		add_term(&sum, machine->registers[operand->reg], 1);
	if (operand->index != NO_REGISTER)
		add_term(&sum, machine->registers[operand->index], operand->scale);
	if (operand->per_thread) {
		if (!world->sought_thread_pointer)
			world->thread_pointer = task_thread_pointer(world->task);
		world->sought_thread_pointer = true;
		add_term(&sum,
			 world->thread_pointer ? value_of(world->thread_pointer)
					       : value_unknown(FROM_DOUBT | FROM_MISSING),
			 1);
	}
	return sum.known ? sum : value_unknown(sum.origin);
}

struct value machine_operand(const struct machine *machine, struct world *world,
			     const struct operand *operand)
{
	if (operand->kind == OPERAND_CONSTANT)
		return value_of((uint64_t)operand->value);
	if (operand->kind == OPERAND_REGISTER)
		return narrow(machine->registers[operand->reg], operand->size);
	struct value address = address_of(machine, world, operand);
	return address.known == 8 ? machine_load(machine, world, address.bits, operand->size)
				  : address;
}

static struct value get(struct step *step, const struct operand *operand)
{
	if (operand->kind == OPERAND_MEMORY) {
		step->effect.reads = true;
		step->effect.read_address = address_of(step->machine, step->world, operand);
		step->effect.read_size = operand->size;
	}
	return machine_operand(step->machine, step->world, operand);
}

static void set_register(struct machine *machine, const struct operand *operand, struct value value)
{
	struct value *whole = &machine->registers[operand->reg];
	// A 32-bit result clears the upper half, and a narrower one leaves it.
	if (operand->size >= 4 || value.known < operand->size) {
		*whole = narrow(value, operand->size);
		return;
	}
	uint64_t upper = whole->bits - low_bytes(whole->bits, operand->size);
	whole->known = whole->known > operand->size ? whole->known : operand->size;
	whole->bits = upper | low_bytes(value.bits, operand->size);
	whole->origin = value.origin;
}

static void put(struct step *step, const struct operand *operand, struct value value)
{
	if (operand->kind == OPERAND_REGISTER)
		set_register(step->machine, operand, value);
	if (operand->kind != OPERAND_MEMORY)
		return;
	struct value address = address_of(step->machine, step->world, operand);
	struct write *write = &step->effect.write;
	*write = (struct write){step->insn, address, value_unknown(0), narrow(value, operand->size),
				operand->size};
	step->effect.writes = true;
	if (world_hits_word(step->world, address, operand->size))
		write->before =
			machine_load(step->machine, step->world, address.bits, operand->size);
	else if (address.known == 8)
		machine_store(step->machine, step->world, address.bits, operand->size, value);
}

static uint64_t calculate(enum insn_op op, uint64_t a, uint64_t b, unsigned size,
			  struct flags *flags)
{
	uint64_t result, count = b & (size == 8 ? 63 : 31), bit = 1ULL << (b & (8 * size - 1));
	*flags = (struct flags){0};
	switch (op) {
	case INSN_ADD:
	case INSN_EXCHANGE_ADD:
		result = low_bytes(a + b, size);
		flags->carry = result < a;
		flags->overflow = sign_extend((a ^ result) & (b ^ result), size) < 0;
		break;
	case INSN_SUBTRACT:
	case INSN_COMPARE:
		result = a - b;
		flags->carry = a < b;
		flags->overflow = sign_extend((a ^ b) & (a ^ result), size) < 0;
		break;
	case INSN_OR:
		result = a | b;
		break;
	case INSN_XOR:
		result = a ^ b;
		break;
	case INSN_MULTIPLY:
		result = a * b;
		break;
	case INSN_SHIFT_LEFT:
		result = a << count;
		break;
	case INSN_SHIFT_RIGHT:
		result = a >> count;
		break;
	case INSN_SHIFT_RIGHT_SIGNED:
		result = (uint64_t)(sign_extend(a, size) >> count);
		break;
	case INSN_BIT_SET:
	case INSN_BIT_CLEAR:
	case INSN_BIT_TEST:
		result = op == INSN_BIT_SET ? a | bit : a & ~bit;
		flags->carry = a & bit;
		break;
	default:
		result = a & b;
	}
	result = low_bytes(result, size);
	flags->zero = !result;
	flags->sign = sign_extend(result, size) < 0;
	return result;
}

// Whether the bytes of value that we know settle value & mask.
static bool settles_mask(struct value value, struct value mask, unsigned size)
{
	return mask.known >= size &&
	       low_bytes(mask.bits, size) == low_bytes(low_bytes(mask.bits, size), value.known);
}

static struct value combine(struct step *step, enum insn_op op, struct value a, struct value b)
{
	struct machine *machine = step->machine;
	unsigned size = step->insn->left.size;
	bool masks = op == INSN_AND || op == INSN_TEST;
	bool known = size && size <= 8 &&
		     ((a.known >= size && b.known >= size) || (masks && settles_mask(a, b, size)));
	struct value result = value_unknown(a.origin | b.origin);
	if (result.origin & FROM_LOCK &&
	    (op == INSN_ADD || op == INSN_SUBTRACT || op == INSN_EXCHANGE_ADD))
		result.origin |= FROM_COUNTING;
	struct flags flags = {0};
	if (known) {
		result.bits = calculate(op, low_bytes(a.bits, size), low_bytes(b.bits, size), size,
					&flags);
		result.known = 8;
	} else if ((masks || op == INSN_OR || op == INSN_XOR) && a.known && b.known && size <= 8) {
		// A bool is often negated or combined in a register whose upper bytes are junk.
		result.known = a.known < b.known ? a.known : b.known;
		result.bits = calculate(op, a.bits, b.bits, result.known, &flags);
	}
	if (step->insn->sets_flags) {
		machine->flags = flags;
		machine->flags_known = known;
		machine->flags_origin = result.origin;
	}
	step->effect.compared[0] = a;
	step->effect.compared[1] = b;
	return result;
}

static void arithmetic(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value a = get(step, &insn->left), b = get(step, &insn->src);
	if ((insn->op == INSN_XOR || insn->op == INSN_SUBTRACT) &&
	    insn->left.kind == OPERAND_REGISTER && operand_is_register(&insn->src, insn->left.reg))
		a = b = value_of(0);
	put(step, &insn->dst, combine(step, (enum insn_op)insn->op, a, b));
}

static void compare_exchange(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value expected = get(step, &insn->left), found = get(step, &insn->dst);
	struct value wanted = get(step, &insn->src);
	struct value address = address_of(step->machine, step->world, &insn->dst);
	struct value difference = combine(step, INSN_COMPARE, expected, found);
	if (difference.known < 8 || difference.bits)
		put(step, &insn->left, found);
	if (difference.known < 8 || !difference.bits)
		put(step, &insn->dst,
		    difference.known == 8 ? wanted : value_unknown(difference.origin));
	step->effect.writes = insn->dst.kind == OPERAND_MEMORY;
	step->effect.write = (struct write){insn, address, expected, wanted, insn->dst.size};
}

static void exchange(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value old = get(step, &insn->dst), given = get(step, &insn->src);
	put(step, &insn->dst,
	    insn->op == INSN_EXCHANGE ? given : combine(step, INSN_EXCHANGE_ADD, old, given));
	put(step, &insn->src, old);
}

static void move_if(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value condition = machine_condition(step->machine, (enum condition)insn->condition);
	struct value kept = get(step, &insn->dst), moved = get(step, &insn->src);
	struct value chosen = condition.bits ? moved : kept;
	if (!condition.known && (kept.known < 8 || moved.known < 8 || kept.bits != moved.bits))
		chosen = value_unknown(kept.origin | moved.origin);
	chosen.origin |= condition.origin;
	put(step, &insn->dst, chosen);
}

static void push(struct step *step, struct value value)
{
	const struct arch *arch = step->world->arch;
	struct value *sp = &step->machine->registers[arch->stack_pointer];
	sp->bits -= arch->pointer_size;
	if (sp->known == 8)
		machine_store(step->machine, step->world, sp->bits, arch->pointer_size, value);
}

static struct value pop(struct step *step)
{
	const struct arch *arch = step->world->arch;
	struct value *sp = &step->machine->registers[arch->stack_pointer];
	if (sp->known < 8)
		return value_unknown(sp->origin);
	sp->bits += arch->pointer_size;
	return machine_load(step->machine, step->world, sp->bits - arch->pointer_size,
			    arch->pointer_size);
}

static void other(struct step *step)
{
	const struct insn *insn = step->insn;
	put(step, &insn->dst, value_unknown(FROM_DOUBT));
	for (int i = 0; i < step->world->arch->register_count; i++)
		if (insn->clobbers >> i & 1)
			step->machine->registers[i] = value_unknown(FROM_DOUBT);
	if (insn->sets_flags) {
		step->machine->flags_known = false;
		step->machine->flags_origin = FROM_DOUBT;
	}
}

struct effect machine_execute(struct machine *machine, struct world *world, const struct insn *insn)
{
	struct step step = {.machine = machine, .world = world, .insn = insn};
	struct value value;
	switch (insn->op) {
	case INSN_NOP:
	case INSN_PAUSE:
		break;
	case INSN_OTHER:
		other(&step);
		break;
	case INSN_MOVE:
		put(&step, &insn->dst, get(&step, &insn->src));
		break;
	case INSN_MOVE_SIGNED:
		value = get(&step, &insn->src);
		value.bits = value.known == 8 ? (uint64_t)sign_extend(value.bits, insn->src.size)
					      : value.bits;
		put(&step, &insn->dst, value);
		break;
	case INSN_ADDRESS:
		value = address_of(machine, world, &insn->src);
		value.origin |= value.origin & FROM_LOCK ? FROM_COUNTING : 0;
		put(&step, &insn->dst, value);
		break;
	case INSN_MOVE_IF:
		move_if(&step);
		break;
	case INSN_SET_IF:
		put(&step, &insn->dst, machine_condition(machine, (enum condition)insn->condition));
		break;
	case INSN_EXCHANGE:
	case INSN_EXCHANGE_ADD:
		exchange(&step);
		break;
	case INSN_COMPARE_EXCHANGE:
		compare_exchange(&step);
		break;
	case INSN_PUSH:
		push(&step, get(&step, &insn->src));
		break;
	case INSN_POP:
		put(&step, &insn->dst, pop(&step));
		break;
	case INSN_LEAVE:
		machine->registers[world->arch->stack_pointer] =
			machine->registers[world->arch->frame_pointer];
		machine->registers[world->arch->frame_pointer] = pop(&step);
		break;
	default:
		arithmetic(&step);
	}
	machine->pc = insn_next(insn);
	return step.effect;
}

struct value machine_condition(const struct machine *machine, enum condition condition)
{
	const struct flags *flags = &machine->flags;
	if (!machine->flags_known || condition == IF_UNKNOWN)
		return value_unknown(machine->flags_origin);
	bool less = flags->sign != flags->overflow;
	const bool holds[] = {flags->zero, flags->carry,	flags->carry || flags->zero,
			      less,	   less || flags->zero, flags->sign};
	return (struct value){holds[condition / 2] ^ (condition & 1), 8, machine->flags_origin};
}

void machine_skip_call(struct machine *machine, struct world *world)
{
	const struct arch *arch = world->arch;
	struct value sp = machine->registers[arch->stack_pointer];
	// What it may have changed keeps its value, as a hint that a loop need not obey.
	for (int i = 0; i < ESCAPING_ARGUMENTS; i++) {
		struct value pointer = machine->registers[arch->arguments[i]];
		bool is_local =
			pointer.known == 8 && sp.known == 8 && pointer.bits >= sp.bits &&
			(pointer.bits < world->stack_start || world_is_stack(world, pointer.bits));
		for (uint64_t at = 0; is_local && at < ESCAPED_BYTES; at += 8) {
			struct value old = machine_load(machine, world, pointer.bits + at, 8);
			bool whole = old.known == 8;
			old.origin |= FROM_SHARED;
			if (whole)
				machine_store(machine, world, pointer.bits + at, 8, old);
			for (struct cell *cell = machine->cells;
			     !whole && cell < machine->cells + machine->cell_count; cell++)
				if (cell->address - (pointer.bits + at) < 8)
					cell->value.origin |= FROM_SHARED;
		}
	}
	uint32_t preserved = 1U << arch->stack_pointer;
	for (int i = 0; i < arch->saved_count; i++)
		preserved |= 1U << arch->saved[i];
	for (int i = 0; i < arch->register_count; i++)
		if (!(preserved >> i & 1))
			machine->registers[i] = value_unknown(0);
	machine->flags_known = false;
	machine->flags_origin = 0;
}
