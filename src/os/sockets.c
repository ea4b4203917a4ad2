#include "os/sockets.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "model/keyed.h"
#include "os/budget.h"

static const double TABLE_LIFE_S = 0.2;

struct socket_table {
	UT_hash_handle hh;
	uint64_t key; // the namespace
	double expires;
	struct socket_list list; // by inode
};

static int compare_inodes(const void *left, const void *right)
{
	return COMPARE(((const struct socket_facts *)left)->inode,
		       ((const struct socket_facts *)right)->inode);
}

static int compare_endpoints(const struct endpoint *a, const struct endpoint *b)
{
	return COMPARE(a->port, b->port) ?: memcmp(a->address, b->address, sizeof(a->address));
}

static int compare_connections(const void *left, const void *right)
{
	const struct socket_facts *a = left, *b = right;
	return compare_endpoints(&a->local, &b->local) ?: compare_endpoints(&a->remote, &b->remote);
}

static struct socket_facts *search(const struct socket_list *list, struct socket_facts wanted,
				   int (*compare)(const void *, const void *))
{
	return list->sockets.count ? bsearch(&wanted, list->sockets.at, list->sockets.count,
					     sizeof(wanted), compare)
				   : NULL;
}

// On that address, or on every one of IPv4 or IPv6. The list is in order of connections.
static const struct socket_facts *tcp_listener(const struct socket_list *list, struct endpoint at)
{
	static const struct endpoint any4 = {.address = {[10] = 0xff, [11] = 0xff}}, any6;
	const struct endpoint *addresses[] = {&at, &at, &any4, &any6};
	const struct endpoint *remotes[] = {&any4, &any6, &any4, &any6};
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		struct socket_facts wanted = {.local = *addresses[i], .remote = *remotes[i]};
		wanted.local.port = at.port;
		const struct socket_facts *found = search(list, wanted, compare_connections);
		if (found && found->listens)
			return found;
	}
	return NULL;
}

static void join_tcp(const struct socket_list *list, struct socket_facts *facts)
{
	struct socket_facts reverse = {.local = facts->remote, .remote = facts->local};
	const struct socket_facts *peer = search(list, reverse, compare_connections);
	bool to_here = peer || memcmp(facts->local.address, facts->remote.address,
				      sizeof(facts->local.address)) == 0;
	facts->is_client = !tcp_listener(list, facts->local);
	facts->peer_unread = peer ? peer->unread : 0;
	facts->peer_is_sending = peer && peer->unsent;
	facts->unaccepted = to_here && (peer ? !peer->inode : facts->connects) && facts->is_client;
	if (facts->unaccepted)
		peer = tcp_listener(list, facts->remote);
	facts->peer = peer ? peer->inode : 0;
}

static struct socket_facts *with_inode(const struct socket_list *list, uint64_t inode)
{
	return inode && inode <= UINT32_MAX
		       ? search(list, (struct socket_facts){.inode = (uint32_t)inode},
				compare_inodes)
		       : NULL;
}

static void join(struct socket_list *list)
{
	vec_sort(&list->sockets, compare_connections);
	vec_each (facts, &list->sockets)
		if (facts->is_tcp && !facts->listens)
			join_tcp(list, facts);
	vec_sort(&list->sockets, compare_inodes);
	vec_each (entry, &list->backlog) {
		struct socket_facts *client = with_inode(list, entry->client);
		if (client) {
			client->peer = entry->listener;
			client->unaccepted = true;
		}
	}
	vec_each (facts, &list->sockets) {
		const struct socket_facts *peer = with_inode(list, facts->peer);
		if (facts->is_tcp || facts->path || !peer || peer->is_client)
			continue;
		facts->path = peer->path;
		facts->is_client = peer->path;
	}
}

static void clear(struct socket_list *list)
{
	vec_free(&list->sockets);
	vec_free(&list->backlog);
	arena_deinit(&list->paths);
}

static void destroy_table(struct socket_table *table)
{
	clear(&table->list);
	free(table);
}

static const struct socket_list *list_for(struct host *host, pid_t tid)
{
	struct open_file namespace = {0};
	host_file(host, &namespace, "/proc/%d/ns/net", tid);
	struct socket_table *table = hash_obtain(host->sockets, namespace.id.inode);
	if (clock_now() < table->expires)
		return &table->list;
	double work = work_done();
	clear(&table->list);
	if (host->ops->sockets && host->ops->sockets(tid, &table->list))
		join(&table->list);
	table->expires = repeat_after(work, TABLE_LIFE_S);
	return &table->list;
}

const struct socket_facts *host_socket(struct host *host, pid_t tid, uint64_t inode)
{
	return with_inode(list_for(host, tid), inode);
}

const struct socket_facts *host_unix_listener(struct host *host, pid_t tid, const char *path)
{
	const struct socket_list *list = list_for(host, tid);
	const struct socket_facts *found = NULL;
	vec_each (facts, &list->sockets) {
		if (!facts->listens || !facts->path || strcmp(facts->path, path) != 0)
			continue;
		if (found) // in two directories, or one has been replaced
			return NULL;
		found = facts;
	}
	return found;
}

void host_forget_sockets(struct host *host)
{
	hash_destroy(host->sockets, destroy_table);
}

struct endpoint_text endpoint_text(const struct endpoint *endpoint)
{
	struct in6_addr address;
	memcpy(&address, endpoint->address, sizeof(address));
	bool narrow = IN6_IS_ADDR_V4MAPPED(&address);
	char name[INET6_ADDRSTRLEN];
	inet_ntop(narrow ? AF_INET : AF_INET6, endpoint->address + (narrow ? 12 : 0), name,
		  sizeof(name));
	struct endpoint_text text;
	snprintf(text.text, sizeof(text.text), narrow ? "%s:%u" : "[%s]:%u", name, endpoint->port);
	return text;
}
