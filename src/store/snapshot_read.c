// Builds a snapshot from JSON. Whatever passes is safe to render: every reference and index is
// checked, and both ends of each edge agree.
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/findings.h"
#include "analysis/unseen.h"
#include "base/intern.h"
#include "model/keyed.h"
#include "model/verdict.h"
#include "store/json_file.h"
#include "store/json_stacks.h"
#include "store/snapshot_json.h"

// Much is done for each pair of a process and a thread, so beyond a few processes those are
// counted.
enum { FEW_PROCESSES = 4096 };
static const uint64_t MAX_PAIRS = UINT64_C(1) << 34;

// What an actor says of locks, kept until those have been read.
struct actor_links {
	const char *list; // with index, where the file has it
	size_t index;
	json_t *waits_for, *holds; // NULL if absent
};

struct reader {
	struct json_file file;
	struct fields fields;
	struct snapshot *snapshot;
	struct arena entries;
	struct keyed *processes, *threads, *locks; // by pid, tid and id
	struct keyed *coroutines;
	VEC(struct actor_links) links; // in step with the actors
	struct json_stacks stacks;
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

struct coroutine_key {
	uint64_t pid, id;
};

static struct coroutine_key coroutine_key(struct fields *fields, json_t *object, const char *id)
{
	field_require(fields, object, "pid");
	field_require(fields, object, id);
	return (struct coroutine_key){(uint64_t)field_integer(fields, object, "pid", 0),
				      field_count(fields, object, id)};
}

static struct actor *coroutine_named(struct reader *reader, json_t *object, const char *id)
{
	struct coroutine_key key = coroutine_key(&reader->fields, object, id);
	struct actor *actor = keyed_item(reader->coroutines, &key, sizeof(key));
	if (!actor)
		fields_fail(&reader->fields, "coroutine %" PRIu64 " is named, but not listed",
			    key.id);
	return actor;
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

static void read_actor(struct reader *reader, json_t *object, struct actor *actor)
{
	struct fields *fields = &reader->fields;
	vec_push(&reader->links,
		 (struct actor_links){fields->list, fields->index,
				      json_incref(json_object_get(object, "waits_for")),
				      json_incref(field_list(fields, object, "holds"))});
	actor->name = copy_text(reader, object, "name");
	actor->doing = copy_text(reader, object, "doing");
	actor->wait_mode = field_word(fields, object, "wait_mode", lock_mode_names, MODE_EXCLUSIVE);
	actor->timed = field_flag(fields, object, "wait_timed", false);
	actor->steady = field_flag(fields, object, "wait_steady", false);
	actor->spinning = field_flag(fields, object, "spinning", false);
	actor->listening = field_flag(fields, object, "listening", false);
	actor->parked_s = field_seconds(fields, object, "parked_s", NAN);
	actor->watched_s = field_seconds(fields, object, "watched_s", NAN);
	bool parked = actor->parked_s > 0 || field_value(object, "waits_for");
	actor->state = field_word(fields, object, "state", thread_state_names,
				  parked ? THREAD_PARKED : THREAD_RUNNING);
}

static void read_thread(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	pid_t pid = field_integer(fields, object, "pid", 0);
	pid_t tid = field_integer(fields, object, "tid", 0);
	if (!pid || !tid)
		fields_fail(fields, "\"%s\" is missing", tid ? "pid" : "tid");
	struct thread *thread = snapshot_add_thread(reader->snapshot, pid, tid,
						    read_stack(fields, &reader->stacks, object));
	if (!enter(reader, &reader->threads, &tid, sizeof(tid), &thread->actor))
		fields_fail(fields, "thread %d is listed twice", tid);
	thread->actor.id = (uint64_t)field_integer(fields, object, "host_tid", tid);
	thread->ns_tid = field_integer(fields, object, "ns_tid", 0);
	thread->cpu_s = field_seconds(fields, object, "cpu_s", NAN);
	thread->rt_priority = field_integer(fields, object, "rt_priority", 0);
	read_actor(reader, object, &thread->actor);
}

static void read_coroutine(struct reader *reader, json_t *object)
{
	struct fields *fields = &reader->fields;
	struct coroutine_key key = coroutine_key(fields, object, "id");
	struct actor *actor = snapshot_add_actor(
		reader->snapshot, intern(field_text(fields, object, "noun")) ?: "coroutine",
		(pid_t)key.pid, key.id, read_stack(fields, &reader->stacks, object));
	if (!enter(reader, &reader->coroutines, &key, sizeof(key), actor))
		fields_fail(fields, "coroutine %" PRIu64 " is listed twice", key.id);
	actor->runtime = intern(field_text(fields, object, "runtime"));
	actor->wait_reason = intern(field_text(fields, object, "wait_reason"));
	actor->on_tid = field_integer(fields, object, "tid", 0);
	read_actor(reader, object, actor);
}

// Actors are most of a file, so they are parsed only once, as they go by.
static void visit_object(void *context, const char *list, size_t index, json_t *object)
{
	struct reader *reader = context;
	bool is_thread = strcmp(list, "threads") == 0;
	if ((!is_thread && strcmp(list, "coroutines") != 0) || reader->fields.error)
		return;
	reader->fields.list = is_thread ? "threads" : "coroutines";
	reader->fields.index = index;
	(is_thread ? read_thread : read_coroutine)(reader, object);
	reader->fields.list = NULL;
}

static void read_holder(struct reader *reader, json_t *object, struct lock *lock)
{
	struct fields *fields = &reader->fields;
	struct holder holder = {0};
	holder.tid = field_integer(fields, object, "tid", 0);
	holder.gone = field_flag(fields, object, "gone", false);
	if (!holder.gone && field_value(object, "coroutine"))
		holder.actor = coroutine_named(reader, object, "coroutine");
	else if (!holder.gone)
		holder.actor = keyed_item(reader->threads, &holder.tid, sizeof(holder.tid));
	holder.pid = field_integer(fields, object, "pid", holder.actor ? holder.actor->pid : 0);
	holder.name = copy_text(reader, object, "name");
	holder.mode = field_word(fields, object, "mode", lock_mode_names, MODE_EXCLUSIVE);
	holder.evidence = field_word(fields, object, "evidence", evidence_names, EVIDENCE_READ);
	holder.reason = copy_text(reader, object, "reason");
	holder.current = field_flag(fields, object, "stack_current", true);
	holder.frame = field_integer(fields, object, "frame", -1);

	json_t *last_stack = field_value(object, "last_stack");
	if (json_is_object(last_stack))
		holder.last_stack =
			stack_retain(read_stack(&reader->fields, &reader->stacks, last_stack));
	else if (last_stack)
		fields_fail(fields, "\"last_stack\" must be an object");
	if (holder.actor && holder.frame >= 0 && (size_t)holder.frame >= holder.actor->stack->count)
		fields_fail(fields, "\"frame\" is %d, but %s %" PRIu64 " has no such frame",
			    holder.frame, holder.actor->noun, holder.actor->id);
	lock_add_holder(lock, holder);
}

static void add_waiter(struct fields *fields, struct lock *lock, struct actor *actor)
{
	if (actor && actor->waits_for)
		fields_fail(fields, "%s %" PRIu64 " is a waiter twice", actor->noun, actor->id);
	else if (actor)
		lock_add_waiter(lock, actor);
}

static void read_waiters(struct reader *reader, json_t *object, struct lock *lock)
{
	struct fields *fields = &reader->fields;
	json_t *list = field_objects(fields, object, "waiters");
	for (size_t i = 0; i < json_array_size(list); i++) {
		json_t *waiter = json_array_get(list, i);
		field_require(fields, waiter, "tid");
		add_waiter(fields, lock,
			   thread_named(reader, field_value(waiter, "tid"), "waiters"));
	}
	list = field_objects(fields, object, "waiting_coroutines");
	for (size_t i = 0; i < json_array_size(list); i++)
		add_waiter(fields, lock, coroutine_named(reader, json_array_get(list, i), "id"));
	if (json_array_size(list) && json_array_size(list) < lock->waiters.count)
		lock_arrange_waiters(lock);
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
		field_word(fields, object, "role", lock_role_names, lock_kind_usual_role(kind));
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
	read_waiters(reader, object, lock);
	lock->state = field_word(fields, object, "state", lock_state_names,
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

// The locks' holders have filled actor->holds, in the locks' order. The list must say the same,
// and its order is kept.
static void link_holds(struct reader *reader, json_t *list, struct actor *actor)
{
	size_t count = json_array_size(list), size = count * sizeof(struct lock *);
	AUTO_FREE struct lock **listed = allocate(2 * count + 1, sizeof(*listed));
	struct lock **sorted = listed + count;
	for (size_t i = 0; i < count; i++)
		sorted[i] = listed[i] = lock_named(reader, json_array_get(list, i), "holds");
	if (reader->fields.error)
		return;
	qsort(sorted, count, sizeof(*sorted), compare_indexes);
	if (count != actor->holds.count || (count && memcmp(sorted, actor->holds.at, size) != 0))
		fields_fail(&reader->fields, "\"holds\" disagrees with the locks' \"holders\"");
	else if (count)
		memcpy(actor->holds.at, listed, size);
}

static void link_actor(struct reader *reader, size_t index)
{
	struct fields *fields = &reader->fields;
	struct actor *actor = reader->snapshot->actors.at[index];
	fields->list = reader->links.at[index].list;
	fields->index = reader->links.at[index].index;
	json_t *id = reader->links.at[index].waits_for, *holds = reader->links.at[index].holds;
	if (!keyed_item(reader->processes, &actor->pid, sizeof(actor->pid)))
		fields_fail(fields, "\"pid\" names process %d, which is not listed", actor->pid);
	if (id &&
	    actor->waits_for != (json_is_null(id) ? NULL : lock_named(reader, id, "waits_for")))
		fields_fail(fields, "\"waits_for\" disagrees with the locks' \"waiters\"");
	if (holds)
		link_holds(reader, holds, actor);
	fields->list = NULL;
}

// Each coroutine takes its position among the threads.
static actor_list read_members(struct reader *reader, json_t *object, const char *threads_key,
			       const char *coroutines_key)
{
	struct fields *fields = &reader->fields;
	json_t *threads = field_list(fields, object, threads_key);
	json_t *coroutines = field_objects(fields, object, coroutines_key);
	actor_list members = {0};
	for (size_t taken = 0;
	     members.count < json_array_size(threads) + json_array_size(coroutines);) {
		json_t *thread = json_array_get(threads, members.count - taken);
		json_t *coroutine = json_array_get(coroutines, taken);
		bool is_due = coroutine && (!thread || field_count(fields, coroutine, "position") <=
							       members.count);
		vec_push(&members, is_due ? coroutine_named(reader, coroutine, "id")
					  : thread_named(reader, thread, threads_key));
		taken += is_due;
	}
	return members;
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

	if (field_value(object, "root_coroutine"))
		finding.root = coroutine_named(reader, field_value(object, "root_coroutine"), "id");
	finding.actors = read_members(reader, object, "threads", "coroutines");
	finding.queued = read_members(reader, object, "queued", "queued_coroutines");
	json_t *list = field_list(fields, object, "locks");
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

// With no read_item, it only checks the list.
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
	for (size_t i = 0; read_item && i < json_array_size(list) && !fields->error; i++) {
		fields->index = i;
		json_auto_t *object = json_file_object(&reader->file, json_array_get(list, i));
		read_item(reader, object);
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
	if (field_value(root, "coroutines"))
		read_each(reader, root, "coroutines", NULL);
	for (size_t i = 0; i < reader->links.count && !fields->error; i++)
		link_actor(reader, i);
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
	json_stacks_deinit(&reader->stacks);
	HASH_CLEAR(hh, reader->processes);
	HASH_CLEAR(hh, reader->threads);
	HASH_CLEAR(hh, reader->coroutines);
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
