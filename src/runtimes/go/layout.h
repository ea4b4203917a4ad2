// Where the runtime keeps things. Fields are found by name in the descriptions of types that it has
// for its collector, and variables through the code of functions that use them.
#pragma once

#include "runtimes/go/pclntab.h"

enum { MAX_RECORD = 1024, MAX_WAIT_REASONS = 96 };

// Every offset, with a word after it, lies within MAX_RECORD unless it is in m or p.
struct go_layout {
	struct {
		uint32_t stack_low, stack_high, deferred, m, sp, pc, link, self, syscall_sp,
			syscall_pc, status, id, wait_since, wait_reason, switches, waiting;
		uint32_t size; // as far as those reach
	} g;
	struct {
		uint32_t g0, current, tid, next;
	} m;
	struct {
		uint32_t next, channel;
	} sudog;
	struct {
		uint32_t sp, function, next;
		bool lists_each_slot; // in a function's data on its open-coded defers
	} defer;
	struct {
		uint32_t id, heap, count, stopped, stride, argument, receivers;
		bool known;
	} timers;

	// These are 0 until the runtime has started.
	uint64_t all_gs, all_ms, all_ps;
	const char *wait_reasons[MAX_WAIT_REASONS]; // interned; NULL when unknown
};

bool layout_read_types(struct go_layout *layout, struct pclntab *table);
bool layout_find_variables(struct go_layout *layout, struct pclntab *table); // all_gs at least

struct go_slice {
	uint64_t at, count, capacity;
};

bool go_read_slice(struct target *target, uint64_t address, uint64_t most, struct go_slice *ret);
uint64_t go_word(struct target *target, uint64_t address); // 0 if it cannot be read
bool go_type_is_channel(struct pclntab *table, uint64_t type);
