/* A large C++ program: threads that wait inside Ceph's client library. It connects to nothing. */
#include <dlfcn.h>

#include "target.h"

enum { THREADS = 15 };

static void await_completion(void *library)
{
	int (*create)(void *, void *, void **) = dlsym(library, "rados_aio_create_completion2");
	int (*await)(void *) = dlsym(library, "rados_aio_wait_for_complete");
	void *completion;
	MUST(!create || !await || create(NULL, NULL, &completion));
	await(completion);
}

int main(void)
{
	target_init();
	void *library = dlopen("librados.so.2", RTLD_NOW);
	MUST(!library);
	for (int i = 0; i < THREADS; i++)
		spawn("awaiter", await_completion, library);
	serve(NULL);
}
