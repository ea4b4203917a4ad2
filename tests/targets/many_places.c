/* Sleepers at hundreds of different places in the code, each with much code ahead of it. */
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>

#include "target.h"

enum { WAYS = 5, PLACES = WAYS * WAYS * WAYS * WAYS };

static atomic_uint counters[] = {1, 1, 1, 1, 1, 1};
static volatile unsigned sum;

#define TEN(code) code code code code code code code code code code
#define ADD_TWO sum += 1, sum += 1;

FRAME static void rest(void)
{
	unsigned bell = 0;
	syscall(SYS_futex, &bell, FUTEX_WAIT_PRIVATE, 0, NULL);
	counters[0]++, counters[1]++, counters[2]++, counters[3]++, counters[4]++, counters[5]++;
	TEN(TEN(TEN(ADD_TWO)))
}

static void (*const ways[WAYS])(uintptr_t);

/* The route's digits choose the frames. */
#define WAY(name)                                         \
	FRAME static void name(uintptr_t route)           \
	{                                                 \
		if (route < WAYS)                         \
			rest();                           \
		else                                      \
			ways[route % WAYS](route / WAYS); \
		sum = __LINE__;                           \
	}

WAY(first)
WAY(second)
WAY(third)
WAY(fourth)
WAY(fifth)

static void (*const ways[WAYS])(uintptr_t) = {first, second, third, fourth, fifth};

static void set_out(void *route)
{
	first((uintptr_t)route);
}

static void scatter(char **args)
{
	(void)args;
	for (uintptr_t route = PLACES; route < PLACES + PLACES / 2; route++)
		spawn("sleeper", set_out, (void *)route);
}

int main(int count, char **argv)
{
	static const struct scenario scenarios[] = {{"scatter", scatter}};
	(void)count;
	return run_scenario(argv, scenarios, COUNT(scenarios));
}
