#include "runtimes/go/layout.h"

#include <string.h>
#include <sys/param.h>

#include "base/intern.h"

// A type's description, as package reflect reads it.
enum { TYPE_SIZE = 0, TYPE_KIND = 23, TYPE_ELEMENT = 48, TYPE_FIELDS = 56 };
enum { KIND_MASK = 31, KIND_CHANNEL = 18, KIND_STRUCT = 25 };
enum { MAX_FIELDS = 256, MAX_STRUCT = 1 << 20, MAX_USES = 96, MAX_FUNCTION_BYTES = 16384 };

struct field {
	uint64_t type, offset; // no type if there is no such field
};

struct uses {
	uint64_t at[MAX_USES];
	size_t count;
};

uint64_t go_word(struct target *target, uint64_t address)
{
	uint64_t word;
	return target_read(target, address, &word, sizeof(word)) ? word : 0;
}

bool go_read_slice(struct target *target, uint64_t address, uint64_t most, struct go_slice *ret)
{
	return target_read(target, address, ret, sizeof(*ret)) && ret->count <= most;
}

static unsigned kind_of(struct pclntab *table, uint64_t type)
{
	return pclntab_number(table, type + TYPE_KIND, 1) & KIND_MASK;
}

bool go_type_is_channel(struct pclntab *table, uint64_t type)
{
	return kind_of(table, type) == KIND_CHANNEL;
}

static uint64_t size_of(struct pclntab *table, uint64_t type)
{
	return pclntab_number(table, type + TYPE_SIZE, 8);
}

static uint64_t element_of(struct pclntab *table, uint64_t type)
{
	return pclntab_number(table, type + TYPE_ELEMENT, 8);
}

static struct field member(struct pclntab *table, uint64_t type, const char *name, size_t length)
{
	struct go_slice fields;
	pclntab_read(table, type + TYPE_FIELDS, &fields, sizeof(fields));
	for (uint64_t i = 0;
	     kind_of(table, type) == KIND_STRUCT && i < MIN(fields.count, MAX_FIELDS); i++) {
		struct {
			uint64_t name;
			struct field field;
		} entry;
		uint8_t text[32]; // flags, length and letters
		pclntab_read(table, fields.at + i * sizeof(entry), &entry, sizeof(entry));
		pclntab_read(table, entry.name, text, sizeof(text));
		if (text[1] == length && length + 2 <= sizeof(text) &&
		    memcmp(text + 2, name, length) == 0 && entry.field.offset < MAX_STRUCT)
			return entry.field;
	}
	return (struct field){0};
}

// The path may lead into structs: "sched.sp".
static struct field field_of(struct pclntab *table, uint64_t type, const char *path)
{
	struct field found = {type, 0};
	for (size_t length; found.type && *path; path += length + (path[length] == '.')) {
		length = strcspn(path, ".");
		struct field inner = member(table, found.type, path, length);
		found = (struct field){inner.type, found.offset + inner.offset};
	}
	return found;
}

static uint64_t pointee(struct pclntab *table, uint64_t type, const char *path)
{
	return element_of(table, field_of(table, type, path).type);
}

// The address that an operand names, given the registers that are known to hold one; or 0.
static uint64_t address_in(const struct operand *operand, const uint64_t *known)
{
	if (operand->kind != OPERAND_MEMORY || operand->per_thread)
		return 0;
	if (operand->reg == NO_REGISTER)
		return (uint64_t)operand->value;
	return known[operand->reg] ? known[operand->reg] + (uint64_t)operand->value : 0;
}

// The addresses in the module that a function's code mentions.
static struct uses uses_of(struct pclntab *table, const char *function)
{
	struct uses uses = {0};
	struct go_site site;
	uint64_t known[MAX_REGISTERS] = {0};
	if (!pclntab_find(table, function, &site))
		return uses;
	for (uint64_t pc = site.entry; pc < MIN(site.end, site.entry + MAX_FUNCTION_BYTES);) {
		struct insn insn = code_decode_alone(table->code, pc);
		pc += insn.length ?: MAX(table->quantum, 1);
		uint64_t used = address_in(&insn.src, known) ?: address_in(&insn.left, known);
		bool adds = insn.op == INSN_ADD && insn.left.kind == OPERAND_REGISTER &&
			    insn.src.kind == OPERAND_CONSTANT && known[insn.left.reg];
		if (adds)
			used = known[insn.left.reg] + (uint64_t)insn.src.value;
		for (int i = 0; i < MAX_REGISTERS; i++)
			if (insn_written_registers(&insn) >> i & 1)
				known[i] = adds || insn.op == INSN_ADDRESS ? used : 0;
		if (used >= table->start && used < table->end && !insn.begins_address &&
		    uses.count < MAX_USES)
			uses.at[uses.count++] = used;
	}
	return uses;
}

// The struct with that field, which the function allocates.
static uint64_t type_made_by(struct pclntab *table, const char *function, const char *field)
{
	struct uses uses = uses_of(table, function);
	for (size_t i = 0; i < uses.count; i++)
		if (field_of(table, uses.at[i], field).type)
			return uses.at[i];
	return 0;
}

struct wanted {
	uint32_t *offset;
	const char *path;
};

// The list ends in an empty one. Returns how far they reach, or 0 if one is missing.
static uint32_t find_fields(struct pclntab *table, uint64_t type, const struct wanted *wanted)
{
	uint32_t reach = 0;
	for (; wanted->offset; wanted++) {
		struct field field = field_of(table, type, wanted->path);
		if (!field.type)
			return 0;
		*wanted->offset = (uint32_t)field.offset;
		reach = MAX(reach, *wanted->offset + 8);
	}
	return reach;
}

static bool is_small(uint32_t reach)
{
	return reach && reach <= MAX_RECORD;
}

// Each P has a heap of timers: of pointers to them, or of structs that begin with one.
static bool read_timer_types(struct go_layout *layout, struct pclntab *table)
{
	__auto_type timers = &layout->timers;
	uint64_t p = type_made_by(table, "runtime.procresize", "runq");
	bool nested = field_of(table, p, "timers.heap").type;
	const char *heap = nested ? "timers.heap" : "timers";
	uint64_t slot = pointee(table, p, heap);
	timers->stride = (uint32_t)size_of(table, slot);
	return is_small(timers->stride) &&
	       find_fields(table, p,
			   (struct wanted[]){
				   {&timers->id, "id"},
				   {&timers->heap, heap},
				   {&timers->count, nested ? "timers.len" : "numTimers"},
				   {&timers->stopped, nested ? "timers.zombies" : "deletedTimers"},
				   {0}}) &&
	       find_fields(table, nested ? pointee(table, slot, "timer") : element_of(table, slot),
			   (struct wanted[]){{&timers->argument, "arg"}, {0}}) &&
	       find_fields(table, type_made_by(table, "runtime.makechan", "recvq"),
			   (struct wanted[]){{&timers->receivers, "recvq.first"}, {0}});
}

bool layout_read_types(struct go_layout *layout, struct pclntab *table)
{
	uint64_t g = type_made_by(table, "runtime.malg", "goid");
	uint64_t sudog = pointee(table, g, "waiting"), defer = pointee(table, g, "_defer");
	layout->g.size = find_fields(table, g,
				     (struct wanted[]){{&layout->g.stack_low, "stack.lo"},
						       {&layout->g.stack_high, "stack.hi"},
						       {&layout->g.deferred, "_defer"},
						       {&layout->g.m, "m"},
						       {&layout->g.sp, "sched.sp"},
						       {&layout->g.pc, "sched.pc"},
						       {&layout->g.link, "sched.lr"},
						       {&layout->g.self, "sched.g"},
						       {&layout->g.syscall_sp, "syscallsp"},
						       {&layout->g.syscall_pc, "syscallpc"},
						       {&layout->g.status, "atomicstatus"},
						       {&layout->g.id, "goid"},
						       {&layout->g.wait_since, "waitsince"},
						       {&layout->g.wait_reason, "waitreason"},
						       {&layout->g.switches, "trackingSeq"},
						       {&layout->g.waiting, "waiting"},
						       {0}});
	// Before Go 1.19, offsets were stored doubled.
	if (!is_small(layout->g.size) || layout->g.stack_high != layout->g.stack_low + 8)
		return false;
	// Where a channel's address is kept twice, the second is the one that is never cleared.
	struct field channel = field_of(table, sudog, "c");
	uint64_t channel_end = channel.offset + size_of(table, channel.type);
	layout->sudog.channel = (uint32_t)channel_end - 8;
	layout->defer.lists_each_slot = field_of(table, defer, "fd").type;
	layout->timers.known = read_timer_types(layout, table);
	return channel.type && channel_end >= 8 && channel_end <= MAX_RECORD &&
	       is_small(find_fields(table, sudog,
				    (struct wanted[]){{&layout->sudog.next, "waitlink"}, {0}})) &&
	       is_small(find_fields(table, defer,
				    (struct wanted[]){{&layout->defer.sp, "sp"},
						      {&layout->defer.function, "fn"},
						      {&layout->defer.next, "link"},
						      {0}})) &&
	       find_fields(table, pointee(table, g, "m"),
			   (struct wanted[]){{&layout->m.g0, "g0"},
					     {&layout->m.current, "curg"},
					     {&layout->m.tid, "procid"},
					     {&layout->m.next, "alllink"},
					     {0}});
}

typedef bool variable_test(const struct go_layout *layout, struct target *target, uint64_t address);

static bool holds_gs(const struct go_layout *layout, struct target *target, uint64_t address)
{
	struct go_slice slice;
	if (!go_read_slice(target, address, UINT32_MAX, &slice) || !slice.count ||
	    slice.count > slice.capacity)
		return false;
	uint64_t first = go_word(target, slice.at);
	return first && go_word(target, first + layout->g.self) == first;
}

static bool holds_ms(const struct go_layout *layout, struct target *target, uint64_t address)
{
	uint64_t m = go_word(target, address);
	return m && go_word(target, go_word(target, m + layout->m.g0) + layout->g.m) == m;
}

static bool holds_ps(const struct go_layout *layout, struct target *target, uint64_t address)
{
	struct go_slice slice;
	uint32_t id;
	return go_read_slice(target, address, UINT16_MAX, &slice) && slice.count &&
	       slice.count <= slice.capacity &&
	       target_read_u32(target,
			       go_word(target, slice.at + 8 * (slice.count - 1)) +
				       layout->timers.id,
			       &id) &&
	       id == slice.count - 1;
}

static uint64_t find_variable(const struct go_layout *layout, struct pclntab *table,
			      const char *function, variable_test *test)
{
	struct uses uses = uses_of(table, function);
	for (size_t i = 0; i < uses.count; i++)
		if (test(layout, table->code->target, uses.at[i]))
			return uses.at[i];
	return 0;
}

// An array of strings, of which the first is empty and one is known to every version.
static bool read_wait_reasons(struct go_layout *layout, struct pclntab *table, uint64_t address)
{
	struct {
		uint64_t text, length;
	} strings[MAX_WAIT_REASONS] = {0};
	bool is_it = false;
	target_read_some(table->code->target, address, strings, sizeof(strings));
	memset(layout->wait_reasons, 0, sizeof(layout->wait_reasons));
	for (size_t i = 1; i < MAX_WAIT_REASONS && !strings[0].length; i++) {
		char text[64] = "";
		if (!strings[i].length || strings[i].length >= sizeof(text))
			break;
		pclntab_read(table, strings[i].text, text, strings[i].length);
		layout->wait_reasons[i] = intern(text);
		is_it |= strcmp(text, "chan receive") == 0;
	}
	return is_it;
}

static bool find_wait_reasons(struct go_layout *layout, struct pclntab *table, const char *function)
{
	struct uses uses = uses_of(table, function);
	for (size_t i = 0; i < uses.count; i++)
		if (read_wait_reasons(layout, table, uses.at[i]))
			return true;
	memset(layout->wait_reasons, 0, sizeof(layout->wait_reasons));
	return false;
}

bool layout_find_variables(struct go_layout *layout, struct pclntab *table)
{
	if (layout->all_gs)
		return true;
	// The runtime makes its first goroutine after its first M and its Ps.
	layout->all_gs = find_variable(layout, table, "runtime.forEachG", holds_gs);
	if (!layout->all_gs)
		return false;
	layout->all_ms = find_variable(layout, table, "runtime.mcommoninit", holds_ms);
	if (layout->timers.known)
		layout->all_ps = find_variable(layout, table, "runtime.timeSleepUntil", holds_ps);
	if (!find_wait_reasons(layout, table, "runtime.goroutineheader"))
		find_wait_reasons(layout, table, "runtime.waitReason.String");
	return true;
}
