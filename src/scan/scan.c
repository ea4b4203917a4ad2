#include "scan/scan.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "process/thread_block.h"
#include "scan/heap_walk.h"
#include "symbols/lookup.h"
#include "symbols/runtime.h"

enum { BUDGET_MIB = 2048, BUDGET_S = 2, MAX_FOUND = 10000 };
enum { LARGEST_GUARD = 1 << 20, CONTROL_BLOCK_REACH = 4096, SMALL_ID = 16, NEIGHBOURHOOD = 64 };
static const double REPEAT_S = 2, REST_PER_SCAN = 20;

struct region {
	const struct mapping *mapping;
	uint64_t start;
	bool is_static;
};

struct scanner {
	struct process_state *process;
	struct scan *scan;
	struct resident resident;
	struct heap_walk heap;
	double deadline;
	VEC(struct region) regions;
	uint8_t bytes[RESIDENT_WINDOW + MAX_RWLOCK_BYTES];
};

static bool is_plain_memory(struct target *target, const struct mapping *mapping)
{
	const char *path = mapping->path;
	if (!mapping->readable || !mapping->writable)
		return false;
	if (!*path || target_module(target, mapping->start) ||
	    name_matches(path, "[heap] [stack*] [anon:* [anon_shmem:* /dev/zero /dev/shm/* "
			       "/memfd:* /SYSV* /anon_hugepage"))
		return true;
	if (*path != '/' || name_matches(path, "/dev/* /sys/* /proc/* /dmabuf*"))
		return false;
	AUTO_CLOSE int regular = target_open_path(target, path);
	return regular >= 0 || (mapping->deleted && mapping->shared);
}

static bool follows_guard(const struct target *target, const struct mapping *mapping)
{
	const struct mapping *guard = target_mapping(target, mapping->start - 1);
	return !*mapping->path && guard && !guard->readable && !*guard->path &&
	       guard->end - guard->start <= LARGEST_GUARD;
}

// glibc puts a thread's control block at the top of its stack.
static bool ends_in_control_block(struct scanner *scanner, const struct mapping *mapping)
{
	uint64_t start = mapping->end - CONTROL_BLOCK_REACH;
	return resident_skip(&scanner->resident, start, start + 1) == start &&
	       thread_block_find(scanner->process->target, start, mapping->end);
}

static int compare_regions(const void *left, const void *right)
{
	const struct region *a = left, *b = right;
	return COMPARE(b->is_static, a->is_static)
		       ?: COMPARE(a->mapping->end - a->start, b->mapping->end - b->start);
}

// Of a stack, only the part above its thread's stack pointer is alive.
static void choose_regions(struct scanner *scanner)
{
	struct target *target = scanner->process->target;
	AUTO_FREE uint64_t *lowest = allocate(target->mappings.count + 1, sizeof(*lowest));
	vec_each (task, &scanner->process->tasks) {
		vec_each (frame, &(*task)->trace.frames) {
			const struct mapping *stack = target_mapping(target, frame->sp);
			if (!stack)
				continue;
			uint64_t *sp = &lowest[stack - target->mappings.at];
			if (!*sp || frame->sp < *sp)
				*sp = frame->sp;
		}
	}
	vec_each (mapping, &target->mappings) {
		if (!is_plain_memory(target, mapping))
			continue;
		struct region region = {mapping, mapping->start,
					target_module(target, mapping->start)};
		uint64_t sp = lowest[mapping - target->mappings.at];
		if (starts_with(mapping->path, "[stack") ||
		    (follows_guard(target, mapping) &&
		     (sp || ends_in_control_block(scanner, mapping))))
			region.start = sp - sp % pointer_size(scanner->process);
		if (region.start)
			vec_push(&scanner->regions, region);
	}
	vec_sort(&scanner->regions, compare_regions);
}

bool found_lock_is_held(const struct process_state *process, const struct found_lock *lock,
			const uint8_t *image)
{
	enum likeness likeness = lock->kind == &kind_mutex ? mutex_likeness(process, image)
							   : rwlock_likeness(process, image);
	return likeness >= (lock->declared ? LIKE_HELD : LIKE_OWNED);
}

// In a container a thread's id can be 1, and a table of small numbers soon spells such a lock.
static bool is_among_small_numbers(const uint8_t *bytes, size_t at, size_t length, size_t size)
{
	enum { MOST_IN_A_LOCK = 6 };
	size_t nonzero = 0;
	for (size_t i = at - MIN(at, NEIGHBOURHOOD);
	     i + 4 <= MIN(size, at + length + NEIGHBOURHOOD); i += 4) {
		if (image_u32(bytes, i) >= SMALL_ID)
			return false;
		nonzero += image_u32(bytes, i) != 0;
	}
	return nonzero > MOST_IN_A_LOCK;
}

static void consider(struct scanner *scanner, const struct region *region, uint64_t address,
		     size_t at, size_t size)
{
	struct process_state *process = scanner->process;
	const uint8_t *image = scanner->bytes + at;
	enum likeness mutex = mutex_likeness(process, image);
	enum likeness rwlock =
		at + rwlock_size(process) <= size ? rwlock_likeness(process, image) : LIKE_NOTHING;
	bool convincing = MAX(mutex, rwlock) >= LIKE_OWNED;
	if (!convincing && (!region->is_static || (!mutex && !rwlock)))
		return;
	const struct module *module = target_module(process->target, address);
	struct declared declared = module && !is_runtime_module(module->name)
					   ? symbols_declared(process->symbols, address)
					   : (struct declared){0};
	struct found_lock lock = {address, rwlock > mutex ? &kind_rwlock : &kind_mutex, false};
	if (declared.kind && declared.kind != &kind_other)
		lock = (struct found_lock){address, declared.kind, true};
	else if (!convincing || declared.in_integers ||
		 is_among_small_numbers(scanner->bytes, at, mutex_size(process), size) ||
		 heap_walk_is_freed(&scanner->heap, address))
		return;
	if (found_lock_is_held(process, &lock, image))
		vec_push(&scanner->scan->found, lock);
}

// Since glibc 2.42 a stack's guard is no mapping, so stacks merge with each other and with whatever
// lies beside them. The record at the top of each says where it begins.
static void forget_dead_stack(struct scanner *scanner, uint64_t in_record)
{
	struct process_state *process = scanner->process;
	struct extent dead = thread_block_stack(process->target, in_record);
	if (!dead.end)
		return;
	vec_each (task, &process->tasks)
		vec_each (frame, &(*task)->trace.frames)
			if (frame->sp >= dead.start)
				dead.end = MIN(dead.end, frame->sp);
	size_t kept = 0;
	vec_each (lock, &scanner->scan->found)
		if (lock->address < dead.start || lock->address >= dead.end)
			scanner->scan->found.at[kept++] = *lock;
	scanner->scan->found.count = kept;
}

static bool is_within_budget(const struct scanner *scanner)
{
	return scanner->resident.bytes_read >> 20 < BUDGET_MIB && clock_now() < scanner->deadline &&
	       scanner->scan->found.count < MAX_FOUND;
}

// Returns the address that it got to.
static uint64_t scan_region(struct scanner *scanner, const struct region *region)
{
	uint64_t start = region->start, end = region->mapping->end;
	const struct libc_layout *libc = libc_layout(scanner->process);
	const size_t step = pointer_size(scanner->process), least = libc->mutex.size;
	// The walk may outlast the search a little, so that the last finds are checked too.
	heap_walk_init(&scanner->heap, scanner->process->target->arch, &scanner->resident,
		       region->mapping, scanner->deadline + 0.5);
	// Static data goes on from the file's last page into an anonymous mapping.
	const struct module *module = target_module(scanner->process->target, start);
	uint64_t limit = module && module->end > end ? module->end : end;
	while (start < end && is_within_budget(scanner)) {
		uint64_t resident = resident_skip(&scanner->resident, start, end);
		if (resident > start) {
			start = resident;
			continue;
		}
		size_t own = MIN(end - start, RESIDENT_WINDOW);
		size_t size = resident_read(&scanner->resident, start, scanner->bytes,
					    MIN(limit - start, own + MAX_RWLOCK_BYTES));
		own = MIN(own, size);
		// A page that was never touched reads as zeros, and a lock may end in one.
		if (size == own && start + size < limit) {
			memset(scanner->bytes + size, 0, MAX_RWLOCK_BYTES);
			size += region->is_static ? MAX_RWLOCK_BYTES : 0;
		}
		for (size_t at = 0; at < own && at + least <= size; at += step) {
			// Most memory fails here: it is zero, or has no small number at 16.
			uint64_t head = image_u64(scanner->bytes, at);
			if ((head || (region->is_static &&
				      image_u32(scanner->bytes, at + libc->rwlock.writer))) &&
			    image_u32(scanner->bytes, at + 16) <= UINT16_MAX &&
			    scanner->scan->found.count < MAX_FOUND)
				consider(scanner, region, start + at, at, size);
			// Every thread's record has a word that points to itself.
			if (image_pointer(scanner->process, scanner->bytes, at) == start + at &&
			    scanner->scan->found.count && !region->is_static)
				forget_dead_stack(scanner, start + at);
		}
		start += own ?: scanner->resident.page_size - start % scanner->resident.page_size;
	}
	return MIN(start, end);
}

void scan_for_locks(struct process_state *process, struct scan *scan)
{
	scan_deinit(scan);
	double began = clock_now();
	pid_t pid = process->target->pid;
	AUTO_FREE struct scanner *scanner = allocate(1, sizeof(*scanner));
	scanner->process = process;
	scanner->scan = scan;
	scanner->deadline = began + BUDGET_S;
	if (resident_init(&scanner->resident, process->target))
		choose_regions(scanner);
	else
		scan->warning =
			format_string("--all-locks did not search process %d: its pagemap, "
				      "which says what is safe to read, gave '%s'; use --lock",
				      pid, strerror(errno));
	uint64_t left = 0;
	vec_each (region, &scanner->regions)
		left += region->mapping->end -
			(is_within_budget(scanner) ? scan_region(scanner, region) : region->start);
	if (left || scan->found.count == MAX_FOUND)
		scan->warning = format_string(
			"--all-locks reached its budget of %d MiB, %d s or %d locks in process %d, "
			"and "
			"left %zu MiB of address space unsearched; follow a lock there with --lock",
			BUDGET_MIB, BUDGET_S, MAX_FOUND, pid, (size_t)(left >> 20));
	resident_deinit(&scanner->resident);
	vec_free(&scanner->regions);
	double ended = clock_now();
	scan->next_at = ended + fmax(REPEAT_S, REST_PER_SCAN * (ended - began));
}

void scan_deinit(struct scan *scan)
{
	vec_free(&scan->found);
	free(scan->warning);
	*scan = (struct scan){0};
}
