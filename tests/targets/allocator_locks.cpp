// A deadlock through an allocator's own lock: -DTCMALLOC, or else jemalloc. "grower" is in a hook
// that the allocator calls under that lock, and wants a mutex. "owner" has that, and allocates.
#include "target.h"

#ifdef TCMALLOC
#include <gperftools/malloc_extension.h>
#else
#include <jemalloc/jemalloc.h>
#endif

static const size_t HUGE_SIZE = 64 << 20;
static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t step;
static thread_local bool is_grower;
static void *volatile kept;

static void on_growth()
{
	if (!is_grower)
		return;
	pthread_barrier_wait(&step);
	pthread_mutex_lock(&journal);
	pthread_mutex_unlock(&journal);
}

#ifdef TCMALLOC
struct Hook : SysAllocator {
	SysAllocator *real = MallocExtension::instance()->GetSystemAllocator();
	void *Alloc(size_t size, size_t *actual, size_t alignment) override
	{
		on_growth();
		return real->Alloc(size, actual, alignment);
	}
};

static void install_hook()
{
	MallocExtension::instance()->SetSystemAllocator(new Hook);
}

static void allocate()
{
	kept = malloc(HUGE_SIZE);
}
#else
static extent_hooks_t *real, hooks;
static unsigned arena;

static void install_hook()
{
	size_t size = sizeof(void *);
	MUST(mallctl("arena.0.extent_hooks", &real, &size, nullptr, 0));
	hooks = *real;
	hooks.alloc = [](extent_hooks_t *, void *at, size_t bytes, size_t alignment, bool *zero,
			 bool *commit, unsigned index) {
		on_growth();
		return real->alloc(real, at, bytes, alignment, zero, commit, index);
	};
	extent_hooks_t *ours = &hooks;
	size = sizeof(arena);
	MUST(mallctl("arenas.create", &arena, &size, &ours, sizeof(void *)));
}

static void allocate()
{
	kept = mallocx(HUGE_SIZE, MALLOCX_ARENA(arena));
}
#endif

static void owner(void *)
{
	pthread_mutex_lock(&journal);
	pthread_barrier_wait(&step);
	pthread_barrier_wait(&step);
	allocate();
	pthread_mutex_unlock(&journal);
}

int main()
{
	static char input[256]; // so that reading commands allocates nothing
	static pthread_barrier_t go;
	target_init();
	MUST(setvbuf(stdin, input, _IOFBF, sizeof(input)));
	MUST(pthread_barrier_init(&step, nullptr, 2) || pthread_barrier_init(&go, nullptr, 2));
	install_hook();
	spawn("owner", owner, nullptr);
	pthread_barrier_wait(&step);
	spawn(
		"grower",
		[](void *) {
			pthread_barrier_wait(&go);
			is_grower = true;
			allocate();
		},
		nullptr);
	pthread_barrier_wait(&go);
	serve(nullptr);
}
