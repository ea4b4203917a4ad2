// The Unix and TCP sockets of a network namespace, and which are joined to which.
#pragma once

#include "os/host.h"

struct endpoint {
	uint8_t address[16]; // an IPv4 one is mapped into IPv6
	uint16_t port;
};

struct socket_facts {
	uint32_t inode; // 0 for a TCP connection that has not been accepted
	uint32_t peer;	// on this host; the listener, until that accepts. Or 0
	bool is_tcp, is_datagram, listens, connects;
	bool is_client; // it was not accepted, and is no half of a pair
	bool unaccepted, peer_is_sending;
	uint32_t unread, unsent, peer_unread; // bytes
	struct endpoint local, remote;
	const char *path; // a Unix socket's own, or else its peer's; or NULL
};

struct backlog_entry {
	uint32_t client, listener;
};

struct socket_list {
	VEC(struct socket_facts) sockets;
	VEC(struct backlog_entry) backlog; // of Unix listeners
	struct arena paths;
};

// Asks sock_diag, in the network namespace of that thread. False if we may not enter that.
bool sockets_read(pid_t tid, struct socket_list *ret);

// Answers are cached as the fd index's are, and last until the next call. NULL if not found.
const struct socket_facts *host_socket(struct host *host, pid_t tid, uint64_t inode);
const struct socket_facts *host_unix_listener(struct host *host, pid_t tid, const char *path);
void host_forget_sockets(struct host *host);

struct endpoint_text {
	char text[64];
};

struct endpoint_text endpoint_text(const struct endpoint *endpoint); // "10.0.0.5:80", "[::1]:80"
