#include "runtimes/go/waits.h"

#include "base/hash.h"
#include "runtimes/go/traceback.h"

enum { PARKING_FRAMES = 4, METHOD_FRAMES = 6, MAX_LOCKS = 65536 };
enum { MUTEX_LOCKED = 1, MOST_READERS = 1 << 30 };
enum { CHANNEL_QUEUED = 0, CHANNEL_CAPACITY = 8, CHANNEL_SIZE = 16 };

static struct go_site site_of_frame(struct go *go, const struct trace *trace, size_t frame)
{
	struct go_site site = {0};
	if (frame < trace->frames.count)
		pclntab_site(&go->table, frame_address(&trace->frames.at[frame]), &site);
	return site;
}

// These functions need it after they have called another, so they have put it on the stack.
static uint64_t first_argument(struct go *go, const struct trace *trace,
			       const struct stack_copy *copy, size_t frame)
{
	uint64_t argument = 0;
	if (frame + 1 < trace->frames.count)
		stack_copy_read(copy, frame_arguments(go, trace, frame), &argument, 8);
	return argument;
}

static struct coroutine_wait wait_within(const struct lock_kind *kind, uint64_t field,
					 unsigned offset, unsigned size)
{
	return field > offset && field % 4 == 0
		       ? (struct coroutine_wait){kind, field - offset, .size = size}
		       : (struct coroutine_wait){0};
}

// The methods that led to a semaphore tell what it is part of.
static struct coroutine_wait recognise_semaphore(struct go *go, const struct trace *trace,
						 size_t frame, uint64_t semaphore)
{
	bool in_mutex = false;
	enum go_part outermost = PART_OTHER;
	for (size_t at = frame + 1; at <= frame + METHOD_FRAMES; at++) {
		struct go_site site = site_of_frame(go, trace, at);
		in_mutex |= site.part == PART_LOCK_SLOW;
		outermost = site.method ?: outermost;
		if (site.part == PART_OTHER)
			break;
	}
	struct coroutine_wait wait = {0};
	if (outermost == PART_WRITE_LOCK) {
		wait = wait_within(&kind_rwlock, semaphore,
				   in_mutex ? MUTEX_SEMAPHORE : RWMUTEX_WRITER_SEMAPHORE,
				   RWMUTEX_SIZE);
	} else if (outermost == PART_READ_LOCK) {
		wait = wait_within(&kind_rwlock, semaphore, RWMUTEX_READER_SEMAPHORE, RWMUTEX_SIZE);
		wait.mode = MODE_SHARED;
	} else if (in_mutex) {
		wait = wait_within(&kind_mutex, semaphore, MUTEX_SEMAPHORE, MUTEX_SIZE);
	} else if (outermost == PART_WAIT_GROUP) {
		wait = wait_within(&kind_wait_group, semaphore, WAIT_GROUP_SEMAPHORE,
				   WAIT_GROUP_SIZE);
	}
	return wait;
}

struct coroutine_wait recognise_parking(struct go *go, const struct trace *trace,
					const struct stack_copy *copy)
{
	for (size_t at = 0; at < PARKING_FRAMES; at++) {
		switch (site_of_frame(go, trace, at).part) {
		case PART_SEMACQUIRE:
			return recognise_semaphore(go, trace, at,
						   first_argument(go, trace, copy, at));
		case PART_NOTIFY_LIST:
			return wait_within(&kind_condvar, first_argument(go, trace, copy, at),
					   COND_NOTIFY_LIST, COND_SIZE);
		case PART_RECEIVE:
			return (struct coroutine_wait){.kind = &kind_receive};
		case PART_SEND:
			return (struct coroutine_wait){.kind = &kind_send};
		case PART_SELECT:
		case PART_BLOCK:
			return (struct coroutine_wait){.kind = &kind_select};
		case PART_RUNTIME:
			continue;
		default:
			return (struct coroutine_wait){0};
		}
	}
	return (struct coroutine_wait){0};
}

bool wait_is_for_channels(const struct coroutine_wait *wait)
{
	return wait->kind == &kind_receive || wait->kind == &kind_send ||
	       wait->kind == &kind_select;
}

// A select is known by all its channels, and has the address of the first.
void wait_add_channel(struct coroutine_wait *wait, uint64_t channel)
{
	wait->address = wait->address ?: channel;
	wait->size = CHANNEL_SIZE;
	wait->layout++;
	if (wait->kind == &kind_select)
		wait->key = hash_mix(wait->key, channel);
}

void note_departure(struct go *go, const struct coroutine_wait *wait)
{
	if (!wait->kind || (wait->kind->role != ROLE_LOCK && wait->kind != &kind_send))
		return;
	uint64_t *last = cache_find(&go->departures, wait->address, 0)
				 ?: cache_add(&go->departures, MAX_LOCKS, wait->address, 0, 8);
	*last = go->listings;
}

static void read_mutex(const uint8_t *image, struct reading *ret)
{
	uint32_t state = image_u32(image, 0);
	reading_detail(ret, "sync.Mutex");
	// Until a woken waiter has run, it is counted or marked in the word.
	ret->state = state ? LOCK_HELD : LOCK_FREE;
	ret->changing_hands = state && !(state & MUTEX_LOCKED);
	ret->unnamed_holders = state & MUTEX_LOCKED;
}

// A writer first shuts out other writers and new readers, and then waits for the readers to leave.
static void read_rwmutex(const uint8_t *image, struct reading *ret)
{
	int32_t readers = (int32_t)image_u32(image, RWMUTEX_READERS);
	int32_t departing = (int32_t)image_u32(image, RWMUTEX_DEPARTING);
	reading_detail(ret, "sync.RWMutex");
	ret->state = LOCK_HELD;
	ret->changing_hands = readers >= 0 || departing < 0 || departing >= MOST_READERS;
	if (ret->changing_hands)
		return;
	ret->unnamed_holders = departing ? (unsigned)departing : 1;
	ret->unnamed_mode = departing ? MODE_SHARED : MODE_EXCLUSIVE;
	if (departing)
		reading_note(ret, "%d reader%s", departing, departing == 1 ? "" : "s");
}

static void read_channel(const uint8_t *image, struct reading *ret)
{
	unsigned long long capacity = image_u64(image, CHANNEL_CAPACITY);
	if (capacity)
		reading_note(ret, "%llu of %llu buffered",
			     (unsigned long long)image_u64(image, CHANNEL_QUEUED), capacity);
	else
		reading_note(ret, "unbuffered");
}

void read_go_object(const struct go *go, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	if (!wait->address && wait->kind->role == ROLE_EVENT)
		reading_note(ret, wait->kind == &kind_select ? "no channels" : "nil");
	if (!image || !go)
		return;
	if (wait->kind == &kind_mutex)
		read_mutex(image, ret);
	else if (wait->kind == &kind_rwlock)
		read_rwmutex(image, ret);
	else if (wait->kind == &kind_wait_group)
		reading_note(ret, "%d not done", (int32_t)image_u32(image, WAIT_GROUP_COUNTER));
	else if (wait->kind == &kind_condvar)
		reading_detail(ret, "sync.Cond");
	else if (wait->kind == &kind_select)
		reading_note(ret, "%d channel%s", wait->layout, wait->layout == 1 ? "" : "s");
	else
		read_channel(image, ret);
	if (wait->kind == &kind_send) {
		reading_detail(ret, kind_send.detail);
		ret->awaits_answer = true;
		ret->advice = "look among the goroutines for the one that should receive";
	}
	// Every unlock wakes a waiter, though those far back in the queue sleep on.
	const uint64_t *departure = cache_find(&go->departures, wait->address, 0);
	ret->progress = departure ? *departure : 0;
}
