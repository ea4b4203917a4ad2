// tbb::queuing_rw_mutex: a pointer to the last of a queue of nodes, which begins with the writer or
// the readers that hold it. The library does the work, and clears each node as it leaves the queue.
#include "base/hash.h"
#include "base/text.h"
#include "infer/holds.h"
#include "locks/tbb/tbb.h"
#include "process/words.h"

#define ACQUIRE_CALLS                                        \
	TBB_RUNTIME("7acquireERNS0_2d116queuing_rw_mutex* ") \
	TBB_RUNTIME("17upgrade_to_writerERNS0_2d116queuing_rw_mutex*")
#define RELEASE_CALL TBB_RUNTIME("7releaseERNS0_2d116queuing_rw_mutex*")

enum { READER = 2, READER_AND_NEXT = 4, ACTIVE_READER = 8, UPGRADING = 0x70 };
enum { LONGEST_QUEUE = 4096, MAX_POINTERS = 2048, STEPS_FOR_HEAP_NODES = 400000 };
static const uint64_t POINTER_BITS = ~(uint64_t)1; // the lowest is a flag

struct node {
	uint64_t mutex;
	uint64_t previous; // only a reader's
	uint64_t next;
	uint8_t state, going, internal_lock;
};

struct member {
	uint64_t address;
	struct node node;
	const struct task *task; // on whose stack it lies, or NULL
};

struct queue {
	struct process_state *process;
	const struct wait *lock;
	VEC(struct member) seen;
	VEC(struct member) members; // last first
	size_t pointers;
};

static bool is_node(struct node *node)
{
	node->previous &= POINTER_BITS;
	node->next &= POINTER_BITS;
	return node->mutex && (node->mutex | node->previous | node->next) % sizeof(uint64_t) == 0 &&
	       __builtin_popcount(node->state) == 1 && node->state <= UPGRADING &&
	       node->going <= 2 && node->internal_lock <= 1;
}

static bool read_node(struct target *target, uint64_t address, uint64_t mutex, struct node *ret)
{
	return target_read(target, address, ret, sizeof(*ret)) && is_node(ret) &&
	       ret->mutex == mutex;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	struct target *target = site->process->target;
	const struct trace_frame *frame = &task->trace.frames.at[site->frame];
	// The library keeps its node in a saved register, and at times another thread's too.
	for (int i = 0; site_is_on_cpu(site) && i < MAX_SAVED_REGISTERS; i++) {
		struct node node, last;
		uint64_t at = frame->saved[i], tail;
		// On aarch64 it keeps only the address of the byte that it polls.
		if (at % sizeof(at) == offsetof(struct node, going) % sizeof(at))
			at -= offsetof(struct node, going);
		const struct mapping *mapping = target_mapping(target, at);
		if (!(frame->known >> i & 1) || !mapping ||
		    !task_read(task, at, &node, sizeof(node)) || !is_node(&node) ||
		    node.state == ACTIVE_READER || (node.going && !(node.state & UPGRADING)) ||
		    !target_read_pointer(target, node.mutex, &tail) ||
		    !read_node(target, tail & POINTER_BITS, node.mutex, &last))
			continue;
		bool foreign = false;
		if (tbb_frame_of(task, at) < 0)
			vec_each (other, &site->process->tasks)
				foreign |= tbb_frame_of(*other, at) >= 0;
		if (foreign)
			continue;
		wait_on(ret, &kind_queuing_rwlock, node.mutex, sizeof(uint64_t));
		ret->partner = at;
		ret->detail = "tbb::queuing_rw_mutex";
		ret->mode = node.state & (READER | READER_AND_NEXT) ? MODE_SHARED : MODE_EXCLUSIVE;
		ret->spinning = ret->polling = true;
		return true;
	}
	return false;
}

static void consider(struct queue *queue, uint64_t address, const struct task *task)
{
	struct member member = {.address = address, .task = task};
	vec_each (known, &queue->seen)
		if (known->address == address)
			return;
	if (read_node(queue->process->target, address, queue->lock->address, &member.node))
		vec_push(&queue->seen, member);
}

static void consider_pointer(struct queue *queue, const struct task *task, uint64_t word)
{
	const struct mapping *mapping = target_mapping(queue->process->target, word);
	if (mapping && mapping->writable && word % sizeof(word) == 0 &&
	    tbb_frame_of(task, word) < 0 && queue->pointers++ < MAX_POINTERS)
		consider(queue, word, NULL);
}

// A writer has no pointer to the node before it, so one on the heap is found only through a thread.
static void seek_heap_nodes(struct queue *queue)
{
	vec_each (task, &queue->process->tasks) {
		struct extent stack = tbb_live_stack(*task);
		each_word (word, queue->process->target, stack.start, stack.end, sizeof(uint64_t))
			consider_pointer(queue, *task, word.value);
		vec_each (frame, &(*task)->trace.frames)
			for (int i = 0; i < MAX_SAVED_REGISTERS; i++)
				if (frame->known >> i & 1)
					consider_pointer(queue, *task, frame->saved[i]);
	}
}

static bool is_waiting(const struct queue *queue, const struct member *member)
{
	vec_each (task, &queue->process->tasks)
		if (tbb_waits_with(*task, queue->lock, member->address))
			return true;
	return false;
}

// From the tail towards the head, for as far as nodes are known. False if the queue is torn.
static bool walk_back(struct queue *queue, uint64_t tail)
{
	queue->members.count = 0;
	for (uint64_t at = tail, after = 0; at && queue->members.count < LONGEST_QUEUE;) {
		consider(queue, at, NULL);
		const struct member *here = NULL;
		size_t before_count = 0;
		uint64_t before = 0;
		vec_each (member, &queue->seen) {
			if (member->address == at)
				here = member;
			if (member->node.next == at) {
				before = member->address;
				before_count++;
			}
		}
		if (!here || here->node.next != after ||
		    (before_count > 1 && here->node.state == WRITER))
			return false;
		vec_push(&queue->members, *here);
		after = at;
		at = here->node.state == WRITER ? before : here->node.previous;
	}
	return queue->members.count < LONGEST_QUEUE;
}

static bool reaches_holder(const struct queue *queue)
{
	const struct member *head = vec_last(&queue->members);
	return head->node.state == ACTIVE_READER ||
	       (head->node.state == WRITER && !is_waiting(queue, head));
}

// The one thread whose code goes on to release a node that is on no stack.
static const struct task *releaser_of(const struct queue *queue, uint64_t node, long *steps)
{
	struct lock_rule rule = {0};
	const struct task *found = NULL;
	rule_calls(&rule, node, NULL, RELEASE_CALL);
	vec_each (task, &queue->process->tasks) {
		if (*steps <= 0)
			return NULL;
		if (!infer_hold(*task, &(struct sought_lock){&rule, node, sizeof(struct node)},
				false, steps)
			     .holds)
			continue;
		if (found)
			return NULL;
		found = *task;
	}
	return found;
}

static void name_holders(const struct queue *queue, struct reading *ret)
{
	long steps = STEPS_FOR_HEAP_NODES;
	size_t readers = 0;
	ret->more_holders = false;
	for (size_t i = queue->members.count; i-- > 0;) {
		const struct member *member = &queue->members.at[i];
		bool reads = member->node.state == ACTIVE_READER;
		if (!reads && readers)
			break;
		enum lock_mode mode = reads ? MODE_SHARED : MODE_EXCLUSIVE;
		const struct task *task =
			member->task ?: releaser_of(queue, member->address, &steps);
		// A reader may have got in since we saw it wait.
		if (!task || tbb_waits_with(task, queue->lock, member->address))
			ret->more_holders = true;
		else if (member->task)
			vec_push(&ret->claims,
				 (struct claim){.inner_tid = task->sample.inner_tid, .mode = mode});
		else
			reading_infer(
				ret, task, mode,
				"its code goes on to release a node at the head of the queue");
		if (!reads)
			return;
		readers++;
	}
	reading_note(ret, "%zu reader%s", readers, plural(readers));
}

// Inference may stop threads for their registers. That finds who releases the head's node; or, if
// the head is unknown, gives the next sample more pointers to try.
static void seek_releaser(const struct queue *queue, struct reading *ret)
{
	const struct member *head = vec_last(&queue->members);
	unsigned readers = 0;
	vec_each (member, &queue->members)
		readers += member->node.state == ACTIVE_READER;
	rule_calls(reading_seek(ret, 0, 0, head->address, readers ?: 1,
				readers ? MODE_SHARED : MODE_EXCLUSIVE),
		   reaches_holder(queue) ? head->address : queue->lock->address, NULL,
		   RELEASE_CALL);
}

static bool is_unchanged(const struct queue *queue)
{
	struct node now;
	vec_each (member, &queue->members)
		if (!read_node(queue->process->target, member->address, queue->lock->address,
			       &now) ||
		    now.next != member->node.next || now.state != member->node.state ||
		    now.going != member->node.going)
			return false;
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct process_state *process = ret->process;
	if (!image)
		return;
	uint64_t tail = image_u64(image, 0) & POINTER_BITS;
	ret->state = tail ? LOCK_HELD : LOCK_FREE;
	if (!tail)
		return;
	struct queue queue = {.process = process, .lock = wait};
	struct sightings nodes = tbb_find_on_stacks(process, wait->address);
	vec_each (node, &nodes.all)
		consider(&queue, node->address, node->task);
	vec_each (task, &process->tasks)
		if (tbb_waits_with(*task, wait, (*task)->wait.partner))
			consider(&queue, (*task)->wait.partner, NULL);
	bool whole = walk_back(&queue, tail);
	if (whole && !reaches_holder(&queue)) {
		seek_heap_nodes(&queue);
		whole = walk_back(&queue, tail);
	}
	ret->more_holders = true;
	vec_each (member, &queue.members)
		ret->progress = hash_mix(ret->progress, member->address + member->node.state);
	whole = whole && is_unchanged(&queue);
	if (!whole)
		reading_note(ret, "its queue is changing, or is damaged");
	else if (!reaches_holder(&queue))
		reading_note(ret, "the head of its queue was not found");
	else
		name_holders(&queue, ret);
	if (whole && !ret->claims.count &&
	    (!vec_last(&queue.members)->task || !reaches_holder(&queue)))
		seek_releaser(&queue, ret);
	vec_free(&nodes.all);
	vec_free(&queue.seen);
	vec_free(&queue.members);
}

const struct lock_family tbb_queue_rw = {.needs_64_bits = true,
					 .entry_points = ACQUIRE_CALLS,
					 .depth = 3,
					 .recognise = recognise,
					 .read = inspect};
