// How long each lock has stayed as it is.
//
// Two passes that agree do not show that nothing happened between them. So before that counts
// against a lock whose waiters are not asleep, it is polled: read without a pause for a while.
#pragma once

#include "capture/lock_poll.h"
#include "resolve/builder.h"

struct poll {
	struct lock_entry entry; // as it was read, with no snapshot
	uint64_t key, signature;
	pid_t holder;	     // or 0
	pid_t spinner;	     // one of its waiters, or 0
	pid_t sleeper;	     // else its owner, if that waits for it
	bool holder_is_free; // it keeps the spinner waiting, and waits for no lock itself
	bool by_any_change;  // nothing else would move its bytes
	bool by_sleep;	     // the spinner does not sleep while it waits
	bool changed_hands;
};

// Sets each lock's unchanged_s, and asks for the polls that it needs.
void history_apply(struct builder *builder);
void history_ask_for_poll(struct builder *builder, const struct lock_entry *entry);
// Whether earlier passes have seen the lock unchanged from that time on.
bool history_reaches(const struct resolver *resolver, const struct lock *lock, double time);
void history_postpone(struct resolver *resolver, double seconds);
void history_forget(struct resolver *resolver);

bool poll_take_image(void *poll, const uint8_t *image); // true once it has changed hands
// Returns whether it stood still.
bool poll_finish(struct resolver *resolver, const struct poll *poll, struct poll_outcome outcome);
