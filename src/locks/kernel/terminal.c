// A write to a terminal that takes no more, or a wait for one to drain. For a pseudo-terminal,
// whoever has the other side must act. A read is just idleness.
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "locks/kernel/kernel_wait.h"

enum layout { WRITES, DRAINS };

static bool drains(const struct syscall_state *call)
{
	unsigned request = (unsigned)call->args[1];
	return call->id == CALL_IOCTL &&
	       (request == TCSBRK || request == TCSETSW || request == TCSETSF);
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct syscall_state *call = &site->task->sample.call;
	if ((call->id != CALL_WRITE && !drains(call)) || !site_names_file(site, ret) ||
	    !file_is_terminal(&ret->file.open) || !site_sleeps_in_kernel(site))
		return false;
	ret->kind = &kind_terminal;
	ret->layout = call->id == CALL_WRITE ? WRITES : DRAINS;
	// Every master is the same file, and so is every /dev/tty.
	ret->key = key_of_file(ret) + (uint64_t)ret->layout;
	if (major(ret->file.open.device) == AUXILIARY_TERMINALS)
		ret->key += (uint64_t)site->process->target->pid << 32 | (uint64_t)ret->file.fd
										 << 1;
	return true;
}

// The slave that a process knows by that number, in its own /dev/pts.
static bool find_slave(const struct host *host, pid_t tid, long number, struct open_file *ret)
{
	return number >= 0 && host_file(host, ret, "/proc/%d/root/dev/pts/%ld", tid, number);
}

static long number_of_slave(uint64_t device)
{
	return major(device) == SLAVE_TERMINALS ? (long)minor(device) : -1;
}

// Each container counts its own from 0, so the number is not enough.
static bool is_master_of(const struct host *host, const struct opening *opening,
			 const struct open_file *slave)
{
	struct open_file master, its_slave;
	AUTO_FREE char *info = host_fdinfo(host, opening->tid, opening->fd);
	long number = number_of_slave(slave->device);
	return proc_number(info, "tty-index", -1) == number &&
	       host_open_file(host, opening->tid, opening->fd, &master) &&
	       (master.id.device == slave->id.device ||
		(host_file(host, &its_slave, "/proc/%d/root/dev/ptmx", opening->tid) &&
		 its_slave.id.device == master.id.device &&
		 find_slave(host, opening->tid, number, &its_slave) &&
		 its_slave.id.device == slave->id.device));
}

static void find_masters(const struct open_file *slave, struct reading *ret)
{
	struct host *host = ret->process->host;
	struct open_file master = *slave;
	master.id.inode = inode_of_master(number_of_slave(slave->device));
	const struct openings *found =
		fd_index_openings(host, ret->process->target->pid, &master, REACH_HOST);
	ret->unswept = !found->whole;
	vec_each (opening, &found->list) {
		struct descriptor_facts facts;
		if (!is_master_of(host, opening, slave))
			continue;
		// The writer is blocked, and yet there is nothing to read.
		if (host_ask_descriptor(host, opening->pid, opening->fd, &facts) && !facts.unread) {
			ret->claims.count = 0;
			reading_detail(ret, "flow control");
			reading_note(ret, "its output is suspended, as by Ctrl-S");
			ret->advice = "press Ctrl-Q in that terminal; 'stty -ixon' prevents it";
			return;
		}
		reading_descriptor(ret, opening, "master");
	}
	reading_detail(ret, "full");
}

static void find_slaves(const struct open_file *slave, struct reading *ret)
{
	struct host *host = ret->process->host;
	const struct openings *found =
		fd_index_openings(host, ret->process->target->pid, slave, REACH_HOST);
	reading_detail(ret, "full");
	ret->more_holders = true; // anyone in its session may read /dev/tty
	vec_each (opening, &found->list) {
		AUTO_FREE char *info = opening_info(host, opening, slave->id);
		if (info)
			reading_descriptor(ret, opening, "slave");
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	const struct host *host = ret->process->host;
	reading_channel(ret, wait);
	ret->doing = wait->layout == DRAINS ? "waiting for the output to drain on"
					    : "blocked writing to";
	if (wait->layout == DRAINS)
		reading_detail(ret, "draining");
	if (is_brief(ret->process, wait)) {
		ret->more_holders = true;
		return;
	}
	AUTO_FREE char *info = host_fdinfo(host, wait->file.tid, wait->file.fd);
	struct open_file slave = wait->file.open;
	struct proc_stat stat;
	if (slave.device == makedev(AUXILIARY_TERMINALS, 0) &&
	    host_stat(host, wait->file.tid, &stat))
		find_slave(host, wait->file.tid, number_of_slave(stat.terminal), &slave);
	if (find_slave(host, wait->file.tid, proc_number(info, "tty-index", -1), &slave))
		find_slaves(&slave, ret);
	else if (number_of_slave(slave.device) >= 0)
		find_masters(&slave, ret);
	ret->more_holders |= !ret->claims.count;
	if (!ret->claims.count && !ret->advice) {
		reading_note(ret, "it is full, or under flow control");
		ret->advice = "press Ctrl-Q there, and check whatever is at its far end";
	}
}

const struct lock_family kernel_terminal = {.recognise_nameless = recognise, .read = inspect};
