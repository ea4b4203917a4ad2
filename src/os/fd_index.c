#include "os/fd_index.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

enum {
	MAX_RELATIVES = 64,
	MAX_ANCESTORS = 64,
	MAX_LISTINGS = 8,
	REST_FACTOR = 50,
	IDLE_REST_FACTOR = 400
};
static const double SEARCH_LIFE_S = 0.2, SWEEP_LIFE_S = 1, BUDGET_S = 2, UNUSED_S = 5;

struct descriptor {
	uint64_t inode;
	int fd;
};

// One process's pipes and files.
struct table {
	UT_hash_handle hh;
	pid_t pid, tid;
	pid_t parent, group; // of a hidden one
	bool hidden;	     // we may not read its descriptors, or not all in time
	double read_at;
	VEC(struct descriptor) descriptors; // by inode
};

struct search {
	UT_hash_handle hh;
	uint64_t key;
	double expires, used_at;
	unsigned sweeps; // as when it was made
	enum reach reach;
	struct openings openings;
	struct sharers sharers;
};

struct census {
	struct table *tables;
	struct search *searches;
	double now; // when this look began
	double swept_at, sweep_expires, tidied_at;
	unsigned sweeps;
	bool swept_all;
};

struct census *census_create(void)
{
	return allocate(1, sizeof(struct census));
}

static void destroy_table(struct table *table)
{
	vec_free(&table->descriptors);
	free(table);
}

static void destroy_search(struct search *search)
{
	vec_free(&search->openings.list);
	vec_free(&search->sharers.mapping);
	vec_free(&search->sharers.unreadable);
	free(search);
}

void census_destroy(struct census *census)
{
	hash_destroy(census->tables, destroy_table);
	hash_destroy(census->searches, destroy_search);
	free(census);
}

double work_done(void)
{
	struct timespec used = {0};
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

double repeat_after(double work_before, double soonest_s)
{
	return clock_now() + fmax(soonest_s, REST_FACTOR * (work_done() - work_before));
}

void census_begin_look(struct census *census, double now)
{
	census->now = now;
	if (now - census->tidied_at < UNUSED_S)
		return;
	struct search *search, *next_search;
	HASH_ITER (hh, census->searches, search, next_search) {
		if (search->used_at < census->tidied_at) {
			HASH_DEL(census->searches, search);
			destroy_search(search);
		}
	}
	// Sweeps clear out the dead; without them, short-lived relatives would pile up.
	if (now > census->sweep_expires + UNUSED_S) {
		hash_destroy(census->tables, destroy_table);
		census->swept_all = false;
	}
	census->tidied_at = now;
}

// 0 for what is neither a pipe nor a file. Where fdinfo has the number, the file is not touched.
static uint64_t inode_of(pid_t tid, int fd)
{
	char text[256];
	if (!proc_fd_path(tid, fd, text, sizeof(text)))
		return 0;
	if (starts_with(text, "pipe:["))
		return strtoull(text + strlen("pipe:["), NULL, 10);
	if (text[0] != '/')
		return 0;
	proc_read(AT_FDCWD, text, sizeof(text), "/proc/%d/fdinfo/%d", tid, fd);
	const char *number = proc_field(text, "ino");
	struct open_file file;
	return number				? strtoull(number, NULL, 10)
	       : proc_open_file(tid, fd, &file) ? file.id.inode
						: 0;
}

static int compare_descriptors(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;
	return COMPARE(a->inode, b->inode) ?: COMPARE(a->fd, b->fd);
}

static void mark_hidden(struct table *table)
{
	struct proc_stat stat;
	table->hidden = proc_read_stat(AT_FDCWD, table->pid, &stat) && !stat.kernel_thread &&
			!(strchr("ZX", stat.state) && stat.threads <= 1);
	table->parent = table->hidden ? stat.parent : 0;
	table->group = getpgid(table->pid);
}

static void fill_table(struct table *table, double deadline)
{
	pid_list fds = {0};
	table->descriptors.count = 0;
	table->tid = table->pid;
	table->hidden = false;
	// A main thread that has exited shows no descriptors.
	if (!proc_list_path(&fds, "/proc/%d/fd", table->pid) || !fds.count) {
		if (proc_list_path(&fds, "/proc/%d/task", table->pid) && fds.count)
			table->tid = *vec_last(&fds) != table->pid ? *vec_last(&fds) : fds.at[0];
		if (!proc_list_path(&fds, "/proc/%d/fd", table->tid))
			mark_hidden(table);
	}
	for (size_t i = 0; i < fds.count && !table->hidden; i++) {
		errno = 0;
		uint64_t inode = inode_of(table->tid, fds.at[i]);
		if (inode)
			vec_push(&table->descriptors, (struct descriptor){inode, fds.at[i]});
		if (errno == EACCES || errno == EPERM || errno == EMFILE || clock_now() > deadline)
			mark_hidden(table);
	}
	vec_sort(&table->descriptors, compare_descriptors);
	vec_free(&fds);
}

// The table of a process, read no earlier than since.
static struct table *table_of(struct census *census, pid_t pid, double since, double deadline)
{
	struct table *table;
	HASH_FIND(hh, census->tables, &pid, sizeof(pid), table);
	if (!table) {
		table = allocate(1, sizeof(*table));
		table->pid = pid;
		HASH_ADD(hh, census->tables, pid, sizeof(pid), table);
	}
	if (table->read_at < since) {
		table->read_at = clock_now();
		fill_table(table, deadline);
	}
	return table;
}

static void sweep(struct census *census)
{
	double work = work_done(), start = clock_now(), deadline = start + BUDGET_S;
	pid_list pids = {0};
	bool listed = true, any_new = true;
	// A process may fork and exit while we read, so list again until nobody is new.
	for (int round = 0; round < MAX_LISTINGS && any_new && listed; round++) {
		double listed_at = clock_now();
		listed = proc_list_path(&pids, "/proc");
		any_new = false;
		for (size_t i = 0; i < pids.count && listed; i++) {
			any_new |=
				table_of(census, pids.at[i], start, deadline)->read_at >= listed_at;
			listed = clock_now() < deadline;
		}
	}
	vec_free(&pids);
	struct table *table, *next;
	HASH_ITER (hh, census->tables, table, next) {
		if (table->read_at < start) {
			HASH_DEL(census->tables, table);
			destroy_table(table);
		}
	}
	census->swept_all = listed && !any_new;
	census->swept_at = census->now;
	census->sweep_expires = repeat_after(work, SWEEP_LIFE_S);
	census->sweeps++;
}

void census_sweep(struct census *census)
{
	sweep(census);
	for (struct search *search = census->searches; search; search = search->hh.next)
		search->reach = REACH_HOST;
}

double census_swept_at(const struct census *census)
{
	return census->swept_at;
}

void census_predate_sweep(struct census *census)
{
	census->swept_at = fmin(census->swept_at, nextafter(census->now, 0));
}

static void collect(const struct table *table, struct file_id id, opening_list *ret)
{
	size_t low = 0, high = table->descriptors.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (table->descriptors.at[middle].inode < id.inode)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < table->descriptors.count && table->descriptors.at[low].inode == id.inode;
	     low++)
		vec_push(ret,
			 (struct opening){table->pid, table->tid, table->descriptors.at[low].fd});
}

void census_own_openings(struct census *census, pid_t pid, struct file_id file, opening_list *ret)
{
	collect(table_of(census, pid, census->now, clock_now() + BUDGET_S), file, ret);
}

static pid_t parent_of(pid_t pid)
{
	struct proc_stat stat;
	return proc_read_stat(AT_FDCWD, pid, &stat) ? stat.parent : 0;
}

static struct search *search_for(struct census *census, uint64_t key)
{
	struct search *search;
	HASH_FIND(hh, census->searches, &key, sizeof(key), search);
	if (!search) {
		search = allocate(1, sizeof(*search));
		search->key = key;
		HASH_ADD(hh, census->searches, key, sizeof(key), search);
	}
	search->used_at = census->now;
	return search;
}

// Itself, its descendants, its parent and its siblings. Listed once a look, for all its files.
static const pid_list *relatives_of(struct census *census, pid_t pid)
{
	struct search *search = search_for(census, hash_mix(0, (uint64_t)pid));
	pid_list *relatives = &search->sharers.mapping;
	if (search->expires > census->now)
		return relatives;
	search->expires = nextafter(census->now, INFINITY);
	relatives->count = 0;
	vec_push(relatives, pid);
	proc_add_descendants(relatives, MAX_RELATIVES / 2);
	pid_t parent = parent_of(pid);
	pid_list siblings = {0};
	if (parent) {
		vec_push(relatives, parent);
		proc_children(parent, &siblings);
	}
	for (size_t i = siblings.count; i-- > 0 && relatives->count < MAX_RELATIVES;)
		if (siblings.at[i] != pid)
			vec_push(relatives, siblings.at[i]);
	vec_free(&siblings);
	return relatives;
}

static bool is_ancestor(pid_t ancestor, pid_t pid)
{
	for (int steps = 0; pid && pid != ancestor && steps < MAX_ANCESTORS; steps++)
		pid = parent_of(pid);
	return pid == ancestor;
}

// An ordinary user can never read root's daemons, and they must not spoil every proof. What our
// own user opened reaches another user by inheritance: within the job, or from a parent with it.
static bool could_have_it(const struct table *hidden, pid_t pid, const struct open_file *file,
			  const opening_list *found)
{
	if (file->owner != geteuid())
		return true;
	vec_each (opening, found)
		if (opening->pid == hidden->parent || opening->pid == hidden->pid)
			return true;
	return hidden->group == getpgid(pid) && !is_ancestor(hidden->pid, pid);
}

const struct openings *census_openings(struct census *census, pid_t pid,
				       const struct open_file *file, enum reach reach)
{
	struct search *search =
		search_for(census, hash_mix(hash_mix(1, file->id.device), file->id.inode));
	struct openings *found = &search->openings;
	if (reach == REACH_HOST && census->now >= census->sweep_expires)
		sweep(census);
	if (census->now < search->expires && reach <= search->reach &&
	    search->sweeps == census->sweeps)
		return found;
	double work = work_done(), start = clock_now();
	search->reach = reach > search->reach ? reach : search->reach;
	found->list.count = 0;
	vec_each (relative, relatives_of(census, pid)) {
		struct table *table = table_of(census, *relative, census->now, start + BUDGET_S);
		if (search->reach == REACH_RELATIVES)
			collect(table, file->id, &found->list);
	}
	found->whole = search->reach == REACH_HOST && census->swept_all;
	if (search->reach == REACH_HOST)
		for (struct table *table = census->tables; table; table = table->hh.next)
			collect(table, file->id, &found->list);
	for (struct table *table = census->tables; table && found->whole; table = table->hh.next)
		found->whole = !table->hidden || !could_have_it(table, pid, file, &found->list);
	search->sweeps = census->sweeps;
	// Relatives are searched for every idle pipe, and no proof rests on what that finds.
	search->expires = search->reach == REACH_HOST
				  ? repeat_after(work, SEARCH_LIFE_S)
				  : clock_now() + fmax(SEARCH_LIFE_S,
						       IDLE_REST_FACTOR * (work_done() - work));
	return found;
}

struct sharers *census_foreign_sharers(struct census *census, struct file_id file, uint64_t offset,
				       bool afresh)
{
	struct search *search = search_for(
		census, hash_mix(hash_mix(hash_mix(2, file.device), file.inode), offset / 4096));
	struct sharers *found = &search->sharers;
	if (!afresh && census->now < search->expires)
		return found;
	double work = work_done(), start = clock_now();
	pid_list pids = {0};
	found->mapping.count = found->unreadable.count = 0;
	found->absent = 0;
	found->whole = proc_list_path(&pids, "/proc");
	for (size_t i = 0; i < pids.count && found->whole; i++) {
		AUTO_FREE char *status = proc_status(pids.at[i]);
		if (status && proc_inner_id(status)) {
			// Without a main thread, its map reads as empty.
			enum mapped mapped = proc_field(status, "VmSize")
						     ? proc_maps_shared(pids.at[i], file, offset)
						     : MAPPED_UNKNOWN;
			if (mapped == MAPPED_YES)
				vec_push(&found->mapping, pids.at[i]);
			else if (mapped == MAPPED_UNKNOWN)
				vec_push(&found->unreadable, pids.at[i]);
		}
		found->whole = clock_now() < start + BUDGET_S;
	}
	vec_free(&pids);
	search->expires = repeat_after(work, SWEEP_LIFE_S);
	return found;
}
