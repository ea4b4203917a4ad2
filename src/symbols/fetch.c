#include "symbols/fetch.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/thread.h"
#include "base/vec.h"

enum { MAX_REQUESTS = 1024 };
static const double DEFAULT_PATIENCE_S = 5, RUNTIME_PATIENCE_S = 1, MAX_PATIENCE_S = 3600,
		    POLL_S = 0.005;

struct request {
	const char *build_id, *path;
};

struct lane {
	VEC(struct request) requests;
	size_t answered;
	bool busy;
};

static struct {
	pthread_mutex_t lock; // never held during a fetch
	struct lane lanes[FETCH_LANES];
	unsigned arrivals;
	const char *problem;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

// Loaded on demand: it brings in curl and TLS, which most runs and a static build do without.
struct library {
	void *(*begin)(void);
	void (*set_progress)(void *client, int (*report)(void *client, long done, long total));
	int (*find)(void *client, const unsigned char *id, int size, char **path);
	void (*end)(void *client);
};

static const char *load_library(struct library *ret)
{
	if (!getauxval(AT_BASE))
		return "a static lockwatch cannot use debuginfod; fetch the files with "
		       "debuginfod-find";
	void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW);
	if (handle) {
		ret->begin = dlsym(handle, "debuginfod_begin");
		ret->set_progress = dlsym(handle, "debuginfod_set_progressfn");
		ret->find = dlsym(handle, "debuginfod_find_debuginfo");
		ret->end = dlsym(handle, "debuginfod_end");
	}
	if (handle && ret->begin && ret->set_progress && ret->find && ret->end)
		return NULL;
	return "libdebuginfod.so.1 cannot be loaded; install libdebuginfod1 or "
	       "elfutils-debuginfod-client";
}

// With DEBUGINFOD_PROGRESS set, the library's own report would write over the view.
static int keep_quiet(void *client, long done, long total)
{
	(void)client, (void)done, (void)total;
	return 0;
}

static const char *download(const struct library *library, const char *build_id)
{
	void *client = library->begin();
	if (!client)
		return NULL;
	library->set_progress(client, keep_quiet);
	AUTO_FREE char *path = NULL;
	// A size of 0 means that the id is in hex.
	AUTO_CLOSE int fd = library->find(client, (const unsigned char *)build_id, 0, &path);
	if (fd == -EEXIST) // the other lane made the cache's directory at the same moment
		fd = library->find(client, (const unsigned char *)build_id, 0, &path);
	library->end(client);
	return fd >= 0 ? intern(path) : NULL;
}

static void *serve_requests(void *context)
{
	struct lane *lane = context;
	struct library library = {0};
	const char *problem = load_library(&library);
	pthread_mutex_lock(&queue.lock);
	queue.problem = problem;
	while (!problem && lane->answered < lane->requests.count) {
		const char *build_id = lane->requests.at[lane->answered].build_id;
		pthread_mutex_unlock(&queue.lock);
		const char *path = download(&library, build_id);
		pthread_mutex_lock(&queue.lock);
		lane->requests.at[lane->answered++].path = path;
		queue.arrivals += path != NULL;
	}
	lane->busy = false;
	pthread_mutex_unlock(&queue.lock);
	return NULL;
}

static void unlock_queue(const int *unused)
{
	(void)unused;
	pthread_mutex_unlock(&queue.lock);
}

#define HOLD_QUEUE CLEANUP(unlock_queue) int held = pthread_mutex_lock(&queue.lock)

static const struct request *find_request(const char *build_id)
{
	for (struct lane *lane = queue.lanes; lane < queue.lanes + FETCH_LANES; lane++)
		vec_each (request, &lane->requests)
			if (request->build_id == build_id)
				return request;
	return NULL;
}

bool fetch_is_enabled(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	return urls && urls[strspn(urls, " ")];
}

void fetch_request(const char *build_id, enum fetch_lane which)
{
	if (!build_id || !fetch_is_enabled())
		return;
	HOLD_QUEUE;
	struct lane *lane = &queue.lanes[which];
	if (lane->requests.count >= MAX_REQUESTS || find_request(build_id))
		return;
	vec_push(&lane->requests, (struct request){.build_id = build_id});
	if (lane->busy || queue.problem)
		return;
	pthread_t thread;
	struct error *error = thread_start(serve_requests, lane, &thread);
	if (error) {
		queue.problem = intern(error->message);
		error_destroy(error);
		return;
	}
	pthread_detach(thread);
	lane->busy = true;
}

const char *fetch_path(const char *build_id)
{
	HOLD_QUEUE;
	const struct request *request = find_request(build_id);
	return request ? request->path : NULL;
}

struct fetch_status fetch_status(void)
{
	HOLD_QUEUE;
	const struct lane *program = &queue.lanes[FETCH_PROGRAM],
			  *runtime = &queue.lanes[FETCH_RUNTIME];
	return (struct fetch_status){.arrivals = queue.arrivals,
				     .requested =
					     program->requests.count || runtime->requests.count,
				     .busy = program->busy || runtime->busy,
				     .program_pending = program->busy,
				     .problem = program->requests.count ? queue.problem : NULL};
}

double fetch_patience_s(enum fetch_lane lane)
{
	const char *text = getenv("LOCKWATCH_DEBUGINFOD_WAIT");
	char *end = NULL;
	double seconds = text ? strtod(text, &end) : -1;
	if (!text || end == text || (*end && strcmp(end, "s") != 0) || !(seconds >= 0))
		return lane == FETCH_PROGRAM ? DEFAULT_PATIENCE_S : RUNTIME_PATIENCE_S;
	return seconds < MAX_PATIENCE_S ? seconds : MAX_PATIENCE_S;
}

void fetch_wait(double since)
{
	while (fetch_status().program_pending &&
	       clock_now() < since + fetch_patience_s(FETCH_PROGRAM))
		clock_sleep_until(clock_now() + POLL_S);
	while (fetch_status().busy && clock_now() < since + fetch_patience_s(FETCH_RUNTIME))
		clock_sleep_until(clock_now() + POLL_S);
}
