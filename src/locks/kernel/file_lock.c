// flock, POSIX and OFD locks. Holders come from fdinfo, which lists a lock under every descriptor
// that keeps it. /proc/locks names only whoever took it, who may be long dead.
#include "locks/kernel/file_lock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/hash.h"
#include "base/intern.h"

struct granted {
	int style;
	enum lock_mode mode;
	pid_t taker;
	int64_t first, last;
};

// Takes the next line such as "lock:\t1: POSIX  ADVISORY  WRITE 77 08:01:5 0 EOF".
static bool next_granted(char **rest, struct granted *ret)
{
	for (char *line; (line = strsep(rest, "\n"));) {
		char style[16], mode[16], taker[16], first[24], last[24];
		if (sscanf(line, "lock: %*s %15s %*s %15s %15s %*s %23s %23s", style, mode, taker,
			   first, last) != 5)
			continue;
		*ret = (struct granted){!strcmp(style, "FLOCK")	   ? FLOCK
					: !strcmp(style, "POSIX")  ? POSIX
					: !strcmp(style, "OFDLCK") ? OFD
								   : -1,
					strcmp(mode, "READ") == 0 ? MODE_SHARED : MODE_EXCLUSIVE,
					(pid_t)strtol(taker, NULL, 10), strtoll(first, NULL, 10),
					strcmp(last, "EOF") == 0 ? INT64_MAX
								 : strtoll(last, NULL, 10)};
		if (ret->style >= 0)
			return true;
	}
	return false;
}

enum { SETLKW64 = 14 }; // a 32-bit process's F_SETLKW with 64-bit offsets

static bool read_request(const struct site *site, struct flock *ret)
{
	const uint64_t *args = site->task->sample.call.args;
	struct target *target = site->process->target;
	if (pointer_size(site->process) == sizeof(void *))
		return target_read(target, args[2], ret, sizeof(*ret));
	// After two shorts come the start and the length, with no padding.
	uint8_t bytes[20];
	bool narrow = (int)args[1] == F_SETLKW;
	if (!target_read(target, args[2], bytes, narrow ? 12 : 20))
		return false;
	memcpy(ret, bytes, sizeof(ret->l_type) + sizeof(ret->l_whence));
	ret->l_start = narrow ? (int32_t)image_u32(bytes, 4) : (int64_t)image_u64(bytes, 4);
	ret->l_len = narrow ? (int32_t)image_u32(bytes, 8) : (int64_t)image_u64(bytes, 12);
	return true;
}

static bool read_range(const struct site *site, struct wait *ret)
{
	struct flock request;
	if (!read_request(site, &request))
		return false;
	int64_t base = request.l_whence == SEEK_END ? (int64_t)ret->file.open.size : 0, first, end;
	if (request.l_whence == SEEK_CUR) {
		AUTO_FREE char *info =
			host_fdinfo(site->process->host, ret->file.tid, ret->file.fd);
		base = info ? proc_number(info, "pos", 0) : 0;
	}
	if (__builtin_add_overflow(base, request.l_start, &first) || first < 0)
		return false;
	if (__builtin_add_overflow(first, request.l_len, &end))
		end = INT64_MAX;
	ret->file.first = request.l_len < 0 ? end : first;
	ret->file.last = request.l_len < 0 ? first - 1 : request.l_len ? end - 1 : INT64_MAX;
	ret->mode = request.l_type == F_RDLCK ? MODE_SHARED : MODE_EXCLUSIVE;
	return ret->file.first >= 0;
}

static bool has_lock_of_its_own(const struct site *site, const struct wait *wait)
{
	opening_list own = {0};
	bool found = false;
	fd_index_own_openings(site->process->host, site->process->target->pid, wait->file.open.id,
			      &own);
	vec_each (opening, &own) {
		AUTO_FREE char *info =
			opening_info(site->process->host, opening, wait->file.open.id);
		found |= info && proc_field(info, "lock");
	}
	vec_free(&own);
	return found;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct syscall_state *call = &site->task->sample.call;
	int command = (int)call->args[1];
	bool ranged = call->id == CALL_FCNTL &&
		      (command == F_SETLKW || command == SETLKW64 || command == F_OFD_SETLKW);
	if ((!ranged && call->id != CALL_FLOCK) || !site_names_file(site, ret) ||
	    !site_sleeps_in_kernel(site) || (ranged && !read_range(site, ret)))
		return false;
	pid_t pid = site->process->target->pid;
	ret->kind = &kind_file_lock;
	ret->layout = !ranged ? FLOCK : command == F_OFD_SETLKW ? OFD : POSIX;
	ret->detail = !ranged ? "flock" : ret->layout == OFD ? "OFD" : "POSIX";
	ret->key = hash_mix(hash_mix((uint64_t)ret->layout + 1, ret->file.open.id.device),
			    ret->file.open.id.inode);
	if (!ranged) {
		ret->mode = command & LOCK_SH ? MODE_SHARED : MODE_EXCLUSIVE;
		return true;
	}
	ret->key = hash_mix(hash_mix(hash_mix(ret->key, ret->mode), (uint64_t)ret->file.first),
			    (uint64_t)ret->file.last);
	// Its own locks do not block it, so its holders differ from another waiter's.
	if (has_lock_of_its_own(site, ret))
		ret->key = hash_mix(hash_mix(ret->key, (uint64_t)pid), (uint64_t)ret->file.fd);
	return true;
}

// Whether the descriptor is, or for all we can tell may be, the waiter's own open file.
static bool may_be_own_file(const struct host *host, const struct wait *wait,
			    const struct opening *opening, const struct granted *lock)
{
	long differs = host->ops->kcmp(host, wait->file.tid, opening->tid, KCMP_FILE, wait->file.fd,
				       opening->fd);
	if (differs >= 0)
		return !differs;
	AUTO_FREE char *info = host_fdinfo(host, wait->file.tid, wait->file.fd);
	char *rest = info;
	for (struct granted own; next_granted(&rest, &own);)
		if (own.style == OFD && own.mode == lock->mode && own.first == lock->first &&
		    own.last == lock->last)
			return true;
	return false;
}

static bool blocks(const struct host *host, const struct granted *lock,
		   const struct opening *opening, pid_t pid, const struct wait *wait)
{
	if (wait->layout == FLOCK || lock->style == FLOCK)
		// One that only tries may have got it since.
		return wait->layout == lock->style &&
		       !(wait->file.polled && may_be_own_file(host, wait, opening, lock));
	if (lock->first > wait->file.last || lock->last < wait->file.first ||
	    (lock->mode == MODE_SHARED && wait->mode == MODE_SHARED))
		return false;
	if (lock->style != wait->layout)
		return true;
	return lock->style == POSIX ? opening->pid != pid
				    : !may_be_own_file(host, wait, opening, lock);
}

static void note_range(const struct wait *wait, struct reading *ret)
{
	if (wait->file.last != INT64_MAX)
		reading_note(ret, "bytes %" PRId64 " to %" PRId64, wait->file.first,
			     wait->file.last);
	else if (wait->file.first)
		reading_note(ret, "from byte %" PRId64, wait->file.first);
}

void read_file_lock(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	pid_t pid = ret->process->target->pid;
	struct host *host = ret->process->host;
	const struct openings *found = fd_index_openings(host, pid, &wait->file.open, REACH_HOST);
	host_fd_path(host, wait->file.tid, wait->file.fd, ret->name, sizeof(ret->name));
	ret->doing = wait->file.polled ? "sleeping between tries to lock" : NULL;
	if (wait->layout != FLOCK && !wait->file.polled)
		note_range(wait, ret);
	ret->state = LOCK_HELD;
	ret->by_descriptor = true;
	pid_list takers = {0};
	vec_each (opening, &found->list) {
		AUTO_FREE char *info = opening_info(host, opening, wait->file.open.id);
		char *rest = info;
		for (struct granted lock; next_granted(&rest, &lock);) {
			if (!blocks(host, &lock, opening, pid, wait) ||
			    (ret->claims.count && vec_last(&ret->claims)->pid == opening->pid))
				continue;
			// Processes that share one open file can each unlock it for all.
			ret->any_holder |= lock.style != POSIX && pid_list_has(&takers, lock.taker);
			ret->unswept |= lock.style != POSIX && !found->whole;
			vec_push(&takers, lock.taker);
			AUTO_FREE char *reason = format_string(
				"%s fd %d",
				lock.style == FLOCK && lock.taker != opening->pid ? "inherited, as"
										  : "through",
				opening->fd);
			reading_process(ret, opening->pid, lock.mode, intern(reason));
			ret->any_holder |= opening->pid == pid && wait->file.polled;
			if (opening->pid == pid)
				reading_note(ret, "its own process has the lock");
			if (lock.style == FLOCK && lock.taker > 0 && lock.taker != opening->pid &&
			    !host_process_of(host, lock.taker))
				reading_note(ret, "taken by pid %d, which has exited", lock.taker);
		}
	}
	vec_free(&takers);
	if (!ret->claims.count) {
		ret->more_holders = true;
		reading_note(ret, "no process that lockwatch can read has it through a descriptor");
	}
}

const struct lock_family kernel_file_lock = {.recognise_nameless = recognise,
					     .read = read_file_lock};
