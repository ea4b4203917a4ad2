// Streams a snapshot as JSON: a tree of 2,000 threads would take ten times the file's size.
#include <inttypes.h>

#include "base/escape.h"
#include "model/keyed.h"
#include "model/verdict.h"
#include "store/snapshot_json.h"

// The text of a stack's frames, kept for the other threads that have the same stack.
struct known_stack {
	UT_hash_handle hh;
	uint64_t key;
	const struct stack *stack;
	char *text; // NULL until a second thread has it, so that 2,000 different ones cost no
		    // memory
	size_t size;
};

struct writer {
	FILE *out;
	bool first; // nothing has been written in the innermost list or object
	int indent; // if not 0, the next value starts a line
	struct known_stack *stacks;
};

// Starts a value. The key is NULL in a list.
static void put_key(struct writer *writer, const char *key)
{
	if (!writer->first)
		fputs(writer->indent ? "," : ", ", writer->out);
	if (writer->indent)
		fprintf(writer->out, "\n%*s", writer->indent, "");
	writer->first = false;
	writer->indent = 0;
	if (key) {
		fputc('"', writer->out);
		fputs(key, writer->out);
		fputs("\": ", writer->out);
	}
}

static void break_line(struct writer *writer, int indent)
{
	writer->indent = indent;
}

static void put_raw(struct writer *writer, const char *key, const char *json)
{
	put_key(writer, key);
	fputs(json, writer->out);
}

static void begin(struct writer *writer, const char *key, const char *bracket)
{
	put_raw(writer, key, bracket);
	writer->first = true;
}

static void end(struct writer *writer, const char *bracket)
{
	fputs(bracket, writer->out);
	writer->first = false;
}

static void put_text(struct writer *writer, const char *key, const char *text)
{
	put_key(writer, key);
	escape_json_write(writer->out, text);
}

static void put_flag(struct writer *writer, const char *key, bool flag)
{
	put_raw(writer, key, flag ? "true" : "false");
}

// Null below least, which is how the model says "unknown".
static void put_integer(struct writer *writer, const char *key, int number, int least)
{
	put_key(writer, key);
	if (number >= least)
		fprintf(writer->out, "%d", number);
	else
		fputs("null", writer->out);
}

static void put_id(struct writer *writer, const char *key, pid_t id)
{
	put_integer(writer, key, id, 1);
}

static void put_hex(struct writer *writer, const char *key, uint64_t number, bool known)
{
	put_key(writer, key);
	if (known)
		fprintf(writer->out, "\"0x%" PRIx64 "\"", number);
	else
		fputs("null", writer->out);
}

// In whole microseconds, so that the locale plays no part and a second saving changes nothing.
static void put_seconds(struct writer *writer, const char *key, double seconds)
{
	if (!(seconds >= 0 && seconds < 1e12)) {
		put_raw(writer, key, "null");
		return;
	}
	long long us = llround(seconds * 1e6);
	char text[32];
	int length = snprintf(text, sizeof(text), "%lld.%06lld", us / 1000000, us % 1000000);
	while (text[length - 1] == '0' && text[length - 2] != '.')
		text[--length] = '\0';
	put_raw(writer, key, text);
}

static void write_frames(FILE *out, const struct stack *stack)
{
	struct writer *writer = &(struct writer){.out = out, .first = true};
	for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count;
	     frame++) {
		break_line(writer, 4);
		begin(writer, NULL, "{");
		put_hex(writer, "pc", frame->pc, true);
		put_text(writer, "function", frame->function);
		put_text(writer, "module", frame->module);
		put_hex(writer, "offset", frame->offset, frame->module || frame->offset);
		if (frame->function_offset)
			put_hex(writer, "function_offset", frame->function_offset, true);
		put_text(writer, "file", frame->file);
		put_integer(writer, "line", frame->line, 1);
		put_flag(writer, "inlined", frame->inlined);
		put_flag(writer, "runtime", frame->runtime);
		put_flag(writer, "signal", frame->signal);
		end(writer, "}");
	}
}

// Stricter than stack_equal(): one pc can have other lines in another process.
static bool same_in_every_field(const struct stack *a, const struct stack *b)
{
	if (!stack_equal(a, b))
		return false;
	for (size_t i = 0; a != b && i < a->count; i++) {
		const struct frame *x = &a->frames[i], *y = &b->frames[i];
		if (x->offset != y->offset || x->file != y->file || x->line != y->line ||
		    x->inlined != y->inlined || x->runtime != y->runtime || x->signal != y->signal)
			return false;
	}
	return true;
}

static void forget_stack(struct known_stack *known)
{
	free(known->text);
	free(known);
}

static void put_stack(struct writer *writer, const struct stack *stack)
{
	put_flag(writer, "stack_complete", !stack->cut);
	put_text(writer, "stack_cut_reason", stack->cut);
	begin(writer, "frames", "[");
	struct known_stack *known = hash_obtain(writer->stacks, stack->hash);
	bool repeats = known->stack && same_in_every_field(known->stack, stack);
	known->stack = known->stack ?: stack;
	if (repeats && !known->text) {
		FILE *memory = open_memstream(&known->text, &known->size);
		if (memory)
			write_frames(memory, stack);
		if (!memory || ferror(memory) | fclose(memory))
			abort(); // out of memory, as in allocate()
	}
	if (repeats)
		fwrite(known->text, 1, known->size, writer->out);
	else
		write_frames(writer->out, stack);
	end(writer, "]");
}

static void put_lock_ids(struct writer *writer, const char *key, struct lock *const *locks,
			 size_t count)
{
	begin(writer, key, "[");
	for (size_t i = 0; i < count; i++)
		put_text(writer, NULL, locks[i]->id);
	end(writer, "]");
}

static void put_tids(struct writer *writer, const char *key, struct actor *const *actors,
		     size_t count)
{
	begin(writer, key, "[");
	for (size_t i = 0; i < count; i++)
		if (actors[i]->thread)
			put_id(writer, NULL, actor_tid(actors[i]));
	end(writer, "]");
}

static void put_process(struct writer *writer, const struct process *process)
{
	put_id(writer, "pid", process->pid);
	put_text(writer, "name", process->name);
	put_id(writer, "parent_pid", process->parent);
	put_flag(writer, "followed", process->followed);
	if (process->host)
		put_text(writer, "host", process->host);
	if (process->host_pid)
		put_id(writer, "host_pid", process->host_pid);
	if (process->ranks > 0) {
		put_integer(writer, "rank", process->rank, 0);
		put_integer(writer, "ranks", process->ranks, 1);
	}
	if (process->directory)
		put_text(writer, "cwd", process->directory);
	if (process->argv.count) {
		begin(writer, "argv", "[");
		vec_each (word, &process->argv)
			put_text(writer, NULL, *word);
		end(writer, "]");
	}
	begin(writer, "modules", "[");
	vec_each (module, &process->modules) {
		break_line(writer, 4);
		begin(writer, NULL, "{");
		put_text(writer, "name", module->name);
		put_text(writer, "path", module->path);
		put_text(writer, "build_id", module->build_id);
		put_hex(writer, "load_bias", module->bias, true);
		end(writer, "}");
	}
	end(writer, "]");
}

static void put_thread(struct writer *writer, const struct thread *thread)
{
	const struct lock *lock = thread->actor.waits_for;
	put_id(writer, "pid", thread->actor.pid);
	put_id(writer, "tid", thread->tid);
	if (thread->actor.id != (uint64_t)thread->tid)
		put_id(writer, "host_tid", (pid_t)thread->actor.id);
	put_id(writer, "ns_tid", thread->ns_tid);
	put_text(writer, "name", thread->actor.name);
	put_text(writer, "state", thread_state_names[thread->actor.state]);
	put_text(writer, "doing", thread->actor.doing);
	break_line(writer, 3);
	put_text(writer, "waits_for", lock ? lock->id : NULL);
	put_lock_ids(writer, "holds", thread->actor.holds.at, thread->actor.holds.count);
	put_text(writer, "wait_mode", lock ? lock_mode_names[thread->actor.wait_mode] : NULL);
	put_flag(writer, "wait_timed", thread->actor.timed);
	put_flag(writer, "wait_steady", thread->actor.steady);
	put_flag(writer, "spinning", thread->actor.spinning);
	if (thread->actor.listening)
		put_flag(writer, "listening", true);
	break_line(writer, 3);
	put_seconds(writer, "parked_s", thread->actor.parked_s);
	put_seconds(writer, "watched_s", thread->actor.watched_s);
	put_seconds(writer, "cpu_s", thread->cpu_s);
	put_integer(writer, "rt_priority", thread->rt_priority, 1);
	put_stack(writer, thread->actor.stack);
}

static void put_holder(struct writer *writer, const struct holder *holder)
{
	put_id(writer, "tid", holder->tid);
	put_id(writer, "pid", holder->pid);
	put_text(writer, "name", holder->name ?: holder->actor ? holder->actor->name : NULL);
	put_text(writer, "mode", lock_mode_names[holder->mode]);
	put_text(writer, "evidence", evidence_names[holder->evidence]);
	put_text(writer, "reason", holder->reason);
	put_flag(writer, "gone", holder->gone);
	put_flag(writer, "stack_current", holder->current);
	put_integer(writer, "frame", holder->frame, 0);
	if (holder->last_stack) {
		begin(writer, "last_stack", "{");
		put_stack(writer, holder->last_stack);
		end(writer, "}");
	} else {
		put_raw(writer, "last_stack", "null");
	}
}

// Writes an array's wanted items as a list of objects, one to a line.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define put_objects(writer, key, indent, item, vec, wanted, statement) \
	do {                                                           \
		break_line(writer, (indent)-1);                        \
		begin(writer, key, "[");                               \
		vec_each (item, vec) {                                 \
			if (!(wanted))                                 \
				continue;                              \
			break_line(writer, indent);                    \
			begin(writer, NULL, "{");                      \
			statement;                                     \
			end(writer, "}");                              \
		}                                                      \
		end(writer, "]");                                      \
	} while (0)
// NOLINTEND(bugprone-macro-parentheses)

static void put_lock(struct writer *writer, const struct lock *lock)
{
	put_text(writer, "id", lock->id);
	put_text(writer, "kind", lock->kind->name);
	put_hex(writer, "address", lock->address, lock->address != 0);
	put_text(writer, "name", lock->name);
	put_id(writer, "pid", lock->pid);
	put_text(writer, "role", lock_role_names[lock->kind->role]);
	put_text(writer, "state", lock_state_names[lock->state]);
	put_text(writer, "detail", lock->detail);
	put_text(writer, "note", lock->note);
	if (lock->requested)
		put_flag(writer, "requested", true);
	break_line(writer, 3);
	put_hex(writer, "key", lock->key, lock->key != 0);
	put_text(writer, "mutex", lock->mutex ? lock->mutex->id : NULL);
	put_flag(writer, "any_holder_suffices", lock->any_holder);
	put_flag(writer, "more_holders", lock->more_holders);
	put_seconds(writer, "unchanged_s", lock->unchanged_s);
	put_objects(writer, "holders", 4, holder, &lock->holders, true, put_holder(writer, holder));
	put_objects(writer, "waiters", 4, waiter, &lock->waiters, waiter->actor->thread,
		    put_id(writer, "tid", actor_tid(waiter->actor)));
}

static void put_finding(struct writer *writer, const struct finding *finding)
{
	put_text(writer, "kind", finding->kind->name);
	if (finding->kind->cause)
		put_text(writer, "cause", finding->kind->cause);
	put_text(writer, "summary", finding->summary);
	break_line(writer, 3);
	put_text(writer, "next", finding->next);
	break_line(writer, 3);
	put_tids(writer, "threads", finding->actors.at, finding->actors.count);
	put_lock_ids(writer, "locks", finding->locks.at, finding->locks.count);
	put_tids(writer, "queued", finding->queued.at, finding->queued.count);
	put_id(writer, "root", actor_tid(finding->root));
	put_flag(writer, "inferred", finding->inferred);
}

static void put_unseen(struct writer *writer, const struct unseen *unseen)
{
	put_text(writer, "what", unseen->what);
	put_text(writer, "next", unseen->next);
	put_id(writer, "pid", unseen->pid);
}

void snapshot_write_json(FILE *out, const struct snapshot *snapshot)
{
	struct writer *writer = &(struct writer){.out = out, .first = true};
	begin(writer, NULL, "{");
	put_text(writer, "format", SNAPSHOT_FORMAT);
	put_integer(writer, "version", SNAPSHOT_VERSION, 1);
	break_line(writer, 1);
	put_text(writer, "verdict", verdict_names[snapshot_verdict(snapshot)]);
	if (snapshot->sources)
		put_integer(writer, "merged", (int)snapshot->sources, 1);
	put_seconds(writer, "timestamp", snapshot->time);
	put_seconds(writer, "watched_s", snapshot->watched_s);
	put_text(writer, "host", snapshot->host);
	put_text(writer, "arch", snapshot->arch);
	put_text(writer, "sampler", snapshot->sampler);
	put_objects(writer, "findings", 2, finding, &snapshot->findings, true,
		    put_finding(writer, finding));
	put_objects(writer, "unseen", 2, unseen, &snapshot->unseen, true,
		    put_unseen(writer, unseen));
	break_line(writer, 1);
	begin(writer, "warnings", "[");
	vec_each (warning, &snapshot->warnings) {
		break_line(writer, 2);
		put_text(writer, NULL, *warning);
	}
	end(writer, "]");
	put_objects(writer, "processes", 2, process, &snapshot->processes, true,
		    put_process(writer, process));
	put_objects(writer, "locks", 2, lock, &snapshot->locks, true, put_lock(writer, *lock));
	put_objects(writer, "threads", 2, actor, &snapshot->actors, (*actor)->thread,
		    put_thread(writer, (*actor)->thread));
	end(writer, "}\n");
	hash_destroy(writer->stacks, forget_stack);
}
