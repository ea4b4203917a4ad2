#include "saved_process.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>

enum { RETURN = 0xc3 };

static size_t read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	struct saved_process *saved = (struct saved_process *)target;
	if (address < SAVED_CODE || address >= SAVED_END)
		return 0;
	bool is_code = address < SAVED_MUTEXES;
	if (!is_code && saved->before_read)
		saved->before_read(saved);
	size = MIN(size, (is_code ? SAVED_MUTEXES : SAVED_END) - address);
	memcpy(buffer,
	       is_code ? saved->code + (address - SAVED_CODE)
		       : (uint8_t *)saved->mutexes + (address - SAVED_MUTEXES),
	       size);
	return size;
}

static struct error *keep_mappings(struct target *target)
{
	(void)target;
	return error_create(ENOENT, "a saved process keeps its map");
}

static int open_path(struct target *target, const char *path)
{
	(void)target, (void)path;
	errno = ENOENT;
	return -1;
}

static int open_module(struct target *target, const struct module *module)
{
	return open_path(target, module->path);
}

static void destroy(struct target *target)
{
	(void)target;
}

void saved_process_init(struct saved_process *saved, double settle_s)
{
	static const struct target_ops ops = {.read = read_memory,
					      .read_mappings = keep_mappings,
					      .open_module = open_module,
					      .open_path = open_path,
					      .destroy = destroy};
	*saved = (struct saved_process){.target = {.ops = &ops,
						   .pid = SAVED_PID,
						   .parent = 1,
						   .name = "saved",
						   .arch = &arch_x86_64},
					.resolver.options.settle_s = settle_s};
	memset(saved->code, RETURN, sizeof(saved->code));
	struct mapping code = {SAVED_CODE,	 SAVED_MUTEXES,	   .inode = 1,
			       .path = "/saved", .readable = true, .executable = true};
	vec_push(&saved->target.mappings, code);
	vec_push(&saved->target.mappings, (struct mapping){SAVED_MUTEXES, SAVED_END, .path = "",
							   .readable = true, .writable = true});
	vec_push(&saved->target.modules, (struct module){.name = "saved",
							 .path = "/saved",
							 .start = SAVED_CODE,
							 .end = SAVED_END,
							 .first = code,
							 .main = true});
	saved_host_init(&saved->host);
	saved_host_add_process(&saved->host, SAVED_PID, 1, "");
	resolver_process_init(&saved->process, &saved->resolver, &saved->target, &saved->host.host,
			      NULL);
	vec_push(&saved->resolver.processes, &saved->process);
}

void saved_process_deinit(struct saved_process *saved)
{
	resolver_process_deinit(&saved->process);
	resolver_deinit(&saved->resolver);
	saved_host_deinit(&saved->host);
}

uint64_t saved_mutex_address(int mutex)
{
	return SAVED_MUTEXES + (uint64_t)mutex * sizeof(struct saved_mutex);
}

struct sample saved_sample(const struct saved_process *saved, pid_t tid, int mutex, uint64_t slices)
{
	struct sample sample = {.moment = moment_next(),
				.time = saved->resolver.now,
				.tid = tid,
				.inner_tid = tid,
				.counters = {.run_ns = 1000 * slices, .slices = slices},
				.parked_since = NAN};
	if (mutex < 0) {
		sample.missing = saved->process.may_stop ? MISSING_UNTIL_STOPPED : MISSING_NO_STOPS;
		return sample;
	}
	sample.state = THREAD_PARKED;
	sample.blocked = true;
	sample.call = (struct syscall_state){
		.id = CALL_FUTEX, .args = {saved_mutex_address(mutex), FUTEX_WAIT_PRIVATE, 2}};
	return sample;
}

void saved_deliver(struct saved_process *saved, struct sample sample)
{
	if (!sample.missing) {
		sample.frames = allocate(1, sizeof(*sample.frames));
		vec_push(&sample.frames->frames, (struct trace_frame){.pc = SAVED_CODE + 64,
								      .sp = SAVED_END - 64,
								      .exact = true});
	}
	struct sample_sink sink = resolver_sink(&saved->process);
	sink.take(sink.context, &sample);
}
