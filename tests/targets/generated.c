/* A thread waits for a lock beneath code that was made at run time. */
#include <sys/mman.h>

#include "target.h"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

/* Calls its first argument, from a frame with a frame pointer. */
#ifdef __aarch64__
static const unsigned trampoline[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
static const unsigned char trampoline[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif

FRAME static void take(void)
{
	MUST(pthread_mutex_lock(&gate));
}

static void enter(void *code)
{
	((void (*)(void (*)(void)))code)(take);
}

int main(void)
{
	target_init();
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(code == MAP_FAILED);
	memcpy(code, trampoline, sizeof(trampoline));
	MUST(mprotect(code, 4096, PROT_READ | PROT_EXEC));
	__builtin___clear_cache(code, code + sizeof(trampoline));
	report_lock("code", code);
	MUST(pthread_mutex_lock(&gate));
	spawn("waiter", enter, code);
	serve(NULL);
}
