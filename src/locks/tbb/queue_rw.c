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

struct probe {
	struct explorer explorer; // first, for the cast below
	struct member waiter;
};

// A new node waits for its flag. One that upgrades waits for its neighbours to change its links.
static bool is_polled(const struct task *task, uint64_t address, size_t field, struct member *ret)
{
	struct target *target = task->process->target;
	struct node node, last;
	uint64_t at = address - field, tail;
	if (at % sizeof(at) || !task_read(task, at, &node, sizeof(node)) || !is_node(&node))
		return false;
	bool waits = field == offsetof(struct node, going)
			     ? !node.going && node.state != ACTIVE_READER
			     : node.state & UPGRADING;
	if (!waits || !target_read_pointer(target, node.mutex, &tail) ||
	    !read_node(target, tail & POINTER_BITS, node.mutex, &last))
		return false;
	*ret = (struct member){at, node, task};
	return true;
}

static enum action poll_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	static const struct {
		size_t offset, size;
	} fields[] = {{offsetof(struct node, going), sizeof(uint8_t)},
		      {offsetof(struct node, previous), sizeof(uint64_t)},
		      {offsetof(struct node, next), sizeof(uint64_t)}};
	if (tbb_is_more_than_polling(machine, effect))
		return STOP_AGAINST;
	for (size_t i = 0; effect->reads && i < ARRAY_SIZE(fields); i++)
		if (effect->read_address.known == 8 && effect->read_size == fields[i].size &&
		    is_polled(explorer->world.task, effect->read_address.bits, fields[i].offset,
			      &((struct probe *)explorer)->waiter))
			return STOP_FOUND;
	return GO_ON;
}

static enum action poll_call(struct explorer *explorer, struct machine *machine,
			     struct callee callee)
{
	(void)machine;
	struct target *target = explorer->world.code->target;
	return target_module(target, callee.address) == target_module(target, explorer->site)
		       ? GO_ON
		       : SKIP_CALL;
}

static const struct question poll_question = {.on_effect = poll_effect, .on_call = poll_call};

// A writer that holds the lock has a node just like that of one that waits, and the registers may
// point to either. Only the code tells which is the thread's own.
static bool recognise(const struct site *site, struct wait *ret)
{
	if (!site_is_on_cpu(site))
		return false;
	struct probe probe = {0};
	explorer_init(&probe.explorer, &poll_question, site->task, STEPS_TO_POLL);
	tbb_run_ahead(&probe.explorer, tbb_is_yielding(site));
	const struct node *node = &probe.waiter.node;
	if (!probe.waiter.address)
		return false;
	wait_on(ret, &kind_queuing_rwlock, node->mutex, sizeof(uint64_t));
	ret->partner = probe.waiter.address;
	ret->detail = "tbb::queuing_rw_mutex";
	ret->mode = node->state & (READER | READER_AND_NEXT) ? MODE_SHARED : MODE_EXCLUSIVE;
	ret->spinning = ret->polling = true;
	return true;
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
