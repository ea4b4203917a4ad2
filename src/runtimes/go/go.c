// Go. A goroutine that calls C twice may do so on two threads.
#include <string.h>

#include "locks/fingerprint.h"
#include "runtimes/runtime.h"

// By the type and name of its build-id note, or, as that can be left out, by its build information.
static bool detect(struct process_state *process, const struct module *module)
{
	static const char note[] = "\4\0\0\0Go\0\0", info[] = "\xff Go buildinf:";
	uint8_t headers[4096];
	size_t size = target_read_some(process->target, module->start, headers, sizeof(headers));
	return memmem(headers, size, note, sizeof(note) - 1) ||
	       module_contains(process->target, module, SEGMENT_DATA, info, sizeof(info) - 1);
}

const struct runtime go_runtime = {
	.name = "Go", .modules = "*", .detect = detect, .moves_between_threads = true};
