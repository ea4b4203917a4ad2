/* Calls the stand-in for IBM's runtime: xlsmp_user LIBRARY ENTRY... nests those entry points. */
#include <dlfcn.h>

#include "target.h"

static void *library;
static char **entries;

FRAME static void enter_next(void)
{
	const char *name = *entries++;
	if (strcmp(name, "work") == 0)
		sleep_forever();
	void (*entry)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, name);
	MUST(!entry);
	entry(*entries ? enter_next : NULL);
}

static void body(void *unused)
{
	(void)unused;
	enter_next();
}

int main(int argc, char **argv)
{
	target_init();
	MUST(argc < 3 || !(library = dlopen(argv[1], RTLD_NOW)));
	entries = argv + 2;
	spawn_busy("member", body, NULL);
	serve(NULL);
}
