#include "runtimes/cpython/bytecode.h"

enum { MOST_UNITS = 1 << 15, OPCODES = 256 };

enum role {
	UNKNOWN = '-',
	EXTENDS = 'x',
	LOADS_LOCAL = 'l',
	LOADS_TWO = 'L',
	LOADS_CELL = 'c',
	LOADS_GLOBAL = 'g',
	LOADS_NAME = 'n',
	LOADS_ATTRIBUTE = 'a',
	STORES_LOCAL = 's',
	STORES_TWO = 'S',
	STORES_AND_LOADS = 'T',
	STORES_CELL = 'C',
	STORES_NAME = 'N',
	DISCARDS = 'p',
	RETURNS = 'r',
	RAISES = '!',
	JUMPS_FORWARD = 'f',
	JUMPS_BACK = 'b',
	JUMPS_TO = 'j',
	BRANCHES_FORWARD = 'F',
	BRANCHES_BACK = 'B',
	BRANCHES_TO = 'J',
};

static const struct opcodes {
	int minor;
	char roles[OPCODES + 1], caches[OPCODES + 1];
} versions[] = {
#include "runtimes/cpython/opcodes.def"
};

struct instruction {
	enum role role;
	uint32_t start, end, argument;
};

static uint32_t destination(const struct instruction *it, int minor)
{
	uint32_t units = minor == 9 ? it->argument / 2 : it->argument;
	if (it->role == JUMPS_TO || it->role == BRANCHES_TO)
		return units;
	return it->role == JUMPS_BACK || it->role == BRANCHES_BACK ? it->end - units
								   : it->end + units;
}

static struct op op_from(const struct instruction *it, int minor, uint32_t first_cell)
{
	uint32_t cell = it->argument + (minor < 11 ? first_cell : 0);
	switch (it->role) {
	case LOADS_LOCAL:
	case LOADS_NAME:
		return (struct op){OP_LOAD, it->start, it->argument, it->role == LOADS_NAME};
	case LOADS_CELL:
		return (struct op){OP_LOAD, it->start, cell, false};
	case LOADS_GLOBAL:
		return (struct op){OP_LOAD, it->start, it->argument >> (minor >= 11), true};
	case LOADS_ATTRIBUTE:
		return (struct op){OP_ATTRIBUTE, it->start, it->argument >> (minor >= 12), false};
	case STORES_LOCAL:
	case STORES_NAME:
		return (struct op){OP_STORE, it->start, it->argument, it->role == STORES_NAME};
	case STORES_CELL:
		return (struct op){OP_STORE, it->start, cell, false};
	case JUMPS_FORWARD:
	case JUMPS_BACK:
	case JUMPS_TO:
		return (struct op){OP_JUMP, it->start, destination(it, minor), false};
	case BRANCHES_FORWARD:
	case BRANCHES_BACK:
	case BRANCHES_TO:
		return (struct op){OP_BRANCH, it->start, destination(it, minor), false};
	default:
		return (struct op){.kind = it->role == DISCARDS	 ? OP_DISCARD
					   : it->role == RETURNS ? OP_RETURN
					   : it->role == RAISES	 ? OP_RAISE
								 : OP_OTHER,
				   .start = it->start};
	}
}

// These have four bits for each of two slots.
static bool add_pair(const struct instruction *it, op_list *ret)
{
	if (it->role != LOADS_TWO && it->role != STORES_TWO && it->role != STORES_AND_LOADS)
		return false;
	vec_push(ret, (struct op){it->role == LOADS_TWO ? OP_LOAD : OP_STORE, it->start,
				  it->argument >> 4, false});
	vec_push(ret, (struct op){it->role == STORES_TWO ? OP_STORE : OP_LOAD, it->start,
				  it->argument & 15, false});
	return true;
}

void bytecode_decode(struct python *python, uint64_t address, uint64_t units, uint32_t first_cell,
		     op_list *ret)
{
	const struct opcodes *opcodes = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		opcodes = versions[i].minor == python->layout.minor ? &versions[i] : opcodes;
	if (!opcodes || !units || units > MOST_UNITS)
		return;
	AUTO_FREE uint8_t *bytes = allocate(units, 2);
	if (python_read(python, address, bytes, 2 * units) != 2 * units)
		return;
	for (struct instruction it = {0}; it.end < units;) {
		const uint8_t *unit = bytes + 2 * (size_t)it.end;
		it = (struct instruction){(enum role)opcodes->roles[*unit], it.end,
					  it.end + 1 + (uint32_t)(opcodes->caches[*unit] - '0'),
					  (it.role == EXTENDS ? it.argument << 8 : 0) | unit[1]};
		if (it.role == UNKNOWN) {
			ret->count = 0;
			return;
		}
		if (!add_pair(&it, ret))
			vec_push(ret, op_from(&it, opcodes->minor, first_cell));
	}
}

size_t op_at(const op_list *ops, int64_t unit)
{
	size_t low = 0;
	for (size_t high = ops->count; high - low > 1;) {
		size_t middle = (low + high) / 2;
		*(ops->at[middle].start <= unit ? &low : &high) = middle;
	}
	// The first of a pair.
	return low - (low && ops->at[low - 1].start == ops->at[low].start);
}
