// A lock family recognises one kind of wait, and reads the state of what is waited for.
// A new family is one file or folder here and one row in family_list.def.
#pragma once

#include "arch/libc.h"
#include "infer/calls.h"
#include "process/state.h"

// A thread, as a family sees it.
struct site {
	struct process_state *process;
	const struct task *task; // its trace has at least one frame
	struct futex_call futex;
	// The frame that matched entry_points, and the name that its caller called it by (or NULL).
	unsigned frame;
	const char *called;
	// The frame that made the system call: 1 where that goes through the vDSO.
	unsigned first;
};

struct site site_of(const struct task *task);

// Someone whom a lock names, or its use implies, as a holder.
struct claim {
	pid_t inner_tid; // as the target's PID namespace knows it; or
	pid_t pid, tid;	 // as ours does, for what the kernel tells us; no tid means all of pid
	enum lock_mode mode;
	enum evidence evidence;
	const char *reason; // must outlive the snapshot: a literal, or interned
	unsigned frame; // one more than the index of the frame of its stack that holds the lock; or
			// 0
	bool gone;	// known to have ended, whatever became of its id
};

struct reading {
	struct process_state *process; // of the wait that is being read
	enum lock_state state;
	VEC(struct claim) claims;
	bool any_holder, more_holders; // as in struct lock
	bool owner_must_release; // the library or the kernel refuses an unlock by another thread
	bool changing_hands;
	const struct lock_kind *kind; // if that is not the wait's after all
	const char *advice;	      // must outlive the snapshot
	bool awaits_answer;	      // as in struct lock
	bool may_time_out;	      // though its call names no timeout
	// Its holders were found by their descriptors; unswept if not every process was searched.
	bool by_descriptor, unswept;
	char name[256];	   // for a name that is too short-lived to intern
	const char *doing; // what its waiters do, to go before that name
	// What no lock looks like for long. If it lasts, the lock is invalid and note says why.
	bool doubtful;
	uint64_t progress; // any count that moves when the lock changes hands
	uint64_t mutex;	   // a condvar's
	uint64_t address;  // of the object that people know it by, if that is not the wait's
	// How code releases it. With that, the frame that holds it can be marked, and the holders
	// that it has but does not name can be inferred.
	struct lock_rule rule;
	unsigned unnamed_holders;
	enum lock_mode unnamed_mode;
	char detail[64], note[192];
};

// image is the first bytes of the object, or NULL when it has none that can be read.
typedef void lock_reader(const struct wait *wait, const uint8_t *image, struct reading *ret);

// A family writes only the wait or the reading that it is given. Of a task it uses only sample,
// process, trace, stack and wait.
struct lock_family {
	bool needs_64_bits; // its layouts do, so it is not asked about a 32-bit process
	bool needs_image;   // without one the lock is invalid, and read is not called
	bool before_names;  // recognise_nameless goes first, since another family's names mislead
	// The functions in which its waiters are found, as code_is_in takes them; or NULL.
	const char *entry_points;
	// Frames are tried from the innermost outwards, up to this many.
	unsigned depth;
	// Each of these three may be NULL, and fills in the wait when it returns true. It may set
	// wants_registers when it returns false.
	// For a thread in one of the entry points:
	bool (*recognise)(const struct site *site, struct wait *ret);
	// For a thread that no family claimed by name, in the order of the table:
	bool (*recognise_nameless)(const struct site *site, struct wait *ret);
	// For a wait of another family that is really part of one of ours:
	bool (*refine)(const struct site *site, struct wait *wait);

	// May be NULL. Corrects a sleeper's wait, or clears its family to have it recognised
	// afresh.
	void (*revisit)(const struct task *task, struct wait *wait);
	lock_reader *read; // may be NULL
};

#define FAMILY(name) extern const struct lock_family name;
#include "locks/family_list.def"

// For families.

static inline uint32_t image_u32(const uint8_t *image, size_t offset)
{
	uint32_t value;
	__builtin_memcpy(&value, image + offset, sizeof(value));
	return value;
}

static inline uint64_t image_u64(const uint8_t *image, size_t offset)
{
	uint64_t value;
	__builtin_memcpy(&value, image + offset, sizeof(value));
	return value;
}

static inline unsigned pointer_size(const struct process_state *process)
{
	return process->target->arch->pointer_size;
}

static inline uint64_t image_pointer(const struct process_state *process, const uint8_t *image,
				     size_t offset)
{
	return pointer_size(process) == 8 ? image_u64(image, offset) : image_u32(image, offset);
}

static inline const struct libc_layout *libc_layout(const struct process_state *process)
{
	return libc_layout_of(process->target->arch->elf_machine);
}

// These give 0 for what cannot be read.
uint64_t pointer_at(const struct process_state *process, uint64_t address);
uint32_t number_at(const struct process_state *process, uint64_t address);

// An address in the instruction that a frame is executing.
static inline uint64_t task_address(const struct task *task, size_t frame)
{
	return frame_address(&task->trace.frames.at[frame]);
}

static inline const struct module *task_module(const struct task *task, size_t frame)
{
	return target_module(task->process->target, task_address(task, frame));
}

// Whether address is in that frame's part of the stack.
bool frame_contains(const struct task *task, size_t frame, uint64_t address);
// What find says of a frame's address, cached; or beyond, for a signal's frame or past the last.
unsigned classify_frame(const struct task *task, unsigned frame, code_finder *find,
			unsigned beyond);

static inline void wait_on(struct wait *wait, const struct lock_kind *kind, uint64_t address,
			   size_t size)
{
	wait->kind = kind;
	wait->address = address;
	wait->size = (uint32_t)size;
}

void reading_note(struct reading *reading, const char *format, ...) PRINTF_LIKE(2, 3);
#define reading_invalid(reading, ...) \
	((reading)->state = LOCK_INVALID, reading_note(reading, __VA_ARGS__))
void reading_detail(struct reading *reading, const char *word);	 // adds it, unless NULL
void reading_owner(struct reading *reading, uint32_t inner_tid); // an exclusive holder, as read

// A holder that a thread's stack implies. If the thread has ended since, it is not called gone.
void reading_infer(struct reading *reading, const struct task *task, enum lock_mode mode,
		   const char *reason);

enum { MAX_OPENED_PATH = 256 };
bool task_opened_path(const struct task *task, char path[MAX_OPENED_PATH]); // if it is in open()

enum frame_call { CALLS_NOTHING, CALLS_DIRECTLY, CALLS_THROUGH_POINTER };
enum frame_call frame_call(const struct task *task, size_t frame); // the one that it is making
// The name that a frame's caller called it by, or NULL.
const char *task_called_as(const struct task *task, unsigned frame);

enum {
	HOLDERS_UNCOUNTED = INT32_MAX, // one, or as many readers as the word has room for
	HOLDERS_UNLIMITED = INT32_MAX - 1,
};

// Asks for that many holders to be inferred; 0 only marks the frames of those that were read.
// Returns the rule, for a family that has more to say.
struct lock_rule *reading_seek(struct reading *reading, uint64_t word, unsigned word_size,
			       uint64_t value, unsigned holders, enum lock_mode mode);

static inline bool frame_is_in(const struct task *task, size_t frame, const char *patterns)
{
	return code_is_in(&task->process->code, task_address(task, frame), patterns);
}

// The innermost of depth frames, from site->first on, that is in patterns; or -1.
int site_find(const struct site *site, const char *patterns, unsigned depth);
// Reads pointer-sized words from the thread's stack pointer upwards, and returns how many.
size_t site_stack_words(const struct site *site, uint64_t *words, size_t count);
// An argument of the call that this frame is making, or 0. Check it against memory.
uint64_t task_call_argument(const struct task *task, unsigned frame, unsigned index);
// An argument that this frame's function was given, from where its prologue put it; or 0. Sets
// wait->wants_registers if a stop would tell.
uint64_t task_kept_argument(const struct task *task, unsigned frame, unsigned index,
			    struct wait *wait);
