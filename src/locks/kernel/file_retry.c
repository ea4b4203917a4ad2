// A loop that tries for a file lock and sleeps, as SQLite's busy handler does. It is known by the
// sleeper's code, and by a lock that someone else has on a file that it has open.
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "infer/prospects.h"
#include "locks/kernel/file_lock.h"

enum { MAX_DESCRIPTORS = 1024 };
// Where SQLite locks: the pending and reserved bytes, then those of readers. With a write-ahead
// log, a writer has one byte of the -shm file.
enum { PENDING_BYTE = 0x40000000, READER_BYTES = 512, WAL_WRITER_BYTE = 120 };

static bool sleeps_in_sqlite(const struct site *site)
{
	const struct task *task = site->task;
	for (unsigned at = site->first; at < site->first + 6 && at < task->trace.frames.count;
	     at++) {
		const struct module *module = task_module(task, at);
		if (frame_is_in(task, at, "sqlite3_sleep"))
			return false;
		if (frame_is_in(task, at, "sqliteDefaultBusyCallback") ||
		    (module && name_matches(module->name, "libsqlite3*") &&
		     !frame_is_in(task, at + 1 < task->trace.frames.count ? at + 1 : at,
				  "sqlite3_sleep")))
			return true;
	}
	return false;
}

static bool is_taken(const struct site *site, struct wait *wait)
{
	struct reading reading = {.process = site->process};
	read_file_lock(wait, NULL, &reading);
	bool taken = reading.claims.count;
	vec_free(&reading.claims);
	return taken;
}

static bool asks_for(const struct site *site, struct wait *wait, int style, int64_t first,
		     int64_t last)
{
	wait->layout = style;
	wait->file.first = first;
	wait->file.last = last;
	return is_taken(site, wait);
}

enum rival { FLOCKER, RECORD_LOCKER, SQLITE_WRITER, SQLITE_READER };

static bool is_contested(const struct site *site, enum rival rival, struct wait *wait)
{
	if (rival < SQLITE_WRITER)
		return asks_for(site, wait, rival == FLOCKER ? FLOCK : POSIX, 0, INT64_MAX);
	// A writer elsewhere; else a reader elsewhere; else another connection of its own.
	char path[256];
	host_fd_path(site->process->host, wait->file.tid, wait->file.fd, path, sizeof(path));
	if (name_matches(path, "*-shm"))
		return asks_for(site, wait, ANY_POSIX, WAL_WRITER_BYTE, WAL_WRITER_BYTE);
	return asks_for(site, wait, POSIX, PENDING_BYTE, PENDING_BYTE + 1) ||
	       (rival == SQLITE_READER &&
		(asks_for(site, wait, POSIX, PENDING_BYTE, PENDING_BYTE + READER_BYTES) ||
		 asks_for(site, wait, ANY_POSIX, PENDING_BYTE, PENDING_BYTE + READER_BYTES)));
}

// /proc/locks is short, and has the inode of every file that anyone has locked.
static bool is_locked(const char *locks, const struct open_file *file)
{
	char inode[32];
	snprintf(inode, sizeof(inode), ":%llu ", (unsigned long long)file->id.inode);
	return locks && strstr(locks, inode);
}

static bool find_file(const struct site *site, enum rival first, struct wait *ret)
{
	const struct host *host = site->process->host;
	AUTO_FREE char *locks = host_read(host, "/proc/locks");
	pid_list fds = {0};
	bool found = false;
	if (locks && *locks)
		host_list(host, &fds, "/proc/%d/fd", ret->file.tid);
	// Under a write-ahead log every connection keeps a reader's lock, so that comes last.
	enum rival last = first == SQLITE_WRITER ? SQLITE_READER : first;
	for (enum rival rival = first; rival <= last && !found; rival++) {
		for (size_t i = 0; i < fds.count && i < MAX_DESCRIPTORS && !found; i++) {
			ret->file.fd = fds.at[i];
			found = host_open_file(host, ret->file.tid, ret->file.fd,
					       &ret->file.open) &&
				is_locked(locks, &ret->file.open) && is_contested(site, rival, ret);
		}
	}
	vec_free(&fds);
	return found;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct sample *sample = &site->task->sample;
	if (!site->process->host || sample->call.id != CALL_SLEEP)
		return false;
	bool by_sqlite = sleeps_in_sqlite(site);
	ret->file.tid = sample->tid;
	ret->file.polled = true;
	struct retry retry = retried_call(site->task);
	enum rival rival = by_sqlite			 ? SQLITE_WRITER
			   : retry.what == RETRIES_FLOCK ? FLOCKER
							 : RECORD_LOCKER;
	if ((!by_sqlite && retry.what == RETRIES_OTHER) || !find_file(site, rival, ret))
		return false;
	ret->kind = &kind_file_lock;
	ret->detail = by_sqlite ? "retried by SQLite's busy handler" : "retried between sleeps";
	ret->advice = by_sqlite ? "commit or roll back the holder's transaction, or finalize its "
				  "statement; it may be another connection of the same thread"
				: NULL;
	ret->timed = ret->polling = true;
	ret->key =
		hash_mix(hash_mix((uint64_t)site->process->target->pid, ret->file.open.id.device),
			 ret->file.open.id.inode);
	return true;
}

const struct lock_family kernel_file_retry = {.recognise_nameless = recognise,
					      .read = read_file_lock};
