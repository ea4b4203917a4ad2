// poll or select, with no timeout, on nothing but pipes and connected sockets; or one that waits
// for room in one. Whoever has the other end of any of them can end the wait.
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "locks/kernel/kernel_wait.h"
#include "os/sockets.h"

// An event loop has more, or a listener or the like among them.
enum { MAX_POLLED = 8, MAX_SELECTED = 1024 };

struct polled {
	struct wait parts[2 * MAX_POLLED];
	size_t count;
	bool timed, has_others; // descriptors that we cannot follow
};

static bool is_listener(const struct task *task, const struct wait *part)
{
	const struct socket_facts *facts =
		host_socket(task->process->host, part->file.tid, part->file.open.id.inode);
	return !facts || facts->listens || (facts->is_datagram && !part->kind->stalls);
}

static bool add(const struct task *task, int fd, bool writes, struct polled *ret)
{
	if (ret->count == ARRAY_SIZE(ret->parts))
		return false;
	struct wait *part = &ret->parts[ret->count++];
	*part = (struct wait){.file = {.tid = task->sample.tid, .fd = fd, .polled = true}};
	if (!host_open_file(task->process->host, task->sample.tid, fd, &part->file.open))
		return false;
	bool is_pipe = S_ISFIFO(part->file.open.mode);
	part->family = is_pipe ? &kernel_pipe : &kernel_socket;
	part->kind = is_pipe ? (writes ? &kind_full_pipe : &kind_empty_pipe)
			     : (writes ? &kind_full_socket : &kind_empty_socket);
	if (!is_pipe && (!S_ISSOCK(part->file.open.mode) || is_listener(task, part))) {
		ret->has_others = true;
		ret->count--;
	}
	return true;
}

static bool list_polled(const struct task *task, struct polled *ret)
{
	const uint64_t *args = task->sample.call.args;
	struct pollfd fds[MAX_POLLED];
	// poll's timeout is a number, and ppoll's a pointer.
	ret->timed = args[2] && (int32_t)args[2] != -1;
	if (args[1] > MAX_POLLED ||
	    !target_read(task->process->target, args[0], fds, args[1] * sizeof(*fds)))
		return false;
	bool writes = false;
	for (size_t i = 0; i < args[1]; i++)
		writes |= fds[i].events & POLLOUT;
	for (const struct pollfd *it = fds; it < fds + args[1] && (writes || !ret->timed); it++)
		if (it->fd >= 0 && ((it->events != POLLOUT && !add(task, it->fd, false, ret)) ||
				    (it->events & POLLOUT && !add(task, it->fd, true, ret))))
			return false;
	return true;
}

static bool list_selected(const struct task *task, struct polled *ret)
{
	const uint64_t *args = task->sample.call.args;
	uint32_t count = (uint32_t)args[0];
	ret->timed = args[4];
	ret->has_others = args[3];
	if ((ret->timed && !args[2]) || count > MAX_SELECTED)
		return false;
	for (int writes = 0; writes < 2; writes++) {
		uint8_t set[MAX_SELECTED / 8] = {0};
		if (args[1 + writes] &&
		    !target_read(task->process->target, args[1 + writes], set, (count + 7) / 8))
			return false;
		for (uint32_t fd = 0; fd < count; fd++)
			if (set[fd / 8] >> fd % 8 & 1 && !add(task, (int)fd, writes, ret))
				return false;
	}
	return true;
}

static bool list(const struct task *task, struct polled *ret)
{
	enum syscall_id call = task->sample.call.id;
	ret->count = 0;
	ret->has_others = false;
	return (call == CALL_POLL ? list_polled(task, ret)
				  : call == CALL_SELECT && list_selected(task, ret)) &&
	       ret->count;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	struct polled polled;
	if (!site->process->host || !task->sample.blocked || !list(task, &polled))
		return false;
	ret->kind = &kind_empty_poll;
	for (const struct wait *part = polled.parts; part < polled.parts + polled.count; part++)
		ret->kind = part->kind->stalls ? &kind_full_poll : ret->kind;
	if (ret->kind == &kind_empty_poll && (polled.timed || polled.has_others))
		return false;
	ret->timed = polled.timed;
	ret->file.tid = task->sample.tid;
	ret->key = hash_mix(1, (uint64_t)task->sample.tid);
	return site_sleeps_in_kernel(site);
}

static void merge(struct reading *all, struct reading *part)
{
	size_t used = strlen(all->name);
	snprintf(all->name + used, sizeof(all->name) - used, "%s%.100s", used ? ", " : "poll on ",
		 part->name);
	if (!*all->note)
		memcpy(all->note, part->note, sizeof(all->note));
	all->more_holders |= part->more_holders;
	all->progress += part->progress;
	all->unswept |= part->unswept;
	all->awaits_answer |= part->awaits_answer;
	all->advice = all->advice ?: part->advice;
	all->kind = all->kind ?: part->kind;
	vec_each (claim, &part->claims) {
		bool known = false;
		vec_each (other, &all->claims)
			known |= other->pid == claim->pid;
		if (!known)
			vec_push(&all->claims, *claim);
	}
	vec_free(&part->claims);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	const struct task *task = process_task(ret->process, wait->file.tid);
	struct polled polled;
	reading_detail(ret, wait->kind->detail);
	ret->any_holder = ret->by_descriptor = true;
	ret->doing = "waiting in";
	if (!task || !list(task, &polled)) {
		ret->more_holders = true;
		return;
	}
	// Any handler ends the call, which is never restarted.
	ret->more_holders = polled.has_others || may_be_woken_by_signal(ret->process, 0);
	for (size_t i = 0; i < polled.count; i++) {
		if (wait->kind->stalls && !polled.parts[i].kind->stalls) {
			ret->more_holders = true; // whoever must read is the one to name
			continue;
		}
		struct reading part = {.process = ret->process};
		polled.parts[i].family->read(&polled.parts[i], image, &part);
		merge(ret, &part);
	}
}

const struct lock_family kernel_poll = {.recognise_nameless = recognise, .read = inspect};
