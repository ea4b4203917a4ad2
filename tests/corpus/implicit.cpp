// Locks that a program takes without saying so: static guards, and those inside libc.
#include "plays.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

namespace
{

thread_local bool gives_up;

template <long (*Load)()> INLINE long setting()
{
	static long value = gives_up ? throw 1 : Load();
	return value;
}

template <long (*Load)()> void initialises(void *)
{
	note(setting<Load>());
}
template <long (*Load)()> void uses(void *)
{
	arrive();
	note(setting<Load>());
}
template <long (*Load)()> void will_use(void *)
{
	note(fetch());
	note(setting<Load>());
}

template <long (*Load)()> void gave_up(void *)
{
	for (gives_up = true;; gives_up = false) {
		try {
			note(setting<Load>());
			return;
		} catch (int) {
			note(fetch());
		}
	}
}

template <long (*Load)()> Play guard_play(const char *name)
{
	return {name,
		initialises<Load>,
		uses<Load>,
		{{"released", gave_up<Load>},
		 {"yet-to-take", will_use<Load>},
		 {"neighbour", initialises<fetch>}}};
}

void perform_guard(char **names)
{
	static const Play plays[] = {
		guard_play<sleeps>("asleep"),	       guard_play<reads>("reading"),
		guard_play<descends>("deep"),	       guard_play<churns>("computing"),
		guard_play<never_returns>("lost-all"),
	};
	perform_one_of(plays, names[0]);
}

// A holder is caught inside libc by a fault, whose handler blocks.
char *trap_page;

void spring_trap()
{
	signal(SIGSEGV, [](int) { sink += fetch(); });
	MUST(mprotect(trap_page, 4096, PROT_NONE));
}

void allocate()
{
	void *volatile block = malloc(5000);
	free(block);
}

void draw()
{
	sink += random();
}
void set_variable()
{
	setenv("CORPUS", "1", 1);
}

void faults_in_random(void *)
{
	initstate(1, trap_page, 256);
	spring_trap();
	note(random());
}

void faults_in_setenv(void *)
{
	environ = reinterpret_cast<char **>(trap_page);
	spring_trap();
	note(setenv("CORPUS", "2", 1));
}

// Splitting the free block writes to its header.
void faults_in_malloc(void *)
{
	char *volatile block = static_cast<char *>(malloc(60000));
	static void *volatile fence;
	fence = malloc(60000);
	trap_page = block + 4096 - (unsigned long)block % 4096;
	size_t to_the_page = trap_page - block + 2048;
	free(block);
	spring_trap();
	for (;;)
		fence = malloc(to_the_page);
}

// malloc_stats() prints with the arena locked.
void prints_statistics(void *)
{
	cookie_io_functions_t slow = {};
	slow.write = [](void *, const char *, size_t) -> ssize_t { return fetch(); };
	FILE *log = fopencookie(nullptr, "w", slow);
	setvbuf(log, nullptr, _IONBF, 0);
	stderr = log;
	malloc_stats();
	note(1);
}

template <void (*Call)()> void calls(void *)
{
	arrive();
	Call();
}

template <void (*Call)()> void has_called(void *)
{
	do
		Call();
	while (next_request() > 0);
}

template <void (*Call)()> void will_call(void *)
{
	note(fetch());
	Call();
}

template <void (*Call)()> Play libc_play(const char *name, Body holder)
{
	return {name,
		holder,
		calls<Call>,
		{{"released", has_called<Call>}, {"yet-to-take", will_call<Call>}}};
}

void perform_arena(char **names)
{
	static const Play plays[] = {libc_play<allocate>("statistics", prints_statistics),
				     libc_play<allocate>("interrupted", faults_in_malloc)};
	mallopt(M_ARENA_MAX, 1);
	// Or serve() would need the arena too.
	static char buffer[256];
	setvbuf(stdin, buffer, _IOLBF, sizeof(buffer));
	perform_one_of(plays, names[0]);
}

void perform_internal(char **names)
{
	static const Play plays[] = {libc_play<draw>("random", faults_in_random),
				     libc_play<set_variable>("setenv", faults_in_setenv)};
	trap_page = static_cast<char *>(
		mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	perform_one_of(plays, names[0]);
}

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {
		{"static-guard", perform_guard},
		{"malloc-arena", perform_arena},
		{"libc-internal", perform_internal},
	};
	return run_family(argv, families, COUNT(families));
}
