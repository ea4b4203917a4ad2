// Asks the code of each thread whether it holds a lock, within the budget of one pass.
#pragma once

#include "infer/holds.h"
#include "resolve/builder.h"

struct suspect {
	struct task *task;
	struct hold hold;
};

struct search {
	struct builder *builder;
	struct lock_entry *entry;
	VEC(struct suspect) suspects;
	bool cut_short, ran_out, awaits_registers, looks_behind;
	bool is_brief; // no wait for it has lasted, and another look will soon follow
	// Of the threads that are no suspects:
	unsigned rivals;     // may go on to release it without taking it
	bool is_handed_over; // one has released it for another
};

enum stops { NO_STOPS, STOP_FOR_ADDRESSES, STOP_FOR_ANY_REGISTER };

bool is_out_of_steps(const struct resolver *resolver);
struct hold ask_about_hold(const struct lock_entry *entry, struct task *task,
			   const struct lock_rule *rule, enum hold_question asked);
// The lock as it was while this running thread was stopped. False if it was free then.
bool lock_rule_for(const struct lock_entry *entry, const struct task *task, struct lock_rule *ret);
void search_question(struct search *search, struct task *task, enum stops stops);
void search_question_all(struct search *search, bool waiters, enum stops stops);
// Of the frames that a real frame stands for, the innermost that goes on to the release.
int holding_frame(const struct task *task, const struct hold *hold);
void search_accuse(struct search *search, const struct suspect *suspect, enum lock_mode mode);
