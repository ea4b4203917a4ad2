/* One program before and after a fix. With -DFIXED, all its code, lines and data have moved, and
 * the waiters are:      before  after
 *   cured, in withdraw     3      0
 *   eased, in deposit      3      1
 *   a heap lock, in audit  2      2
 *   added, in archive      0      1
 */
#include "target.h"

#ifdef FIXED
enum { IS_FIXED = 1 };
char padding[4096] = {1};
__attribute__((cold, used)) static void newcomer(void) /* cold code comes first */
{
	__asm__ volatile(".rept 320; nop; .endr");
}
#line 200
#else
enum { IS_FIXED = 0 };
#endif

pthread_mutex_t cured = PTHREAD_MUTEX_INITIALIZER, eased = PTHREAD_MUTEX_INITIALIZER,
		added = PTHREAD_MUTEX_INITIALIZER;
static volatile int turns;

FRAME static void withdraw(void *lock)
{
	MUST(pthread_mutex_lock(lock));
}

FRAME static void deposit(void *lock)
{
	turns++;
	MUST(pthread_mutex_lock(lock));
}

FRAME static void audit(void *lock)
{
	turns++;
	turns++;
	MUST(pthread_mutex_lock(lock));
}

FRAME static void archive(void *lock)
{
	MUST(pthread_mutex_timedlock(lock, (struct timespec[]){in_an_hour(CLOCK_REALTIME)}));
}

static void queue(pthread_mutex_t *lock, int count, const char *role, void (*body)(void *))
{
	MUST(pthread_mutex_lock(lock));
	while (count--)
		spawn(role, body, lock);
}

int main(void)
{
	target_init();
	pthread_mutex_t *nameless = calloc(IS_FIXED ? 20 : 2, sizeof(pthread_mutex_t));
	MUST(!nameless);
	queue(&cured, IS_FIXED ? 0 : 3, "withdrawer", withdraw);
	queue(&eased, IS_FIXED ? 1 : 3, "depositor", deposit);
	queue(nameless + IS_FIXED, 2, "auditor", audit);
	queue(&added, IS_FIXED ? 1 : 0, "archiver", archive);
	serve(NULL);
}
