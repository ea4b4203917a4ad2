// The small locks that glibc takes for itself: one word, which is 0, 1, or 2 when contended.
// Only the list of open streams records an owner. They are named after what they guard, as are its
// own mutexes and rwlocks.
#include <stdio.h>

#include "base/intern.h"
#include "base/text.h"
#include "infer/dry_run.h"
#include "locks/glibc/frames.h"
#include "locks/glibc/mutex.h"
#include "locks/glibc/thread.h"

static const char STDIO_LIST_LOCK[] = "stdio list lock";
static const char STACK_CACHE_LOCK[] = "thread stack cache lock";

static const struct guard {
	const char *name;
	const char *anchor;    // a public function whose first atomic instruction takes this lock
	const char *functions; // public functions that lead to it
} guards[] = {
	{STDIO_LIST_LOCK, "_IO_list_lock", "IO_link_in IO_un_link IO_flush_all* IO_list_lock"},
	{"time zone lock", "tzset",
	 "tzset tz_convert localtime localtime_r gmtime gmtime_r mktime timegm ctime ctime_r "
	 "strftime* wcsftime*"},
	{"environment lock", "clearenv", "setenv unsetenv putenv clearenv add_to_environ"},
	{"atexit lock", NULL,
	 "exit quick_exit atexit on_exit __cxa_atexit __cxa_at_quick_exit cxa_finalize "
	 "internal_atexit run_exit_handlers"},
	{"random lock", "random", "random rand srandom srand initstate setstate"},
	{"syslog lock", "closelog", "syslog* vsyslog* openlog closelog setlogmask"},
	{"fork handlers lock", "__register_atfork", "fork register_atfork unregister_atfork"},
	{"message catalogue lock", NULL,
	 "dcgettext dcngettext dcigettext textdomain bindtextdomain bind_textdomain_codeset"},
	{"character set lock", NULL, "iconv_open iconv_close gconv_*"},
	{"locale lock", NULL, "setlocale newlocale duplocale freelocale"},
	{"malloc arena list lock", NULL,
	 "malloc calloc realloc free memalign posix_memalign aligned_alloc arena_get2"},
	{STACK_CACHE_LOCK, NULL,
	 "pthread_create pthread_join pthread_detach nptl_setxid nptl_free_tcb free_tcb"},
	{"thread attributes lock", NULL, "pthread_getattr_default_np pthread_setattr_default_np"},
	{"directory stream lock", NULL,
	 "readdir readdir64 readdir_r readdir64_r seekdir telldir rewinddir"},
	{"name service lock", NULL,
	 "nss_* getpw* getgr* getsp* gethost* getserv* getproto* getnet* getaddrinfo getnameinfo "
	 "initgroups setpwent endpwent setgrent endgrent"},
	{"resolver lock", NULL, "res_* resolv_*"},
	{"regex lock", NULL, "regexec re_search* re_match*"},
	{"popen list lock", NULL, "popen IO_proc_open IO_proc_close"},
	{"system() lock", NULL, "system"},
	{"login records lock", NULL, "getut* setut* endut* pututline pututxline utmpname"},
	{"named semaphores lock", NULL, "sem_open sem_close"},
	{"asynchronous I/O lock", NULL, "aio_* lio_listio*"},
	{"abort lock", NULL, "abort"},
	{"condvar's inner lock", NULL, "pthread_cond_*"},
	{"rwlock's inner lock", NULL, "pthread_rwlock_*"},
	{"barrier's inner lock", NULL, "pthread_barrier_*"},
};

// Each empty bin is a pair of pointers to two words before itself, and an arena has 127 bins.
static bool has_empty_bins(const struct process_state *process, uint64_t address)
{
	enum { ARENA_WORDS = 256, ENOUGH = 3 };
	uint8_t bytes[ARENA_WORDS * sizeof(uint64_t)];
	size_t word = pointer_size(process);
	int empty = 0;
	if (address % word || !target_read(process->target, address, bytes, ARENA_WORDS * word))
		return false;
	for (size_t at = 2 * word; at + word < ARENA_WORDS * word; at += word) {
		uint64_t next = image_pointer(process, bytes, at);
		empty += next == address + at - 2 * word &&
			 image_pointer(process, bytes, at + word) == next;
	}
	return empty >= ENOUGH;
}

static const char *arena_name(struct process_state *process, uint64_t address)
{
	enum { PAGE = 4096, MAX_HEAP_HEADER = 64 };
	// Any but the main arena follows the header of its first heap, which points to it.
	if (address % PAGE <= MAX_HEAP_HEADER &&
	    pointer_at(process, address - address % PAGE) == address)
		return "malloc arena";
	return target_module(process->target, address) && has_empty_bins(process, address)
		       ? "malloc main arena"
		       : NULL;
}

// One call can take several locks, as fork does, so the address says more than the stack.
static const char *name_by_address(struct process_state *process, uint64_t address)
{
	static const char question;
	const struct module *module = target_module(process->target, address);
	uint64_t name = 0;
	if (!module || code_recall(&process->code, &question, address, &name))
		return (const char *)name;
	for (size_t i = 0; i < ARRAY_SIZE(guards) && !name; i++)
		if (guards[i].anchor &&
		    first_lock_taken(process, address, guards[i].anchor) == address)
			name = (uintptr_t)guards[i].name;
	return (const char *)code_remember(&process->code, &question, address, name);
}

static const char *name_by_stack(const struct site *site, unsigned first)
{
	unsigned depth = site_glibc_depth(site);
	for (unsigned frame = first; frame < depth; frame++)
		for (size_t i = 0; i < ARRAY_SIZE(guards); i++)
			if (site_frame_is(site, frame, guards[i].functions))
				return guards[i].name;
	return NULL;
}

static bool is_in_loader(const struct process_state *process, uint64_t address)
{
	const struct module *module = target_module(process->target, address);
	return module && name_matches(module->name, "ld-linux* ld-2.*");
}

static const char *guard_name(const struct site *site, uint64_t address)
{
	struct process_state *process = site->process;
	if (is_in_loader(process, address))
		return STACK_CACHE_LOCK;
	// A new thread waits on this one until pthread_create has applied its attributes.
	if (thread_block_around(process->target, address))
		return "thread descriptor lock";
	return name_by_address(process, address) ?: name_by_stack(site, site->first);
}

// The loader keeps its recursive mutexes side by side, at an offset that each release changes.
static const char *loader_lock_name(const struct process_state *process, uint64_t address)
{
	static const char *const names[] = {"loader lock", "loader list lock", "loader TLS lock"};
	struct mutex_image mutex;
	size_t index = 0;
	while (index + 1 < ARRAY_SIZE(names) &&
	       mutex_read(process, address - (index + 1) * mutex_size(process), &mutex) &&
	       mutex.kind == MUTEX_RECURSIVE)
		index++;
	return names[index];
}

// Always false: the wait stays with its family.
static bool name_own_lock(const struct site *site, struct wait *wait)
{
	if ((wait->family == &glibc_mutex || wait->family == &glibc_rwlock) &&
	    glibc_contains(site->process, wait->address))
		wait->name = is_in_loader(site->process, wait->address)
				     ? loader_lock_name(site->process, wait->address)
				     : name_by_stack(site, site->frame + 1);
	return false;
}

const struct lock_family glibc_own_names = {.refine = name_own_lock};

static const char *name_after_call(const struct site *site)
{
	const char *call = site_glibc_call(site);
	if (!call || symbol_matches(call, "lll_*"))
		return NULL;
	char name[96];
	snprintf(name, sizeof(name), "libc lock in %s", call);
	return intern(name);
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	if (!site_waits_like_small_lock(site))
		return false;
	bool in_glibc = site_waits_in_glibc(site);
	if (!in_glibc && !site_is_nameless(site))
		return false;
	ret->kind = &kind_libc_lock;
	ret->address = site->futex.address;
	ret->name = arena_name(site->process, ret->address);
	if (!ret->name && !in_glibc)
		return false;
	if (!ret->name)
		ret->name = guard_name(site, ret->address) ?: name_after_call(site);
	ret->size =
		ret->name == STDIO_LIST_LOCK ? owned_lock_size(site->process) : sizeof(uint32_t);
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (wait->size == owned_lock_size(ret->process)) {
		glibc_read_owned_lock(wait, image, ret);
		return;
	}
	uint32_t word = image_u32(image, 0);
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (word > 2)
		reading_invalid(ret, "not a lock: word=0x%x", word);
	else if (word)
		reading_seek(ret, wait->address, sizeof(word), word, 1, MODE_EXCLUSIVE)->internal =
			true;
}

const struct lock_family glibc_internal = {
	.recognise_nameless = recognise_nameless, .needs_image = true, .read = inspect};
