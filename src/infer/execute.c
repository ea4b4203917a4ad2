// What each kind of instruction does to a machine.
#include "infer/machine.h"

struct step {
	struct machine *machine;
	const struct arch *arch;
	const struct insn *insn;
	struct effect effect;
};

static int64_t sign_extend(uint64_t bits, unsigned size)
{
	unsigned shift = size && size < 8 ? 64 - 8 * size : 0;
	return (int64_t)(bits << shift) >> shift;
}

static struct value condition_of(const struct machine *machine, const struct insn *insn)
{
	const struct flags *flags = &machine->flags;
	if (!machine->flags_known || insn->condition == IF_UNKNOWN)
		return value_unknown(machine->flags_origin);
	bool less = flags->sign != flags->overflow;
	const bool holds[] = {flags->zero, flags->carry,	flags->carry || flags->zero,
			      less,	   less || flags->zero, flags->sign};
	return (struct value){holds[insn->condition / 2] ^ (insn->condition & 1), 8,
			      machine->flags_origin};
}

static struct value get(struct step *step, const struct operand *operand)
{
	if (operand->kind == OPERAND_MEMORY) {
		step->effect.reads = true;
		step->effect.read_address = machine_address(step->machine, operand);
		step->effect.read_size = operand->size;
	}
	return machine_operand(step->machine, operand);
}

static void set_register(struct machine *machine, const struct operand *operand, struct value value)
{
	struct value *whole = &machine->registers[operand->reg];
	// A 32-bit result clears the upper half, and a narrower one leaves it.
	if (operand->size >= 4 || value.known < operand->size) {
		*whole = value_narrow(value, operand->size);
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
	struct value address = machine_address(step->machine, operand);
	struct write *write = &step->effect.write;
	*write = (struct write){step->insn, address, value_unknown(0),
				value_narrow(value, operand->size), operand->size};
	step->effect.writes = true;
	// What needs an atomic write, another thread may change again.
	value.origin |= step->insn->atomic ? FROM_SHARED : 0;
	if (world_hits_word(step->machine->world, address, operand->size))
		write->before = machine_load(step->machine, address.bits, operand->size);
	else if (address.known == 8)
		machine_store(step->machine, address.bits, operand->size, value);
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
		machine->flags.carry ^= step->insn->inverts_carry;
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
	struct value result = combine(step, (enum insn_op)insn->op, a, b);
	if (insn->op == INSN_MULTIPLY && insn->extra.kind != OPERAND_NONE)
		result = combine(step, INSN_ADD, result, get(step, &insn->extra));
	put(step, &insn->dst, result);
	if (insn->atomic)
		put(step, &insn->extra, a);
}

static void compare_exchange(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value expected = get(step, &insn->left), found = get(step, &insn->dst);
	struct value wanted = get(step, &insn->src);
	struct value address = machine_address(step->machine, &insn->dst);
	struct value difference = combine(step, INSN_COMPARE, expected, found);
	if (difference.known < 8 || !difference.bits)
		put(step, &insn->dst,
		    difference.known == 8 ? wanted : value_unknown(difference.origin));
	// Where the flags tell how it went, a success leaves the register alone.
	if (difference.known < 8 || difference.bits || !insn->sets_flags)
		put(step, &insn->extra, found);
	else if (insn->extra.kind == OPERAND_REGISTER)
		step->machine->registers[insn->extra.reg].origin |= found.origin;
	step->effect.writes = insn->dst.kind == OPERAND_MEMORY;
	step->effect.write = (struct write){insn, address, expected, wanted, insn->dst.size};
}

static void exchange(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value old = get(step, &insn->dst), given = get(step, &insn->src);
	put(step, &insn->dst,
	    insn->op == INSN_EXCHANGE ? given : combine(step, INSN_EXCHANGE_ADD, old, given));
	put(step, &insn->extra, old);
}

static void move_if(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value condition = condition_of(step->machine, insn);
	struct value kept = get(step, &insn->left), moved = get(step, &insn->src);
	struct value chosen = condition.bits ? moved : kept;
	if (!condition.known && (kept.known < 8 || moved.known < 8 || kept.bits != moved.bits))
		chosen = value_unknown(kept.origin | moved.origin);
	chosen.origin |= condition.origin;
	put(step, &insn->dst, chosen);
}

static void compare_if(struct step *step)
{
	const struct insn *insn = step->insn;
	struct machine *machine = step->machine;
	struct value condition = condition_of(machine, insn);
	if (condition.known && !condition.bits) {
		machine->flags = insn->otherwise;
		return;
	}
	combine(step, INSN_COMPARE, get(step, &insn->left), get(step, &insn->src));
	machine->flags_known &= condition.known != 0;
	machine->flags_origin |= condition.origin;
}

static void insert(struct step *step)
{
	const struct insn *insn = step->insn;
	struct value into = get(step, &insn->left), part = get(step, &insn->src);
	uint64_t mask = (uint64_t)insn->extra.value;
	uint8_t known = into.known < part.known ? into.known : part.known;
	put(step, &insn->dst,
	    (struct value){low_bytes((into.bits & ~mask) | (part.bits & mask), known), known,
			   into.origin | part.origin});
}

static struct value extend_sign(struct value value, unsigned size)
{
	value.bits = value.known == 8 ? (uint64_t)sign_extend(value.bits, size) : value.bits;
	return value;
}

static struct operand memory_after(struct operand memory)
{
	memory.value += memory.size;
	return memory;
}

static void load_pair(struct step *step)
{
	const struct insn *insn = step->insn;
	struct operand next = memory_after(insn->src);
	struct value second = get(step, &next), first = get(step, &insn->src);
	unsigned sign_size = insn->src.is_signed ? insn->src.size : 8;
	step->effect.read_size *= 2;
	put(step, &insn->dst, extend_sign(first, sign_size));
	put(step, &insn->extra, extend_sign(second, sign_size));
}

// It counts as one wide write, as a vector's would.
static void store_pair(struct step *step)
{
	const struct insn *insn = step->insn;
	struct operand next = memory_after(insn->dst);
	put(step, &next, get(step, &insn->extra));
	put(step, &insn->dst, get(step, &insn->src));
	step->effect.write.size *= 2;
	step->effect.write.before = step->effect.write.after = value_unknown(FROM_DOUBT);
}

static void store_exclusive(struct step *step)
{
	const struct insn *insn = step->insn;
	if (step->machine->reservation == STORE_WRITES)
		put(step, &insn->dst, get(step, &insn->src));
	put(step, &insn->extra, value_of(step->machine->reservation == STORE_FAILS));
	step->machine->reservation = STORE_FAILS;
}

static void push(struct step *step, struct value value)
{
	const struct arch *arch = step->arch;
	struct value *sp = &step->machine->registers[arch->stack_pointer];
	sp->bits -= arch->pointer_size;
	if (sp->known == 8)
		machine_store(step->machine, sp->bits, arch->pointer_size, value);
}

static struct value pop(struct step *step)
{
	const struct arch *arch = step->arch;
	struct value *sp = &step->machine->registers[arch->stack_pointer];
	if (sp->known < 8)
		return value_unknown(sp->origin);
	sp->bits += arch->pointer_size;
	return machine_load(step->machine, sp->bits - arch->pointer_size, arch->pointer_size);
}

static void other(struct step *step)
{
	const struct insn *insn = step->insn;
	put(step, &insn->dst, value_unknown(FROM_DOUBT));
	for (int i = 0; i < step->arch->register_count; i++)
		if (insn->clobbers >> i & 1)
			step->machine->registers[i] = value_unknown(FROM_DOUBT);
	if (insn->sets_flags) {
		step->machine->flags_known = false;
		step->machine->flags_origin = FROM_DOUBT;
	}
}

struct effect machine_execute(struct machine *machine, const struct insn *insn)
{
	struct step step = {.machine = machine, .arch = machine->world->arch, .insn = insn};
	struct value value;
	switch (insn->op) {
	case INSN_NOP:
	case INSN_PAUSE:
		break;
	case INSN_OTHER:
		other(&step);
		break;
	case INSN_MOVE:
		if (insn->exclusive == EXCLUSIVE_STORE)
			store_exclusive(&step);
		else
			put(&step, &insn->dst, get(&step, &insn->src));
		break;
	case INSN_MOVE_SIGNED:
		put(&step, &insn->dst, extend_sign(get(&step, &insn->src), insn->src.size));
		break;
	case INSN_INSERT:
		insert(&step);
		break;
	case INSN_LOAD_PAIR:
		load_pair(&step);
		break;
	case INSN_STORE_PAIR:
		store_pair(&step);
		break;
	case INSN_COMPARE_IF:
		compare_if(&step);
		break;
	case INSN_ADDRESS:
		value = machine_address(machine, &insn->src);
		value.origin |= value.origin & FROM_LOCK ? FROM_COUNTING : 0;
		put(&step, &insn->dst, value);
		break;
	case INSN_MOVE_IF:
		move_if(&step);
		break;
	case INSN_SET_IF:
		put(&step, &insn->dst, condition_of(machine, insn));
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
		machine->registers[step.arch->stack_pointer] =
			machine->registers[step.arch->frame_pointer];
		machine->registers[step.arch->frame_pointer] = pop(&step);
		break;
	default:
		arithmetic(&step);
	}
	if (insn->advance) {
		const struct operand *memory =
			insn->src.kind == OPERAND_MEMORY ? &insn->src : &insn->dst;
		struct value *base = &machine->registers[memory->reg];
		*base = base->known == 8 ? *base : value_unknown(base->origin);
		base->bits += base->known ? (uint64_t)insn->advance : 0;
	}
	if (insn->exclusive == EXCLUSIVE_LOAD)
		machine->reservation = insn->atomic ? STORE_IS_DONE : STORE_WRITES;
	machine->pc = insn_next(insn);
	return step.effect;
}

struct value machine_branches(const struct machine *machine, const struct insn *branch)
{
	if (branch->left.kind == OPERAND_NONE)
		return condition_of(machine, branch);
	struct value tested = machine_register(machine, &branch->left);
	if (tested.known < 8 && !low_bytes(tested.bits, tested.known))
		return value_unknown(tested.origin);
	return (struct value){!tested.bits == (branch->condition == IF_EQUAL), 8, tested.origin};
}

bool machine_tests_word(const struct machine *machine, const struct insn *insn)
{
	return insn->op == INSN_BRANCH && machine_branches(machine, insn).origin & FROM_LOCK;
}
