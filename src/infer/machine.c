#include "infer/machine.h"

#include <string.h>

// How far below the real stack pointer the calls that we follow may reach.
enum { STACK_REACH = 1 << 20 };

void world_init(struct world *world, const struct task *task)
{
	const struct trace *trace = &task->trace;
	*world = (struct world){
		.task = task, .code = &task->process->code, .arch = task->process->code.arch};
	world->stack_start = trace->frames.at[0].sp - world->arch->red_zone;
	world->stack_end = vec_last(&trace->frames)->sp;
	if (trace->end != TRACE_COMPLETE)
		world->stack_end += LINE_SIZE;
	for (size_t i = 0; i < LINE_COUNT; i++)
		world->lines[i].address = 1;
}

void world_pin_word(struct world *world, uint64_t address, unsigned size, uint64_t value)
{
	world->word = address;
	world->word_size = size;
	for (int phase = 0; phase < MAX_PHASES; phase++)
		world->word_value[phase] = value;
}

bool world_is_stack(const struct world *world, uint64_t address)
{
	if (world->stack_start < world->stack_end &&
	    world->stack_end - world->stack_start < 1 << 28)
		return address - world->stack_start < world->stack_end - world->stack_start;
	// A signal handler on a stack of its own: go frame by frame.
	const struct trace *trace = &world->task->trace;
	for (size_t i = 0; i + 1 < trace->frames.count; i++)
		if (!trace->frames.at[i].signal && address < trace->frames.at[i + 1].sp &&
		    address >= trace->frames.at[i].sp - world->arch->red_zone)
			return true;
	return false;
}

bool world_hits_word(const struct world *world, struct value address, unsigned size)
{
	return address.known == 8 && address.bits < world->word + world->word_size &&
	       world->word < address.bits + size;
}

static bool is_local(const struct world *world, uint64_t address)
{
	return world_is_stack(world, address) || world->stack_start - address <= STACK_REACH;
}

static bool is_other_data(const struct world *world, struct value address, unsigned size)
{
	if (address.known < 8)
		return true;
	const struct mapping *mapping = target_mapping(world->code->target, address.bits);
	return !world_hits_word(world, address, size) && !is_local(world, address.bits) &&
	       (!mapping || mapping->writable);
}

bool touches_other_data(const struct world *world, const struct effect *effect)
{
	return (effect->reads && is_other_data(world, effect->read_address, effect->read_size)) ||
	       (effect->writes && is_other_data(world, effect->write.address, effect->write.size));
}

static bool read_real(struct world *world, uint64_t address, unsigned size, uint64_t *ret)
{
	uint64_t start = address & ~(uint64_t)(LINE_SIZE - 1);
	struct line *line = &world->lines[start / LINE_SIZE % LINE_COUNT];
	if (stack_copy_read(&world->task->sample.copy, address, ret, size))
		return true;
	if (address - start + size > LINE_SIZE)
		return target_read(world->code->target, address, ret, size);
	if (line->address != start) {
		// Reading a device or a mapped file is not ours to do on a guess.
		const struct mapping *mapping = target_mapping(world->code->target, address);
		if (address < LINE_SIZE || (mapping && !mapping->readable))
			return false;
		line->address =
			target_read(world->code->target, start, line->bytes, LINE_SIZE) ? start : 1;
	}
	memcpy(ret, line->bytes + (address - start), size);
	return line->address == start;
}

static struct value slice(struct value value, unsigned offset, unsigned size)
{
	unsigned known = value.known > offset ? value.known - offset : 0;
	if (known >= size)
		return (struct value){low_bytes(value.bits >> 8 * offset, size), 8, value.origin};
	return (struct value){known ? low_bytes(value.bits >> 8 * offset, known) : 0,
			      (uint8_t)known, value.origin};
}

// A waker may leave a small number beside the futex, to say whether it has handed over a lock.
// Until it does, what is there is from an earlier sleep.
static bool may_be_wakers_token(const struct world *world, uint64_t address, uint64_t bits)
{
	enum { TOKEN_REACH = 64, LARGEST_TOKEN = 255 };
	return world->parked_on && address != world->parked_on && bits <= LARGEST_TOKEN &&
	       address - world->parked_on + TOKEN_REACH <= 2 * TOKEN_REACH;
}

static struct value load_real(const struct machine *machine, uint64_t address, unsigned size)
{
	struct world *world = machine->world;
	uint64_t bits = 0;
	const struct sample *sample = &world->task->sample;
	if (address - NEW_OBJECTS < NEW_OBJECTS_SIZE &&
	    !target_mapping(world->code->target, address))
		return value_unknown(0);
	if (world_is_stack(world, address) && sample->by_event &&
	    !stack_copy_read(&sample->copy, address, &bits, size))
		return value_unknown(FROM_DOUBT | FROM_MISSING); // the thread has run on
	if (world_is_stack(world, address))
		return !machine->overflowed && read_real(world, address, size, &bits)
			       ? value_of(bits)
			       : value_unknown(FROM_DOUBT);
	if (code_read_constant(world->code, address, &bits, size))
		return value_of(bits);
	if (!read_real(world, address, size, &bits))
		return value_unknown(FROM_DOUBT);
	if (may_be_wakers_token(world, address, bits))
		return value_unknown(FROM_SHARED);
	return (struct value){bits, 8, FROM_SHARED};
}

struct value machine_load(const struct machine *machine, uint64_t address, unsigned size)
{
	struct world *world = machine->world;
	if (!size || size > 8)
		return value_unknown(FROM_DOUBT);
	if (address >= world->word && address + size <= world->word + world->word_size) {
		struct value word = {world->word_value[machine->phase], 8, FROM_SHARED | FROM_LOCK};
		world->word_loads++;
		return slice(word, (unsigned)(address - world->word), size);
	}
	// The newest cell that covers the first byte; a wider load takes the rest from beneath.
	for (size_t i = machine->cell_count; i-- > 0;) {
		const struct cell *cell = &machine->cells[i];
		if (cell->address >= address + size || address >= cell->address + cell->size)
			continue;
		if (address < cell->address)
			return value_unknown(cell->value.origin | FROM_DOUBT);
		unsigned offset = (unsigned)(address - cell->address);
		struct value part = cell->value;
		part.known = part.known < cell->size ? part.known : cell->size;
		if (offset + size > cell->size)
			part.origin |= FROM_DOUBT;
		return offset < 8 ? slice(part, offset, size) : value_unknown(part.origin);
	}
	return load_real(machine, address, size);
}

static void remove_cell(struct machine *machine, size_t index)
{
	machine->cell_count--;
	memmove(&machine->cells[index], &machine->cells[index + 1],
		(machine->cell_count - index) * sizeof(struct cell));
}

static void make_room(struct machine *machine)
{
	struct world *world = machine->world;
	// Shared memory is only a hint anyway, so forget that first.
	for (size_t i = 0; i < machine->cell_count; i++) {
		if (!is_local(world, machine->cells[i].address)) {
			remove_cell(machine, i);
			return;
		}
	}
	machine->overflowed |= world_is_stack(world, machine->cells[0].address);
	remove_cell(machine, 0);
}

void machine_store(struct machine *machine, uint64_t address, unsigned size, struct value value)
{
	for (size_t i = machine->cell_count; i-- > 0;) {
		const struct cell *cell = &machine->cells[i];
		if (cell->address >= address && cell->address + cell->size <= address + size)
			remove_cell(machine, i);
	}
	if (machine->cell_count == MAX_CELLS)
		make_room(machine);
	if (size > 8)
		value = value_unknown(value.origin | FROM_DOUBT);
	machine->cells[machine->cell_count++] = (struct cell){address, value, (uint8_t)size};
}

void machine_drop_dead_stack(struct machine *machine)
{
	struct value sp = machine->registers[machine->world->arch->stack_pointer];
	size_t kept = 0;
	for (size_t i = 0; i < machine->cell_count; i++)
		if (sp.known < 8 || sp.bits - 1 - machine->cells[i].address >= STACK_REACH)
			machine->cells[kept++] = machine->cells[i];
	machine->cell_count = kept;
}

void machine_copy(struct machine *to, const struct machine *from)
{
	memcpy(to, from, offsetof(struct machine, cells) + from->cell_count * sizeof(struct cell));
}

static bool merge_value(struct value *into, struct value other, unsigned size)
{
	unsigned known = into->known < other.known ? into->known : other.known;
	unsigned origin = into->origin | other.origin;
	if (known > size)
		known = size;
	if (low_bytes(into->bits ^ other.bits, known)) {
		known = 0;
		origin |= FROM_DOUBT;
	}
	bool changed = origin != into->origin || known < (into->known < size ? into->known : size);
	if (changed)
		*into = (struct value){low_bytes(into->bits, known), (uint8_t)known,
				       (uint8_t)origin};
	return changed;
}

static bool has_cell(const struct machine *machine, const struct cell *like)
{
	for (size_t i = 0; i < machine->cell_count; i++)
		if (machine->cells[i].address == like->address &&
		    machine->cells[i].size == like->size)
			return true;
	return false;
}

bool machine_merge(struct machine *into, const struct machine *other)
{
	bool changed = other->overflowed && !into->overflowed;
	into->overflowed |= other->overflowed;
	if (other->reservation > into->reservation) {
		into->reservation = other->reservation;
		changed = true;
	}
	for (int i = 0; i < into->world->arch->register_count; i++)
		changed |= merge_value(&into->registers[i], other->registers[i], 8);
	if (into->flags_known && (!other->flags_known ||
				  memcmp(&into->flags, &other->flags, sizeof(into->flags)) != 0)) {
		into->flags_known = false;
		into->flags_origin |= other->flags_known ? FROM_DOUBT : 0;
		changed = true;
	}
	changed |= (other->flags_origin & ~into->flags_origin) != 0;
	into->flags_origin |= other->flags_origin;

	for (struct cell *cell = into->cells; cell < into->cells + into->cell_count; cell++)
		if (cell->size <= 8)
			changed |= merge_value(&cell->value,
					       machine_load(other, cell->address, cell->size),
					       cell->size);
	for (const struct cell *cell = other->cells; cell < other->cells + other->cell_count;
	     cell++) {
		if (has_cell(into, cell))
			continue;
		struct value value = machine_load(into, cell->address, cell->size);
		if (merge_value(&value, cell->value, cell->size < 8 ? cell->size : 8) ||
		    cell->size > 8) {
			machine_store(into, cell->address, cell->size, value);
			changed = true;
		}
	}
	return changed;
}
