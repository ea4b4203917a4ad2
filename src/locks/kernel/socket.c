// A read from an empty Unix or TCP socket, a write to a full one, or a connection that is not
// taken. Whoever has the peer must act.
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/intern.h"
#include "locks/kernel/kernel_wait.h"
#include "os/cgroups.h"
#include "os/sockets.h"

// Until it is connected, only the call knows where a Unix socket is going.
static const char *path_sought(const struct task *task)
{
	struct sockaddr_un address = {0};
	size_t size = MIN((uint32_t)task->sample.call.args[2], sizeof(address));
	if (!task_read(task, task->sample.call.args[1], &address, size) ||
	    address.sun_family != AF_UNIX)
		return NULL;
	char path[sizeof(address.sun_path) + 1];
	bool abstract = !*address.sun_path;
	snprintf(path, sizeof(path), "%s%.*s", abstract ? "@" : "",
		 (int)sizeof(address.sun_path) - abstract, address.sun_path + abstract);
	return intern(path);
}

static bool recognise(const struct site *site, struct wait *ret)
{
	enum syscall_id call = site->task->sample.call.id;
	ret->kind = call == CALL_READ || call == CALL_RECEIVE ? &kind_empty_socket
		    : call == CALL_WRITE || call == CALL_SEND ? &kind_full_socket
		    : call == CALL_CONNECT		      ? &kind_connecting
							      : NULL;
	if (!ret->kind || !site_names_file(site, ret) || !S_ISSOCK(ret->file.open.mode) ||
	    !site_sleeps_in_kernel(site))
		return false;
	ret->key = key_of_file(ret);
	ret->partner = call == CALL_CONNECT ? (uintptr_t)path_sought(site->task) : 0;
	return true;
}

static void name_socket(const struct wait *wait, const struct socket_facts *facts,
			struct reading *ret)
{
	const char *path = (const char *)wait->partner ?: facts->path;
	if (facts->is_tcp)
		snprintf(ret->name, sizeof(ret->name), "socket %s %s",
			 facts->is_client ? "to" : "from", endpoint_text(&facts->remote).text);
	else if (path)
		snprintf(ret->name, sizeof(ret->name), "socket %s %s",
			 facts->is_client || wait->partner ? "to" : "at", path);
	if (facts->unaccepted && wait->kind != &kind_connecting)
		reading_note(ret, "the connection has not been accepted");
	else if (facts->is_tcp && !facts->connects)
		reading_note(ret, "%u bytes unsent, %u unread%s", facts->unsent, facts->unread,
			     facts->peer ? "" : "; the peer is on another host or network");
}

// A timeout is an option of the socket, which only a descriptor of our own can read.
static bool may_time_out(const struct wait *wait, const struct reading *reading)
{
	const struct host *host = reading->process->host;
	pid_t pid = reading->process->target->pid;
	struct descriptor_facts facts;
	if (wait->file.polled)
		return false;
	if (!host_shares_traffic_class(host, pid) ||
	    !host_ask_descriptor(host, pid, wait->file.fd, &facts))
		return true;
	return wait->kind == &kind_empty_socket ? facts.times_out_reading : facts.times_out_writing;
}

static void find_peer(const struct wait *wait, uint64_t inode, enum search_reach reach,
		      struct reading *ret)
{
	struct host *host = ret->process->host;
	struct open_file peer = wait->file.open;
	peer.id.inode = inode;
	const struct openings *found =
		fd_index_openings(host, ret->process->target->pid, &peer, reach);
	ret->unswept = !found->whole;
	vec_each (opening, &found->list) {
		AUTO_FREE char *info = opening_info(host, opening, peer.id);
		if (info)
			reading_descriptor(ret, opening, "other end");
		if (info && opening->pid == ret->process->target->pid &&
		    wait->kind == &kind_empty_socket)
			ret->more_holders |= may_be_self_pipe(ret->process, proc_fd_flags(info));
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	struct host *host = ret->process->host;
	bool empty = wait->kind == &kind_empty_socket;
	reading_channel(ret, wait);
	ret->doing = wait->kind == &kind_connecting ? "blocked connecting a"
		     : empty			    ? NULL
						    : "blocked writing to";
	const struct socket_facts *found =
		is_brief(ret->process, wait)
			? NULL
			: host_socket(host, wait->file.tid, wait->file.open.id.inode);
	// Anyone may send a datagram.
	if (!found || (empty && found->is_datagram)) {
		ret->more_holders = true;
		return;
	}
	struct socket_facts facts = *found;
	name_socket(wait, &facts, ret);
	// A writer sleeps on until much of what it sent has been read.
	ret->progress = empty ? 0 : (uint64_t)facts.peer_unread << 32 | facts.unsent;
	if (wait->partner) {
		found = host_unix_listener(host, wait->file.tid, (const char *)wait->partner);
		facts.peer = found ? found->inode : 0;
	}
	ret->awaits_answer = empty && facts.is_client;
	ret->doing = ret->awaits_answer ? "waiting for an answer on" : ret->doing;
	if (facts.is_tcp && !facts.peer)
		ret->advice = "look at the peer, and at the network between; 'ss -tnio' shows "
			      "whether it acknowledges anything";
	if (facts.peer)
		find_peer(wait, facts.peer,
			  empty && !facts.is_client ? REACH_RELATIVES : REACH_HOST, ret);
	ret->more_holders |= !ret->claims.count || (empty && facts.peer_is_sending) ||
			     (facts.is_tcp && wait->kind == &kind_connecting);
	ret->may_time_out = !ret->more_holders && may_time_out(wait, ret);
}

const struct lock_family kernel_socket = {.recognise_nameless = recognise, .read = inspect};
