// The table of functions that Go's runtime keeps for its own tracebacks, and that stripping leaves.
#pragma once

#include "process/state.h"
#include "runtimes/go/parts.h"

struct pclntab {
	struct code *code;
	const char *module;	       // interned
	uint64_t start, end, bias;     // of that module
	uint64_t text, min_pc, max_pc; // of its Go code
	uint64_t names, units, files, values, records, index;
	uint64_t function_count;
	uint64_t function_data;
	const struct pclntab_format *format;
	int wrapper_id;	  // that the compiler gives to functions of its own making, or -1
	unsigned quantum; // the least size of an instruction
	struct cache pages, sites;
};

enum { FUNCTION_IS_OUTERMOST = 1, FUNCTION_SWITCHES_STACKS = 2 };

// One address in Go code.
struct go_site {
	uint64_t entry, end, record; // of its function
	const char *name;	     // likewise; interned
	int32_t sp_delta;	     // how far the stack pointer has moved since the entry
	uint32_t package;	     // as go_closed_package() gives it
	uint8_t id, flags;
	bool defers;
	uint8_t part;	// enum go_part, of the function
	uint8_t method; // the outermost method of a lock that is inlined here or is the function
};

// Finds it through the runtime's description of the module. False if that is not of a known form.
bool pclntab_open(struct pclntab *table, struct code *code, const struct module *module);
void pclntab_close(struct pclntab *table);

// For the module's constants, through a cache. What cannot be read is zero.
void pclntab_read(struct pclntab *table, uint64_t address, void *buffer, size_t size);
uint64_t pclntab_number(struct pclntab *table, uint64_t address, size_t size);
uint32_t pclntab_varint(struct pclntab *table, uint64_t *address); // and moves past it

static inline bool pclntab_covers(const struct pclntab *table, uint64_t address)
{
	return address >= table->min_pc && address < table->max_pc;
}

bool pclntab_site(struct pclntab *table, uint64_t address, struct go_site *ret);
bool pclntab_find(struct pclntab *table, const char *name, struct go_site *ret); // at its entry

enum function_data { DATA_INLINED_CALLS = 3, DATA_OPEN_DEFERS = 4 };
uint64_t pclntab_data(struct pclntab *table, const struct go_site *site, enum function_data which);

enum { MAX_INLINED = 32 };
// Names a frame: any inlined calls, and then the function. Returns how many that is.
size_t pclntab_frames(struct pclntab *table, const struct trace_frame *frame,
		      struct frame ret[MAX_INLINED]);
