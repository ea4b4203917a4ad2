/* cache_load PORT: keeps a memcached on loopback as busy as it can, and times each request. */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "meter.h"

enum { CONNECTIONS = 32, KEYS = 1000, SET_ONE_IN = 10 };

static void request(int fd)
{
	static unsigned serial;
	char text[96];
	unsigned key = ++serial * 7919 % KEYS;
	int length = serial % SET_ONE_IN
			     ? snprintf(text, sizeof(text), "get key%u\r\n", key)
			     : snprintf(text, sizeof(text), "set key%u 0 0 5\r\nvalue\r\n", key);
	MUST(write(fd, text, (size_t)length) != length);
}

static void load(void *address)
{
	struct pollfd sockets[CONNECTIONS];
	long sent_ns[CONNECTIONS];
	for (int i = 0; i < CONNECTIONS; i++) {
		sockets[i] = (struct pollfd){socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
		MUST(connect(sockets[i].fd, address, sizeof(struct sockaddr_in)));
		sent_ns[i] = meter_now_ns();
		request(sockets[i].fd);
	}
	while (poll(sockets, CONNECTIONS, -1) > 0)
		for (int i = 0; i < CONNECTIONS; i++) {
			char reply[256];
			if (!sockets[i].revents)
				continue;
			MUST(read(sockets[i].fd, reply, sizeof(reply)) <= 0);
			long now_ns = meter_now_ns();
			meter_time(now_ns - sent_ns[i]);
			meter_work++;
			sent_ns[i] = now_ns;
			request(sockets[i].fd);
		}
}

int main(int argc, char **argv)
{
	static struct sockaddr_in address = {.sin_family = AF_INET};
	MUST(argc != 2);
	address.sin_port = htons((uint16_t)number_arg(argv[1], 0));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	target_init();
	spawn_busy("load", load, &address);
	serve(meter_report);
}
