// A write to a full pipe or a read from an empty one. Whoever has the other end must act.
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "locks/kernel/tokens.h"

static bool recognise(const struct site *site, struct wait *ret)
{
	enum syscall_id call = site->task->sample.call.id;
	bool writes = call == CALL_WRITE || call == CALL_SEND;
	if ((call != CALL_READ && !writes) || !site_names_file(site, ret) ||
	    !S_ISFIFO(ret->file.open.mode) || !site_sleeps_in_kernel(site))
		return false;
	ret->kind = writes ? &kind_full_pipe : &kind_empty_pipe;
	ret->key = key_of_file(ret);
	return true;
}

static void find_other_ends(const struct wait *wait, enum search_reach reach, struct reading *ret)
{
	struct host *host = ret->process->host;
	pid_t pid = ret->process->target->pid;
	bool full = wait->kind == &kind_full_pipe, named = !starts_with(ret->name, "pipe:[");
	const struct openings *found = fd_index_openings(host, pid, &wait->file.open, reach);
	ret->unswept = !found->whole;
	// Anyone may yet open a FIFO, and servers wait on one for just that.
	ret->more_holders = named && !full;
	vec_each (opening, &found->list) {
		AUTO_FREE char *info = opening_info(host, opening, wait->file.open.id);
		int flags = proc_fd_flags(info);
		if (flags & O_PATH || (flags & O_ACCMODE) == (full ? O_WRONLY : O_RDONLY))
			continue;
		if (opening->pid == pid)
			ret->more_holders |= full ? named : may_be_self_pipe(ret->process, flags);
		reading_descriptor(ret, opening, full ? "read end" : "write end");
	}
	if (!full && !is_brief(ret->process, wait) &&
	    pipe_is_out_of_tokens(wait, ret, &found->list)) {
		ret->kind = &kind_token_pipe;
		reading_detail(ret, "out of tokens");
		reading_note(ret, "it hands out tokens, and nobody is at work with one");
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	bool full = wait->kind == &kind_full_pipe;
	reading_channel(ret, wait);
	ret->doing = full ? "blocked writing to" : NULL;
	// Most empty pipes are just idle, and not worth a search of the host.
	find_other_ends(wait, full ? REACH_HOST : REACH_RELATIVES, ret);
	if (!ret->claims.count && !full)
		find_other_ends(wait, REACH_HOST, ret);
	if (!ret->claims.count) {
		// Someone has it, or the call would have returned.
		ret->more_holders = true;
		reading_note(ret, "no process that lockwatch can read has the other end");
	}
}

const struct lock_family kernel_pipe = {.recognise_nameless = recognise, .read = inspect};
