// What a write or a call means for the lock whose holder is sought.
#pragma once

#include "infer/question.h"
#include "process/rule.h"

struct sought_lock {
	const struct lock_rule *rule;
	uint64_t address;
	size_t size;
};

// A pointer this far below a lock may be to the object that contains it.
enum { OBJECT_REACH = 1024 };

// Whether a reader could add that to a lock's word. The bits below it are flags.
static inline bool is_reader_unit(uint64_t amount)
{
	return amount && (amount <= 256 || (amount <= 4096 && !(amount & (amount - 1))));
}

bool is_release(const struct lock_rule *rule, const struct write *write); // of a held word
bool points_near_lock(const struct sought_lock *lock, struct value pointer, uint64_t reach);
// These two are of the call that the machine is about to make.
struct value handle_given(const struct lock_rule *rule, const struct machine *machine);
bool is_given_lock(const struct sought_lock *lock, const struct machine *machine, uint64_t reach);
// In the real frame itself, or at the very start of a function that it calls, as in a wrapper.
bool is_in_plain_sight(const struct explorer *explorer);

bool is_in_rule_call(struct code *code, const struct lock_rule *rule, uint64_t address);
// Whether a function of libc or a runtime may take or release a lock of this kind, by its name.
bool may_work_lock(struct code *code, const struct lock_rule *rule, struct callee callee);
