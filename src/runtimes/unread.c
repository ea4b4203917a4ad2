#include "runtimes/unread.h"

#include <string.h>

#include "base/text.h"
#include "os/process_tree.h"
#include "runtimes/runtime.h"
#include "runtimes/runtimes.h"

// A runtime is known by a module's name, or by a symbol of the program itself.
static const struct unread {
	const char *name, *modules, *symbol;
	const char *tool, *after_pid;
} unread[] = {
	{"Python", "libpython* libpypy*", "Py_Initialize", "py-spy dump --pid", ""},
	{"Java", "libjvm.so libj9vm*", NULL, "jstack", ""},
	{"Go", NULL, NULL, "dlv attach", ", and then goroutines"},
	{"JavaScript", "libnode.so* libv8.so* node nodejs deno bun", "napi_create_function",
	 "node inspect -p", ""},
	{"Ruby", "libruby*", "ruby_init", "rbspy snapshot --pid", ""},
	{".NET", "libcoreclr.so libmonosgen* mono-sgen", NULL, "dotnet-stack report -p", ""},
	{"Erlang", "beam.smp", NULL, "kill -USR1", ", which ends it with a crash dump"},
	{"Julia", "libjulia*", NULL, "kill -USR1", ", which prints a profile"},
	{"Haskell", "libHSrts*", "hs_init_ghc", "gdb -p", ""},
};

// Through a folder of ours, which may read it after all.
static const struct found_runtime *find_known(struct process_state *process, const char *name)
{
	const runtime_list *all = runtimes_of(process);
	vec_each (found, all)
		if (strcmp(found->runtime->name, name) == 0)
			return found;
	return NULL;
}

static uint64_t find_unread(struct process_state *process)
{
	struct target *target = process->target;
	const struct module *program = target_module(target, target->entry);
	uint64_t found = 0;
	for (size_t i = 0; i < ARRAY_SIZE(unread); i++) {
		struct elf_symbol symbol;
		if ((unread[i].modules && target_module_named(target, unread[i].modules)) ||
		    (unread[i].symbol && program &&
		     symbols_find(process->symbols, program, unread[i].symbol, &symbol)))
			found |= 1ULL << i;
	}
	return found;
}

static void add_launcher(const struct process_state *process, struct snapshot *snapshot)
{
	const struct target *target = process->target;
	if (!process->host ||
	    !name_matches(target->name, "mpirun* mpiexec* orterun prterun orted prted srun"))
		return;
	pid_list children = {0};
	bool has_all = true;
	host_children(process->host, target->pid, &children);
	vec_each (child, &children)
		has_all &= snapshot_process(snapshot, *child) != NULL;
	AUTO_FREE char *what = format_string(
		"process %d (%s) only launches ranks, and some are not in this snapshot",
		target->pid, target->name);
	if (!has_all || !children.count)
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_END, what,
						    "add --children, or dump each rank with "
						    "--json and merge the files",
						    target->pid});
	vec_free(&children);
}

void add_unread_runtimes(struct process_state *process, struct snapshot *snapshot)
{
	const struct target *target = process->target;
	uint64_t found;
	if (!code_recall(&process->code, unread, 0, &found))
		found = code_remember(&process->code, unread, 0, find_unread(process));
	for (size_t i = 0; i < ARRAY_SIZE(unread); i++) {
		const struct found_runtime *known = find_known(process, unread[i].name);
		bool has_reader = known && known->runtime->why_unread;
		const char *why = has_reader ? known->runtime->why_unread(known->state) : NULL;
		if (has_reader ? !why : !known && !(found >> i & 1))
			continue;
		AUTO_FREE char *what = format_string("process %d (%s) runs %s, whose own locks and "
						     "waits lockwatch does not read%s%s",
						     target->pid, target->name, unread[i].name,
						     why ? ": " : "", why ?: "");
		AUTO_FREE char *next = process->host
					       ? format_string("run %s %d%s", unread[i].tool,
							       target->pid, unread[i].after_pid)
					       : format_string("open the core with %s's own tools",
							       unread[i].name);
		snapshot_add_unseen(snapshot,
				    (struct unseen){UNSEEN_RUNTIME, what, next, target->pid});
	}
	const runtime_list *all = runtimes_of(process);
	vec_each (known, all)
		if (known->runtime->list_unseen)
			known->runtime->list_unseen(known->state, snapshot);
	add_launcher(process, snapshot);
}
