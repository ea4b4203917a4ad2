#include "os/fd_index.h"

#include <errno.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"

enum { MAX_RELATIVES = 64, MAX_LISTINGS = 8 };
// Relatives are searched for every idle pipe, and no proof rests on what that finds.
static const double IDLE_SHARE = 0.0025;
static const double SEARCH_LIFE_S = 0.2, SWEEP_LIFE_S = 1, BUDGET_S = 2, UNUSED_S = 5;

struct descriptor {
	uint64_t inode;
	int fd;
};

// One process's pipes, sockets and files.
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
	enum search_reach reach;
	struct openings openings;
	struct sharers sharers;
};

struct fd_index {
	struct table *tables;
	struct search *searches;
	double now; // when this pass began
	double swept_at, sweep_expires, tidied_at;
	unsigned sweeps;
	bool swept_all;
};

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

void fd_index_clear(struct host *host)
{
	if (!host->fd_index)
		return;
	hash_destroy(host->fd_index->tables, destroy_table);
	hash_destroy(host->fd_index->searches, destroy_search);
	free(host->fd_index);
	host->fd_index = NULL;
}

void fd_index_begin_pass(struct host *host, double now)
{
	if (!host->fd_index)
		host->fd_index = allocate(1, sizeof(struct fd_index));
	struct fd_index *index = host->fd_index;
	index->now = now;
	if (now - index->tidied_at < UNUSED_S)
		return;
	struct search *search, *next_search;
	HASH_ITER (hh, index->searches, search, next_search) {
		if (search->used_at < index->tidied_at) {
			HASH_DEL(index->searches, search);
			destroy_search(search);
		}
	}
	// Sweeps clear out the dead; without them, short-lived relatives would pile up.
	if (now > index->sweep_expires + UNUSED_S) {
		hash_destroy(index->tables, destroy_table);
		index->swept_all = false;
	}
	index->tidied_at = now;
}

// 0 for what is no pipe, socket or file. Where fdinfo has the number, the file is not touched.
static uint64_t inode_of(const struct host *host, pid_t tid, int fd)
{
	char text[256];
	if (!host_fd_path(host, tid, fd, text, sizeof(text)))
		return 0;
	if (starts_with(text, "pipe:[") || starts_with(text, "socket:["))
		return strtoull(strchr(text, '[') + 1, NULL, 10);
	if (text[0] != '/')
		return 0;
	AUTO_FREE char *info = host_fdinfo(host, tid, fd);
	if (proc_field(info, "tty-index"))
		return inode_of_master(proc_number(info, "tty-index", 0));
	const char *number = proc_field(info, "ino");
	struct open_file file;
	return number				      ? strtoull(number, NULL, 10)
	       : host_open_file(host, tid, fd, &file) ? file.id.inode
						      : 0;
}

static int compare_descriptors(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;
	return COMPARE(a->inode, b->inode) ?: COMPARE(a->fd, b->fd);
}

static void mark_hidden(const struct host *host, struct table *table)
{
	struct proc_stat stat = {0};
	table->hidden = host_stat(host, table->pid, &stat) && !stat.kernel_thread &&
			!(strchr("ZX", stat.state) && stat.threads <= 1);
	table->parent = stat.parent;
	table->group = stat.group;
}

static void fill_table(const struct host *host, struct table *table, double deadline)
{
	pid_list fds = {0};
	table->descriptors.count = 0;
	table->tid = table->pid;
	table->hidden = false;
	// A main thread that has exited shows no descriptors.
	if (!host_list(host, &fds, "/proc/%d/fd", table->pid) || !fds.count) {
		if (host_list(host, &fds, "/proc/%d/task", table->pid) && fds.count)
			table->tid = *vec_last(&fds) != table->pid ? *vec_last(&fds) : fds.at[0];
		if (!host_list(host, &fds, "/proc/%d/fd", table->tid))
			mark_hidden(host, table);
	}
	for (size_t i = 0; i < fds.count && !table->hidden; i++) {
		errno = 0;
		uint64_t inode = inode_of(host, table->tid, fds.at[i]);
		if (inode)
			vec_push(&table->descriptors, (struct descriptor){inode, fds.at[i]});
		if (errno == EACCES || errno == EPERM || errno == EMFILE || clock_now() > deadline)
			mark_hidden(host, table);
	}
	vec_sort(&table->descriptors, compare_descriptors);
	vec_free(&fds);
}

// The table of a process, read no earlier than since.
static struct table *table_of(struct host *host, pid_t pid, double since, double deadline)
{
	struct table *table;
	HASH_FIND(hh, host->fd_index->tables, &pid, sizeof(pid), table);
	if (!table) {
		table = allocate(1, sizeof(*table));
		table->pid = pid;
		HASH_ADD(hh, host->fd_index->tables, pid, sizeof(pid), table);
	}
	if (table->read_at < since) {
		table->read_at = clock_now();
		fill_table(host, table, deadline);
	}
	return table;
}

static void sweep(struct host *host)
{
	struct fd_index *index = host->fd_index;
	double work = work_done(), start = clock_now(), deadline = start + BUDGET_S;
	pid_list pids = {0};
	bool listed = true, any_new = true;
	// A process may fork and exit while we read, so list again until nobody is new.
	for (int round = 0; round < MAX_LISTINGS && any_new && listed; round++) {
		double listed_at = clock_now();
		listed = host_list(host, &pids, "/proc");
		any_new = false;
		for (size_t i = 0; i < pids.count && listed; i++) {
			any_new |=
				table_of(host, pids.at[i], start, deadline)->read_at >= listed_at;
			listed = clock_now() < deadline;
		}
	}
	vec_free(&pids);
	struct table *table, *next;
	HASH_ITER (hh, index->tables, table, next) {
		if (table->read_at < start) {
			HASH_DEL(index->tables, table);
			destroy_table(table);
		}
	}
	index->swept_all = listed && !any_new;
	index->swept_at = index->now;
	index->sweep_expires = repeat_after(work, SWEEP_LIFE_S);
	index->sweeps++;
}

void fd_index_sweep(struct host *host)
{
	sweep(host);
	for (struct search *search = host->fd_index->searches; search; search = search->hh.next)
		search->reach = REACH_HOST;
}

double fd_index_swept_at(const struct host *host)
{
	return host->fd_index->swept_at;
}

void fd_index_predate_sweep(struct host *host)
{
	struct fd_index *index = host->fd_index;
	index->swept_at = fmin(index->swept_at, nextafter(index->now, 0));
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

void fd_index_own_openings(struct host *host, pid_t pid, struct file_id file, opening_list *ret)
{
	collect(table_of(host, pid, host->fd_index->now, clock_now() + BUDGET_S), file, ret);
}

static struct search *search_for(struct host *host, uint64_t key)
{
	struct fd_index *index = host->fd_index;
	struct search *search;
	HASH_FIND(hh, index->searches, &key, sizeof(key), search);
	if (!search) {
		search = allocate(1, sizeof(*search));
		search->key = key;
		HASH_ADD(hh, index->searches, key, sizeof(key), search);
	}
	search->used_at = index->now;
	return search;
}

// Itself, its descendants, its parent and its siblings. Listed once a pass, for all its files.
static const pid_list *relatives_of(struct host *host, pid_t pid)
{
	struct search *search = search_for(host, hash_mix(0, (uint64_t)pid));
	pid_list *relatives = &search->sharers.mapping;
	if (search->expires > host->fd_index->now)
		return relatives;
	search->expires = nextafter(host->fd_index->now, INFINITY);
	relatives->count = 0;
	vec_push(relatives, pid);
	host_add_descendants(host, relatives, MAX_RELATIVES / 2);
	pid_t parent = host_parent_of(host, pid);
	pid_list siblings = {0};
	if (parent) {
		vec_push(relatives, parent);
		host_children(host, parent, &siblings);
	}
	for (size_t i = siblings.count; i-- > 0 && relatives->count < MAX_RELATIVES;)
		if (siblings.at[i] != pid)
			vec_push(relatives, siblings.at[i]);
	vec_free(&siblings);
	return relatives;
}

// An ordinary user can never read root's daemons, and they must not spoil every proof. What our
// own user opened reaches another user by inheritance: within the job, or from a parent with it.
static bool could_have_it(const struct host *host, const struct table *hidden, pid_t pid,
			  pid_t group, const struct open_file *file, const opening_list *found)
{
	if (file->owner != geteuid())
		return true;
	vec_each (opening, found)
		if (opening->pid == hidden->parent || opening->pid == hidden->pid)
			return true;
	return hidden->group == group && !host_is_ancestor(host, hidden->pid, pid);
}

const struct openings *fd_index_openings(struct host *host, pid_t pid, const struct open_file *file,
					 enum search_reach reach)
{
	struct fd_index *index = host->fd_index;
	struct search *search =
		search_for(host, hash_mix(hash_mix(1, file->id.device), file->id.inode));
	struct openings *found = &search->openings;
	if (reach == REACH_HOST && index->now >= index->sweep_expires)
		sweep(host);
	if (index->now < search->expires && reach <= search->reach &&
	    search->sweeps == index->sweeps)
		return found;
	double work = work_done(), start = clock_now();
	search->reach = reach > search->reach ? reach : search->reach;
	found->list.count = 0;
	vec_each (relative, relatives_of(host, pid)) {
		struct table *table = table_of(host, *relative, index->now, start + BUDGET_S);
		if (search->reach == REACH_RELATIVES)
			collect(table, file->id, &found->list);
	}
	struct proc_stat stat = {0};
	found->whole =
		search->reach == REACH_HOST && index->swept_all && host_stat(host, pid, &stat);
	if (search->reach == REACH_HOST)
		for (struct table *table = index->tables; table; table = table->hh.next)
			collect(table, file->id, &found->list);
	for (struct table *table = index->tables; table && found->whole; table = table->hh.next)
		found->whole = !table->hidden ||
			       !could_have_it(host, table, pid, stat.group, file, &found->list);
	search->sweeps = index->sweeps;
	search->expires = search->reach == REACH_HOST
				  ? repeat_after(work, SEARCH_LIFE_S)
				  : repeat_within_share(work, IDLE_SHARE, SEARCH_LIFE_S);
	return found;
}

const pid_list *fd_index_sharers(struct host *host, struct file_id file, uint64_t offset)
{
	struct search *search = search_for(
		host, hash_mix(hash_mix(hash_mix(3, file.device), file.inode), offset / 4096));
	pid_list *found = &search->sharers.mapping, pids = {0};
	if (host->fd_index->now < search->expires)
		return found;
	double work = work_done(), deadline = clock_now() + BUDGET_S;
	found->count = 0;
	host_list(host, &pids, "/proc");
	for (size_t i = 0; i < pids.count && clock_now() < deadline; i++)
		if (host_maps_shared(host, pids.at[i], file, offset) == MAPPED_YES)
			vec_push(found, pids.at[i]);
	vec_free(&pids);
	search->expires = repeat_after(work, SWEEP_LIFE_S);
	return found;
}

struct sharers *fd_index_foreign_sharers(struct host *host, struct file_id file, uint64_t offset,
					 bool afresh)
{
	struct search *search = search_for(
		host, hash_mix(hash_mix(hash_mix(2, file.device), file.inode), offset / 4096));
	struct sharers *found = &search->sharers;
	if (!afresh && host->fd_index->now < search->expires)
		return found;
	double work = work_done(), start = clock_now();
	pid_list pids = {0};
	found->mapping.count = found->unreadable.count = 0;
	found->absent = 0;
	found->whole = host_list(host, &pids, "/proc");
	for (size_t i = 0; i < pids.count && found->whole; i++) {
		AUTO_FREE char *status = host_status(host, pids.at[i]);
		if (status && proc_inner_id(status)) {
			// Without a main thread, its map reads as empty.
			enum mapped mapped =
				proc_field(status, "VmSize")
					? host_maps_shared(host, pids.at[i], file, offset)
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
