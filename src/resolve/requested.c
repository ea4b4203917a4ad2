#include "resolve/requested.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "binary/ranges.h"
#include "scan/scan.h"
#include "symbols/lookup.h"

enum { CONDVAR_BYTES = 48 };

struct followed_lock {
	uint64_t address;
	const struct lock_kind *declared; // its kind, from DWARF or the size of its symbol
	const struct lock_kind *seen;	  // its kind, when its memory last showed one
	struct wait waited;		  // as a waiter last saw it
};

struct requested {
	VEC(struct followed_lock) followed;
	struct scan scan;
	bool complete;	     // every --lock is in followed
	unsigned generation; // of the mappings in which they were last searched for
};

// "0x7f3a10", or a label that ends in one: "mutex 0x7f3a10", "Account::mu@0x7f3a10".
static bool parse_address(const char *text, uint64_t *ret)
{
	const char *start = strrchr(text, '@') ?: strrchr(text, ' ');
	start = start ? start + 1 : text;
	char *end;
	errno = 0;
	*ret = strtoull(start, &end, 16);
	return strncasecmp(start, "0x", 2) == 0 && !*end && !errno;
}

// "/dev/shm/queue+0x40", as a lock in shared memory is named.
static void find_in_shared_memory(const struct target *target, const char *text, address_list *ret)
{
	const char *plus = strrchr(text, '+');
	uint64_t offset;
	if (!plus || !parse_address(plus + 1, &offset))
		return;
	AUTO_FREE char *path = format_string("%.*s", (int)(plus - text), text);
	vec_each (mapping, &target->mappings)
		if (mapping->shared && offset - mapping->offset < mapping->end - mapping->start &&
		    strcmp(mapping->path, strcmp(path, "shared memory") ? path : "/dev/zero") == 0)
			vec_push(ret, mapping->start + offset - mapping->offset);
}

static struct error *locate(struct process_state *process, const char *text, address_list *ret)
{
	uint64_t address;
	if (!parse_address(text, &address)) {
		if (isdigit((unsigned char)*text))
			return error_create(EINVAL,
					    "write an address in hex, as in 0x55d0c0df40a8");
		size_t before = ret->count;
		find_in_shared_memory(process->target, text, ret);
		return ret->count > before
			       ? NULL
			       : symbols_look_up(process->symbols, process->target, text, ret);
	}
	const struct mapping *mapping = target_mapping(process->target, address);
	if (!mapping || !mapping->readable || !mapping->writable || address % sizeof(int) ||
	    (starts_with(mapping->path, "/dev/") &&
	     !name_matches(mapping->path, "/dev/zero /dev/shm/*")))
		return error_create(EFAULT,
				    "no lock can be at 0x%" PRIx64 " in process %d: it is not "
				    "aligned, writable memory; addresses change from run to run",
				    address, process->target->pid);
	vec_push(ret, address);
	return NULL;
}

// Keeps the latest reason why options.locks[lock] was not found, until it has been. Locks must
// first come in order.
static bool locate_option(struct resolver *resolver, struct process_state *process, size_t lock,
			  address_list *ret)
{
	struct error *error = locate(process, resolver->options.locks[lock], ret);
	bool is_first = lock == resolver->lock_misses.count, found = !error;
	if (is_first)
		vec_push(&resolver->lock_misses, NULL);
	struct error **miss = &resolver->lock_misses.at[lock];
	if (is_first || *miss) {
		error_destroy(*miss);
		*miss = error;
	} else {
		error_destroy(error);
	}
	return found;
}

struct error *requested_check(struct resolver *resolver)
{
	for (size_t i = 0; i < resolver->options.lock_count; i++) {
		address_list addresses = {0};
		// Backwards, so that the reason given is the first process's.
		for (size_t at = resolver->processes.count; at-- > 0;)
			locate_option(resolver, &resolver->processes.at[at]->state, i, &addresses);
		vec_free(&addresses);
		if (requested_why_never_found(resolver, i))
			return error_create(resolver->lock_misses.at[i]->code, "--lock %s: %s",
					    resolver->options.locks[i],
					    requested_why_never_found(resolver, i));
	}
	return NULL;
}

static const struct lock_kind *declared_kind(const struct process_state *process, uint64_t address)
{
	struct symbols *symbols = process->symbols;
	const struct lock_kind *kind = symbols_declared(symbols, address).kind;
	struct elf_symbol object;
	if (kind || !symbols_object(symbols, address, &object) || object.address != address)
		return kind;
	return object.size == mutex_size(process) && object.size != CONDVAR_BYTES ? &kind_mutex
										  : NULL;
}

static void add_request(struct resolver_process *process, uint64_t address)
{
	vec_each (followed, &process->requested->followed)
		if (followed->address == address)
			return;
	const struct lock_kind *declared = declared_kind(&process->state, address);
	vec_push(&process->requested->followed,
		 (struct followed_lock){.address = address, .declared = declared});
}

static void find_named(struct resolver *resolver, struct resolver_process *process)
{
	process->requested->generation = process->state.target->generation;
	process->requested->complete = true;
	for (size_t i = 0; i < resolver->options.lock_count; i++) {
		address_list addresses = {0};
		process->requested->complete &=
			locate_option(resolver, &process->state, i, &addresses);
		vec_each (address, &addresses)
			add_request(process, *address);
		vec_free(&addresses);
	}
}

const char *requested_why_never_found(const struct resolver *resolver, size_t lock)
{
	return lock < resolver->lock_misses.count && resolver->lock_misses.at[lock]
		       ? resolver->lock_misses.at[lock]->message
		       : NULL;
}

void requested_destroy(struct requested *requested)
{
	if (!requested)
		return;
	vec_free(&requested->followed);
	scan_deinit(&requested->scan);
	free(requested);
}

static void add_followed(struct builder *builder, struct resolver_process *process,
			 struct followed_lock *followed)
{
	static const uint8_t blank[MAX_MUTEX_BYTES];
	size_t least = mutex_size(&process->state);
	uint8_t image[MAX_RWLOCK_BYTES] = {0};
	bool readable = target_read_some(process->state.target, followed->address, image,
					 sizeof(image)) >= least;
	bool is_blank = memcmp(image, blank, least) == 0;
	if (readable && !is_blank)
		followed->seen = guess_lock_kind(&process->state, image) ?: followed->seen;
	const struct lock_kind *kind = followed->declared ?: followed->seen;
	struct wait wait = followed->waited;
	if (!wait.family && (kind ? kind != &kind_other : is_blank))
		wait = wait_for_image(&process->state, kind ?: &kind_mutex, followed->address,
				      image);
	if (wait.family)
		builder_lock(builder, process, &wait)->lock->requested = true;
	if (!wait.family || (!kind && !followed->waited.family))
		snapshot_warn(
			builder->snapshot, "--lock: 0x%" PRIx64 " %s", followed->address,
			wait.family
				? "is all zeros, which any free lock may be; it is shown as a mutex"
				: "is no mutex or rwlock of glibc; it will be shown once a "
				  "thread waits for it");
}

static void add_found(struct builder *builder, struct resolver_process *process,
		      struct ranges *present)
{
	struct scan *scan = &process->requested->scan;
	if (scan->next_at == 0 ||
	    (builder->resolver->options.rescan && builder->resolver->now >= scan->next_at)) {
		process_remap(&process->state, builder->resolver->now);
		scan_for_locks(&process->state, scan);
	}
	vec_each (lock, &scan->found) {
		uint8_t image[MAX_RWLOCK_BYTES] = {0};
		size_t size = lock->kind != &kind_mutex ? rwlock_size(&process->state)
							: mutex_size(&process->state);
		if (ranges_find(present, lock->address) ||
		    !target_read(process->state.target, lock->address, image, size) ||
		    !found_lock_is_held(&process->state, lock, image))
			continue;
		struct wait wait =
			wait_for_image(&process->state, lock->kind, lock->address, image);
		builder_lock(builder, process, &wait);
	}
	if (scan->warning)
		snapshot_warn(builder->snapshot, "%s", scan->warning);
}

// What a waiter says of a lock is better than what we could guess, so its entry stands.
static void add_from_process(struct builder *builder, struct resolver_process *process)
{
	struct ranges present = {0};
	for (size_t i = 0; i < builder->entries.count; i++) {
		const struct lock_entry *entry = builder->entries.at[i];
		if (entry->process == process && entry->wait.address)
			ranges_add(&present, entry->wait.address, 1, i);
	}
	ranges_sort(&present);
	vec_each (followed, &process->requested->followed) {
		const struct range *waited = ranges_find(&present, followed->address);
		if (waited)
			followed->waited = builder->entries.at[waited->value]->wait;
		add_followed(builder, process, followed);
	}
	if (builder->resolver->options.all_locks)
		add_found(builder, process, &present);
	ranges_deinit(&present);
}

void add_requested_locks(struct builder *builder)
{
	const struct resolver_options *options = &builder->resolver->options;
	if (!options->all_locks && !options->lock_count)
		return;
	vec_each (each, &builder->resolver->processes) {
		struct resolver_process *process = *each;
		if (process->followed)
			continue;
		bool is_new = !process->requested;
		if (is_new)
			process->requested = allocate(1, sizeof(*process->requested));
		// The library that has a lock may be loaded later.
		if (is_new || (!process->requested->complete &&
			       process->requested->generation != process->state.target->generation))
			find_named(builder->resolver, process);
		add_from_process(builder, process);
	}
}
