// The kernel's lists of sockets, over netlink.
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "os/sockets.h"

enum { MAX_SOCKETS = 1 << 20, BUFFER_BYTES = 64 << 10 };

static int open_here(void)
{
	return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

// A socket stays in the namespace that it was made in, and this thread ends there.
static void *open_inside(void *context)
{
	int *fd = context;
	*fd = setns(*fd, CLONE_NEWNET) == 0 ? open_here() : -1;
	return NULL;
}

static int open_beside(pid_t tid)
{
	char path[48];
	struct stat its, ours;
	snprintf(path, sizeof(path), "/proc/%d/ns/net", tid);
	AUTO_CLOSE int namespace = open(path, O_RDONLY | O_CLOEXEC);
	if (namespace < 0 || fstat(namespace, &its) != 0 || stat("/proc/self/ns/net", &ours) != 0)
		return -1;
	if (its.st_ino == ours.st_ino)
		return open_here();
	int fd = namespace;
	pthread_t thread;
	struct error *error = thread_start(open_inside, &fd, &thread);
	bool started = !error;
	error_destroy(error);
	return started && pthread_join(thread, NULL) == 0 ? fd : -1;
}

static void take_unix_attribute(struct socket_list *list, struct socket_facts *facts,
				const struct rtattr *attribute)
{
	const uint32_t *numbers = RTA_DATA(attribute);
	const char *name = RTA_DATA(attribute);
	size_t size = RTA_PAYLOAD(attribute), count = size / sizeof(*numbers);
	if (attribute->rta_type == UNIX_DIAG_NAME && size)
		facts->path = arena_format(&list->paths, "%s%.*s", *name ? "" : "@",
					   (int)size - !*name, name + !*name);
	if (attribute->rta_type == UNIX_DIAG_PEER && count)
		facts->peer = numbers[0];
	if (attribute->rta_type == UNIX_DIAG_RQLEN && count > 1) {
		facts->unread = numbers[0];
		facts->unsent = numbers[1];
	}
	for (size_t i = 0; attribute->rta_type == UNIX_DIAG_ICONS && i < count; i++)
		vec_push(&list->backlog, (struct backlog_entry){numbers[i], facts->inode});
}

static void take_unix(struct socket_list *list, const struct nlmsghdr *header)
{
	const struct unix_diag_msg *message = NLMSG_DATA(header);
	struct socket_facts facts = {.inode = message->udiag_ino,
				     .is_datagram = message->udiag_type == SOCK_DGRAM,
				     .listens = message->udiag_state == TCP_LISTEN};
	size_t left = header->nlmsg_len - NLMSG_LENGTH(sizeof(*message));
	for (const struct rtattr *it = (const void *)(message + 1); RTA_OK(it, (int)left);
	     it = RTA_NEXT(it, left))
		take_unix_attribute(list, &facts, it);
	vec_push(&list->sockets, facts);
}

static struct endpoint endpoint_of(int family, const void *address, uint16_t port)
{
	struct endpoint endpoint = {.address = {[10] = 0xff, [11] = 0xff}, .port = ntohs(port)};
	size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	memcpy(endpoint.address + sizeof(endpoint.address) - size, address, size);
	return endpoint;
}

static void take_tcp(struct socket_list *list, const struct nlmsghdr *header)
{
	const struct inet_diag_msg *message = NLMSG_DATA(header);
	const struct inet_diag_sockid *id = &message->id;
	vec_push(&list->sockets, (struct socket_facts){
					 .inode = message->idiag_inode,
					 .is_tcp = true,
					 .listens = message->idiag_state == TCP_LISTEN,
					 .connects = message->idiag_state == TCP_SYN_SENT,
					 .unread = message->idiag_rqueue,
					 .unsent = message->idiag_wqueue,
					 .local = endpoint_of(message->idiag_family, id->idiag_src,
							      id->idiag_sport),
					 .remote = endpoint_of(message->idiag_family, id->idiag_dst,
							       id->idiag_dport),
				 });
}

// A kernel without that family's module answers with an error, which ends the list too.
static void dump(int fd, const void *request, size_t size, struct socket_list *list,
		 void (*take)(struct socket_list *, const struct nlmsghdr *))
{
	struct nlmsghdr start = {.nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
				 .nlmsg_type = SOCK_DIAG_BY_FAMILY,
				 .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
	struct iovec parts[] = {{&start, sizeof(start)}, {(void *)request, size}};
	if (writev(fd, parts, ARRAY_SIZE(parts)) < 0)
		return;
	AUTO_FREE struct nlmsghdr *buffer = allocate(1, BUFFER_BYTES);
	for (ssize_t got; (got = recv(fd, buffer, BUFFER_BYTES, MSG_DONTWAIT)) > 0;) {
		size_t left = (size_t)got;
		for (struct nlmsghdr *it = buffer; NLMSG_OK(it, left); it = NLMSG_NEXT(it, left)) {
			if (it->nlmsg_type != SOCK_DIAG_BY_FAMILY ||
			    list->sockets.count == MAX_SOCKETS)
				return;
			take(list, it);
		}
	}
}

bool sockets_read(pid_t tid, struct socket_list *ret)
{
	AUTO_CLOSE int fd = open_beside(tid);
	if (fd < 0)
		return false;
	struct unix_diag_req local = {.sdiag_family = AF_UNIX,
				      .udiag_states = UINT32_MAX,
				      .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER |
						    UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN};
	dump(fd, &local, sizeof(local), ret, take_unix);
	struct inet_diag_req_v2 tcp = {.sdiag_family = AF_INET,
				       .sdiag_protocol = IPPROTO_TCP,
				       .idiag_states = ~(1U << TCP_TIME_WAIT)};
	dump(fd, &tcp, sizeof(tcp), ret, take_tcp);
	tcp.sdiag_family = AF_INET6;
	dump(fd, &tcp, sizeof(tcp), ret, take_tcp);
	return true;
}
