// Builds a snapshot from JSON. Whatever passes is safe to render: every reference and index is
// checked, and both ends of each edge agree.
#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/findings.h"
#include "analysis/unseen.h"
#include "base/intern.h"
#include "base/text.h"
#include "model/keyed.h"
#include "model/verdict.h"
#include "store/json_fields.h"
#include "store/json_file.h"
#include "store/snapshot_json.h"

// Much is done for each pair of a process and a thread, so beyond a few processes those are
// counted.
enum { FEW_PROCESSES = 4096 };
static const uint64_t MAX_PAIRS = UINT64_C(1) << 34;

#define UNKNOWN_WORD "\"%s\" is \"%.40s\", which this lockwatch does not know"

// What a thread says of locks, kept until those have been read.
struct thread_links {
	json_t *waits_for, *holds; // NULL if absent
};

struct reader {
	struct json_file file;
	struct fields fields;
	struct snapshot *snapshot;
	struct arena entries;
	struct keyed *processes, *threads, *locks; // by pid, tid and id
	VEC(struct thread_links) links;
	void *stacks; // a tree for tsearch(); one reference to each is ours
};

// Returns false when the key is taken.
static bool enter(struct reader *reader, struct keyed **table, const void *key, size_t size,
		  void *item)
{
	struct keyed *entry = keyed_obtain(table, &reader->entries, key, size);
	entry->item = item;
	return entry->is_new;
}

static struct actor *thread_named(struct reader *reader, json_t *value, const char *key)
{
	pid_t tid = value_integer(&reader->fields, value, key, 0);
	struct actor *thread = keyed_item(reader->threads, &tid, sizeof(tid));
	if (!thread)
		fields_fail(&reader->fields, "\"%s\" names thread %d, which is not listed", key,
			    tid);
	return thread;
}

static struct lock *lock_named(struct reader *reader, json_t *value, const char *key)
{
	const char *id = json_string_value(value);
	struct lock *lock = id ? keyed_item(reader->locks, id, strlen(id)) : NULL;
	if (!id)
		fields_fail(&reader->fields, "\"%s\" must name locks by id, like \"L1\"", key);
	else if (!lock)
		fields_fail(&reader->fields, "\"%s\" names lock %.40s, which is not listed", key,
			    id);
	return lock;
}

static const char *copy_text(struct reader *reader, json_t *object, const char *key)
{
	return arena_copy(&reader->snapshot->arena, field_text(&reader->fields, object, key));
}

// The position of the field's word among names, which end with NULL.
static unsigned read_word(struct fields *fields, json_t *object, const char *key,
			  const char *const *names, unsigned unknown)
{
	const char *word = field_text(fields, object, key);
	for (unsigned i = 0; word && names[i]; i++)
		if (strcmp(word, names[i]) == 0)
			return i;
	if (word)
		fields_fail(fields, UNKNOWN_WORD, key, word);
	return unknown;
}

static void read_frame(struct fields *fields, json_t *object, struct frame *frame)
{
	frame->pc = field_hex(fields, object, "pc");
	frame->function = intern(field_text(fields, object, "function"));
	frame->module = intern(field_text(fields, object, "module"));
	frame->offset = field_hex(fields, object, "offset");
	frame->function_offset = field_hex(fields, object, "function_offset");
	frame->file = intern(field_text(fields, object, "file"));
	frame->line = field_integer(fields, object, "line", 0);
	frame->inlined = field_flag(fields, object, "inlined", false);
	frame->signal = field_flag(fields, object, "signal", false);
	frame->runtime =
		field_flag(fields, object, "runtime",
			   name_matches(frame->module, "libc.so* libc-* libpthread* ld-*"));
}

// Texts are interned, and frames start zeroed, so their bytes will do.
static int compare_stacks(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;
	return stack_compare(a, b) ?: memcmp(a->frames, b->frames, a->count * sizeof(*a->frames));
}

static void release_stack(void *stack)
{
	stack_release(stack);
}

// Equal stacks are shared. The reference stays the reader's.
static struct stack *read_stack(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	json_t *list = field_objects(fields, object, "frames");
	size_t count = json_array_size(list);
	AUTO_FREE struct frame *frames = allocate(count + 1, sizeof(*frames));
	for (size_t i = 0; i < count; i++)
		read_frame(fields, json_array_get(list, i), &frames[i]);
	const char *cut = NULL;
	if (!field_flag(fields, object, "stack_complete", true))
		cut = field_text(fields, object, "stack_cut_reason") ?: "the file gives no reason";
	struct stack *stack = stack_create(frames, count, cut);
	struct stack **kept = tsearch(stack, &reader->stacks, compare_stacks);
	if (!kept)
		abort(); // out of memory, as in allocate()
	if (*kept != stack)
		stack_release(stack);
	return *kept;
}

static void read_process(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	struct process process = {0};
	uint64_t threads = reader->links.count;
	uint64_t limit = MAX(MIN(threads, MAX_PAIRS / (threads + 1)), FEW_PROCESSES);
	if (fields->index == limit)
		fields_fail(fields, "there are more than the limit of %zu processes",
			    fields->index);
	field_require(fields, object, "pid");
	process.pid = field_integer(fields, object, "pid", 0);
	process.name = copy_text(reader, object, "name");
	process.parent = field_integer(fields, object, "parent_pid", 0);
	process.followed = field_flag(fields, object, "followed", false);
	process.host = copy_text(reader, object, "host");
	process.host_pid = field_integer(fields, object, "host_pid", 0);
	process.rank = field_integer(fields, object, "rank", 0);
	process.ranks = field_integer(fields, object, "ranks", 0);
	process.directory = copy_text(reader, object, "cwd");
	json_t *argv = field_list(fields, object, "argv");
	for (size_t i = 0; i < json_array_size(argv); i++) {
		const char *word = json_string_value(json_array_get(argv, i));
		if (!word)
			fields_fail(fields, "\"argv\" must be a list of strings");
		vec_push(&process.argv, arena_copy(&reader->snapshot->arena, word));
	}
	json_t *modules = field_objects(fields, object, "modules");
	for (size_t i = 0; i < json_array_size(modules); i++) {
		json_t *module = json_array_get(modules, i);
		vec_push(&process.modules,
			 (struct module_info){
				 .name = copy_text(reader, module, "name"),
				 .path = copy_text(reader, module, "path"),
				 .build_id = copy_text(reader, module, "build_id"),
				 .bias = field_hex(fields, module, "load_bias"),
			 });
	}
	vec_push(&reader->snapshot->processes, process);
	if (!enter(reader, &reader->processes, &process.pid, sizeof(process.pid), reader))
		fields_fail(fields, "process %d is listed twice", process.pid);
}

static void read_thread(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	pid_t pid = field_integer(fields, object, "pid", 0);
	pid_t tid = field_integer(fields, object, "tid", 0);
	if (!pid || !tid)
		fields_fail(fields, "\"%s\" is missing", tid ? "pid" : "tid");
	vec_push(&reader->links,
		 (struct thread_links){json_incref(json_object_get(object, "waits_for")),
				       json_incref(field_list(fields, object, "holds"))});

	struct thread *thread =
		snapshot_add_thread(reader->snapshot, pid, tid, read_stack(reader, object));
	if (!enter(reader, &reader->threads, &tid, sizeof(tid), &thread->actor))
		fields_fail(fields, "thread %d is listed twice", tid);

	thread->actor.id = (uint64_t)field_integer(fields, object, "host_tid", tid);
	thread->ns_tid = field_integer(fields, object, "ns_tid", 0);
	thread->actor.name = copy_text(reader, object, "name");
	thread->actor.doing = copy_text(reader, object, "doing");
	thread->actor.wait_mode =
		read_word(fields, object, "wait_mode", lock_mode_names, MODE_EXCLUSIVE);
	thread->actor.timed = field_flag(fields, object, "wait_timed", false);
	thread->actor.steady = field_flag(fields, object, "wait_steady", false);
	thread->actor.spinning = field_flag(fields, object, "spinning", false);
	thread->actor.listening = field_flag(fields, object, "listening", false);
	thread->actor.parked_s = field_seconds(fields, object, "parked_s", NAN);
	thread->actor.watched_s = field_seconds(fields, object, "watched_s", NAN);
	thread->cpu_s = field_seconds(fields, object, "cpu_s", NAN);
	thread->rt_priority = field_integer(fields, object, "rt_priority", 0);
	bool parked = thread->actor.parked_s > 0 || field_value(object, "waits_for");
	thread->actor.state = read_word(fields, object, "state", thread_state_names,
					parked ? THREAD_PARKED : THREAD_RUNNING);
}

// Threads are most of a file, so they are parsed only once, as they go by.
static void visit_object(void *context, const char *list, size_t index, json_t *object)
{
	struct reader *reader = context;
	if (strcmp(list, "threads") != 0 || reader->fields.error)
		return;
	reader->fields.list = "threads";
	reader->fields.index = index;
	read_thread(reader, object);
	reader->fields.list = NULL;
}

static void read_holder(struct reader *reader, json_t *object, struct lock *lock)
{
	struct fields *fields = &reader->fields;
	struct holder holder = {0};
	holder.tid = field_integer(fields, object, "tid", 0);
	holder.gone = field_flag(fields, object, "gone", false);
	if (!holder.gone)
		holder.actor = keyed_item(reader->threads, &holder.tid, sizeof(holder.tid));
	holder.pid = field_integer(fields, object, "pid", holder.actor ? holder.actor->pid : 0);
	holder.name = copy_text(reader, object, "name");
	holder.mode = read_word(fields, object, "mode", lock_mode_names, MODE_EXCLUSIVE);
	holder.evidence = read_word(fields, object, "evidence", evidence_names, EVIDENCE_READ);
	holder.reason = copy_text(reader, object, "reason");
	holder.current = field_flag(fields, object, "stack_current", true);
	holder.frame = field_integer(fields, object, "frame", -1);

	json_t *last_stack = field_value(object, "last_stack");
	if (json_is_object(last_stack))
		holder.last_stack = stack_retain(read_stack(reader, last_stack));
	else if (last_stack)
		fields_fail(fields, "\"last_stack\" must be an object");
	if (holder.actor && holder.frame >= 0 && (size_t)holder.frame >= holder.actor->stack->count)
		fields_fail(fields, "\"frame\" is %d, but thread %d has no such frame",
			    holder.frame, holder.tid);
	lock_add_holder(lock, holder);
}

static void read_waiter(struct reader *reader, json_t *object, struct lock *lock)
{
	field_require(&reader->fields, object, "tid");
	struct actor *thread = thread_named(reader, field_value(object, "tid"), "waiters");
	if (thread && thread->waits_for)
		fields_fail(&reader->fields, "thread %d is a waiter twice", actor_tid(thread));
	else if (thread)
		lock_add_waiter(lock, thread);
}

static void read_lock(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	field_require(fields, object, "id");
	field_require(fields, object, "kind");
	const char *id = copy_text(reader, object, "id"), *kind = copy_text(reader, object, "kind");
	if (!id || !kind)
		return;
	enum lock_role role =
		read_word(fields, object, "role", lock_role_names, lock_kind_usual_role(kind));
	struct lock *lock = snapshot_add_lock(reader->snapshot, NULL);
	lock->id = id;
	if (!enter(reader, &reader->locks, id, strlen(id), lock))
		fields_fail(fields, "lock %.40s is listed twice", id);

	lock->address = field_hex(fields, object, "address");
	lock->name = copy_text(reader, object, "name");
	lock->pid = field_integer(fields, object, "pid", 0);
	lock->detail = copy_text(reader, object, "detail");
	lock->note = copy_text(reader, object, "note");
	lock_restore(lock, kind, role,
		     arena_allocate(&reader->snapshot->arena, sizeof(struct lock_kind)));
	lock->key = field_hex(fields, object, "key");
	lock->any_holder = field_flag(fields, object, "any_holder_suffices", false);
	lock->requested = field_flag(fields, object, "requested", false);
	lock->more_holders = field_flag(fields, object, "more_holders", false);
	lock->unchanged_s = field_seconds(fields, object, "unchanged_s", NAN);

	json_t *holders = field_objects(fields, object, "holders");
	for (size_t i = 0; i < json_array_size(holders); i++)
		read_holder(reader, json_array_get(holders, i), lock);
	json_t *waiters = field_objects(fields, object, "waiters");
	for (size_t i = 0; i < json_array_size(waiters); i++)
		read_waiter(reader, json_array_get(waiters, i), lock);
	lock->state = read_word(fields, object, "state", lock_state_names,
				lock->holders.count ? LOCK_HELD : LOCK_UNKNOWN);
}

static void link_lock(struct reader *reader, json_t *object)
{
	json_t *mutex = field_value(object, "mutex");
	if (mutex)
		reader->snapshot->locks.at[reader->fields.index]->mutex =
			lock_named(reader, mutex, "mutex");
}

static int compare_indexes(const void *left, const void *right)
{
	return COMPARE((*(struct lock *const *)left)->index, (*(struct lock *const *)right)->index);
}

// The locks' holders have filled thread->holds, in the locks' order. The list must say the same,
// and its order is kept.
static void link_holds(struct reader *reader, json_t *list, struct actor *thread)
{
	size_t count = json_array_size(list), size = count * sizeof(struct lock *);
	AUTO_FREE struct lock **listed = allocate(2 * count + 1, sizeof(*listed));
	struct lock **sorted = listed + count;
	for (size_t i = 0; i < count; i++)
		sorted[i] = listed[i] = lock_named(reader, json_array_get(list, i), "holds");
	if (reader->fields.error)
		return;
	qsort(sorted, count, sizeof(*sorted), compare_indexes);
	if (count != thread->holds.count || (count && memcmp(sorted, thread->holds.at, size) != 0))
		fields_fail(&reader->fields, "\"holds\" disagrees with the locks' \"holders\"");
	else if (count)
		memcpy(thread->holds.at, listed, size);
}

static void link_thread(struct reader *reader, size_t index)
{
	struct fields *fields = &reader->fields;
	struct actor *thread = reader->snapshot->actors.at[index];
	json_t *id = reader->links.at[index].waits_for, *holds = reader->links.at[index].holds;
	if (!keyed_item(reader->processes, &thread->pid, sizeof(thread->pid)))
		fields_fail(fields, "\"pid\" names process %d, which is not listed", thread->pid);
	if (id &&
	    thread->waits_for != (json_is_null(id) ? NULL : lock_named(reader, id, "waits_for")))
		fields_fail(fields, "\"waits_for\" disagrees with the locks' \"waiters\"");
	if (holds)
		link_holds(reader, holds, thread);
}

static void read_finding(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	struct finding finding = {0};
	field_require(fields, object, "kind");
	const char *kind = field_text(fields, object, "kind") ?: "";
	for (size_t i = 0; finding_kinds[i]; i++)
		if (strcmp(kind, finding_kinds[i]->name) == 0)
			finding.kind = finding_kind_stored(finding_kinds[i]->number,
							   field_text(fields, object, "cause"));
	if (!finding.kind)
		fields_fail(fields, UNKNOWN_WORD, "kind", kind);
	finding.summary = copy_text(reader, object, "summary");
	finding.next = copy_text(reader, object, "next");
	finding.inferred = field_flag(fields, object, "inferred", false);
	if (field_value(object, "root"))
		finding.root = thread_named(reader, field_value(object, "root"), "root");

	json_t *list = field_list(fields, object, "threads");
	for (size_t i = 0; i < json_array_size(list); i++)
		vec_push(&finding.actors, thread_named(reader, json_array_get(list, i), "threads"));
	list = field_list(fields, object, "queued");
	for (size_t i = 0; i < json_array_size(list); i++)
		vec_push(&finding.queued, thread_named(reader, json_array_get(list, i), "queued"));
	list = field_list(fields, object, "locks");
	for (size_t i = 0; i < json_array_size(list); i++)
		vec_push(&finding.locks, lock_named(reader, json_array_get(list, i), "locks"));
	vec_push(&reader->snapshot->findings, finding);
}

static void read_unseen(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	field_require(fields, object, "what");
	snapshot_add_unseen(reader->snapshot,
			    (struct unseen){.what = field_text(fields, object, "what") ?: "",
					    .next = field_text(fields, object, "next") ?: "",
					    .pid = field_integer(fields, object, "pid", 0)});
}

// With no read_item, it links the threads.
static void read_each(struct reader *reader, json_t *root, const char *key,
		      void (*read_item)(struct reader *reader, json_t *object))
{
	struct fields *fields = &reader->fields;
	field_require(fields, root, key); // a lost "findings" must not read as "no hang"
	json_t *list = field_list(fields, root, key);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!json_is_integer(json_array_get(list, i)))
			fields_fail(fields, "\"%s\" must be a list of objects", key);
	fields->list = key;
	for (size_t i = 0; i < json_array_size(list) && !fields->error; i++) {
		fields->index = i;
		if (read_item) {
			json_auto_t *object =
				json_file_object(&reader->file, json_array_get(list, i));
			read_item(reader, object);
		} else {
			link_thread(reader, i);
		}
	}
	fields->list = NULL;
}

static void read_document(struct reader *reader, json_t *root)
{
	struct fields *fields = &reader->fields;
	struct snapshot *snapshot = reader->snapshot;
	snapshot->time = field_seconds(fields, root, "timestamp", NAN);
	snapshot->watched_s = field_seconds(fields, root, "watched_s", NAN);
	snapshot->host = copy_text(reader, root, "host");
	snapshot->arch = copy_text(reader, root, "arch");
	snapshot->sampler = copy_text(reader, root, "sampler");
	snapshot->sources = (size_t)field_integer(fields, root, "merged", 0);
	field_require(fields, root, "threads");
	read_each(reader, root, "processes", read_process);
	read_each(reader, root, "locks", read_lock);
	read_each(reader, root, "locks", link_lock);
	read_each(reader, root, "threads", NULL);
	read_each(reader, root, "findings", read_finding);

	json_t *warnings = field_list(fields, root, "warnings");
	for (size_t i = 0; i < json_array_size(warnings); i++) {
		const char *text = json_string_value(json_array_get(warnings, i));
		if (text)
			snapshot_warn(snapshot, "%s", text);
		else
			fields_fail(fields, "\"warnings\" must be a list of strings");
	}
	if (field_value(root, "unseen") || field_value(root, "verdict")) {
		read_each(reader, root, "unseen", read_unseen);
	} else if (!fields->error) {
		judge_unjudged(snapshot);
		advise_findings(snapshot);
	}
}

// Gives a cause that follows the file's name, and for a newer file changes the cure.
static struct error *build_snapshot(struct reader *reader, const char **cure)
{
	json_t *root = reader->file.root;
	const char *format = json_string_value(json_object_get(root, "format"));
	if (!format || strcmp(format, SNAPSHOT_FORMAT) != 0)
		return error_create(0, "is not a snapshot: its \"format\" is not \"" SNAPSHOT_FORMAT
				       "\"");
	int version = field_integer(&reader->fields, root, "version", 0);
	if (version > SNAPSHOT_VERSION) {
		*cure = "open it with a newer lockwatch";
		return error_create(0,
				    "is a version %d snapshot, and this lockwatch reads version %d",
				    version, SNAPSHOT_VERSION);
	}
	if (!version)
		fields_fail(&reader->fields, "\"version\" is missing");
	read_document(reader, root);
	snapshot_mark_namesakes(reader->snapshot);
	return NULL;
}

static void reader_deinit(struct reader *reader)
{
	vec_each (links, &reader->links) {
		json_decref(links->waits_for);
		json_decref(links->holds);
	}
	vec_free(&reader->links);
	tdestroy(reader->stacks, release_stack);
	HASH_CLEAR(hh, reader->processes);
	HASH_CLEAR(hh, reader->threads);
	HASH_CLEAR(hh, reader->locks);
	arena_deinit(&reader->entries);
	json_file_deinit(&reader->file);
	snapshot_release(reader->snapshot);
}

struct error *snapshot_read_json(int fd, const char *name, struct snapshot **ret)
{
	const char *cure = "give a whole file written by 'lockwatch dump --json'";
	CLEANUP(reader_deinit)
	struct reader reader = {.file = {.visit = visit_object, .context = &reader},
				.snapshot = snapshot_create()};
	struct error *cause = json_file_read(&reader.file, fd) ?: build_snapshot(&reader, &cure);
	cause = error_first(cause, reader.fields.error);
	if (!cause) {
		*ret = snapshot_retain(reader.snapshot);
		return NULL;
	}
	struct error *error =
		error_create(cause->code, "%s %s; %s", name, cause->message,
			     cause->code == ENOMEM ? "open it on a larger one" : cure);
	error_destroy(cause);
	return error;
}
