#include "runtimes/hotspot/known.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/intern.h"
#include "base/text.h"

enum { CLASSES_SEARCHED = 4, FIELDS_SEARCHED = 128 };
enum { FRAMES_SEARCHED = 2, WORDS_SEARCHED = 40, ARGUMENT_WORDS = 8, DEEPEST_OWNER = 4 };

// An address and a count of collections give a key. The key and the count's complement lead back.
struct known_object {
	UT_hash_handle hh;
	uint64_t place[2];
	uint64_t key;
};

struct known_lock {
	UT_hash_handle hh;
	uint64_t id, object, collections;
	const char *class, *variable, *description; // interned
	bool was_searched;
	struct claim holder; // at the last good reading, if it had just one
	double read_at, named_at;
};

static struct known_object *find_place(const struct jvm *jvm, uint64_t what, uint64_t when)
{
	struct known_object *known;
	uint64_t place[2] = {what, when};
	HASH_FIND(hh, jvm->objects, place, sizeof(place), known);
	return known;
}

static struct known_object *obtain_place(struct jvm *jvm, uint64_t what, uint64_t when)
{
	struct known_object *known = find_place(jvm, what, when);
	if (!known) {
		known = allocate(1, sizeof(*known));
		*known = (struct known_object){.place = {what, when}};
		HASH_ADD(hh, jvm->objects, place, sizeof(known->place), known);
	}
	return known;
}

uint64_t object_key(struct jvm *jvm, uint64_t object, uint64_t collections, uint64_t earlier)
{
	struct known_object *known = obtain_place(jvm, object, collections);
	// One key never stands for two objects, though a waiter may have moved on since its sample.
	if (earlier && (!known->key || earlier < known->key)) {
		struct known_object *user = obtain_place(jvm, earlier, ~collections);
		user->key = user->key ?: object;
		known->key = user->key == object ? earlier : known->key;
	}
	if (!known->key) {
		known->key = (uint64_t)jvm->process->target->pid << 40 | ++jvm->last_object_key;
		obtain_place(jvm, known->key, ~collections)->key = object;
	}
	return known->key;
}

bool object_is_in_place(const struct heap_view *view, const struct wait *wait)
{
	const struct known_object *known = find_place(view->jvm, wait->partner, view->collections);
	return view->jvm->collector == MOVES_IN_PAUSES && known && known->key == wait->key;
}

static uint64_t lock_id(const struct wait *wait)
{
	return hash_mix((uintptr_t)wait->kind->name, wait->key ?: wait->address);
}

static struct known_lock *known_lock(struct jvm *jvm, const struct wait *wait)
{
	struct known_lock *known;
	uint64_t id = lock_id(wait);
	HASH_FIND(hh, jvm->locks, &id, sizeof(id), known);
	if (!known) {
		known = allocate(1, sizeof(*known));
		known->id = id;
		HASH_ADD(hh, jvm->locks, id, sizeof(id), known);
	}
	return known;
}

void jvm_trim_known(struct jvm *jvm, size_t most)
{
	if (HASH_COUNT(jvm->objects) > most)
		hash_destroy(jvm->objects, free);
	if (HASH_COUNT(jvm->locks) > most)
		hash_destroy(jvm->locks, free);
}

const struct task *next_waiter(const struct jvm *jvm, const struct wait *wait,
			       const struct task *after)
{
	const struct process_state *process = jvm->process;
	for (size_t i = after ? process_task_index(process, after->sample.tid) + 1 : 0;
	     i < process->tasks.count; i++) {
		const struct wait *other = &process->tasks.at[i]->wait;
		if (other->explained_by == wait->explained_by && other->kind &&
		    lock_id(other) == lock_id(wait))
			return process->tasks.at[i];
	}
	return NULL;
}

static const char *join_names(const char *class, const char *member)
{
	AUTO_FREE char *name = format_string("%s.%s", class, member);
	return intern(name);
}

// In an instance of the class, or with 0 among its statics. A thread parks on the part that a lock
// or a latch keeps in its field sync.
static const char *find_field(struct heap_view *view, struct java_class *class, uint64_t instance,
			      uint64_t object)
{
	uint64_t base = instance ?: class_mirror(view, class->address);
	size_t left = FIELDS_SEARCHED;
	class_load_fields(view->jvm, class);
	for (size_t i = 0; i < class->fields.count && left; i++) {
		struct java_field field = class->fields.at[i];
		if (field.is_static == (instance != 0) || !field.is_reference)
			continue;
		left--;
		uint64_t value = heap_reference_at(view, base, field.offset);
		if (value && (value == object || object_reference(view, value, "sync") == object))
			return join_names(class->name, field.name);
	}
	return NULL;
}

// Among the fields of the method's class and its parents, if the word points to such an instance.
static const char *find_in_receiver(struct heap_view *view, uint64_t method_class, uint64_t word,
				    uint64_t object)
{
	struct java_class *class = object_class(view, word);
	bool is_receiver = false;
	for (int depth = 0; class && depth < DEEPEST_OWNER; depth++) {
		is_receiver |= class->address == method_class;
		const char *name = is_receiver ? find_field(view, class, word, object) : NULL;
		if (name)
			return name;
		class = jvm_class(view->jvm, class->super);
	}
	return NULL;
}

// A method's "this" is somewhere in its frame, or among the arguments just beyond that.
static const char *find_in_frame(struct heap_view *view, const struct task *waiter,
				 const struct java_thread *thread, const struct java_frame *frame,
				 uint64_t object)
{
	const struct jvm *jvm = view->jvm;
	if (frame->shown.native + 1 >= waiter->trace.frames.count)
		return NULL;
	const struct trace_frame *real = &waiter->trace.frames.at[frame->shown.native];
	uint64_t words[WORDS_SEARCHED];
	size_t count = MIN((real[1].sp - real->sp) / WORD + ARGUMENT_WORDS, WORDS_SEARCHED);
	if (!task_read(waiter, real[1].sp + (ARGUMENT_WORDS - count) * WORD, words, count * WORD))
		return NULL;
	for (const uint64_t *word = words; word < words + count; word++) {
		if (*word % WORD || *word <= UINT16_MAX || extent_has(thread->stack, *word) ||
		    extent_has(jvm->code, *word))
			continue;
		const char *name = find_in_receiver(view, frame->class, *word, object);
		if (name)
			return name;
	}
	return NULL;
}

static const char *find_member(struct heap_view *view, const struct task *waiter, uint64_t object)
{
	const struct java_thread *thread = jvm_known_thread(view->jvm, waiter->sample.inner_tid);
	for (size_t i = 0, left = FRAMES_SEARCHED; thread && i < thread->frames.count && left;
	     i++) {
		if (thread->frames.at[i].shown.frame.runtime)
			continue;
		left--;
		const char *name =
			find_in_frame(view, waiter, thread, &thread->frames.at[i], object);
		if (name)
			return name;
	}
	return NULL;
}

// Only in the classes whose code is waiting.
static const char *find_variable(struct heap_view *view, const struct task *waiter, uint64_t object)
{
	const struct java_thread *thread = jvm_known_thread(view->jvm, waiter->sample.inner_tid);
	uint64_t last = 0;
	for (size_t i = 0, left = CLASSES_SEARCHED; thread && i < thread->frames.count && left;
	     i++) {
		const struct java_frame *frame = &thread->frames.at[i];
		if (frame->shown.frame.runtime || frame->class == last)
			continue;
		left--;
		struct java_class *class = jvm_class(view->jvm, last = frame->class);
		const char *name = class ? find_field(view, class, 0, object) : NULL;
		if (name)
			return name;
	}
	return NULL;
}

static bool is_jdks(const char *class)
{
	return name_matches(class, "java.* jdk.* sun.*");
}

// A class of the JDK's says little, so it gets the place of a waiter: "ReentrantLock in Bank.pay".
static const char *describe(const char *class, const struct task *waiter)
{
	if (!is_jdks(class))
		return class;
	const struct frame *own = waiter ? stack_own_frame(waiter->stack) : NULL;
	bool is_placed = own && !own->runtime && own->language == LANGUAGE_JAVA;
	const char *name = strrchr(class, '.') + 1;
	if (name_matches(name, "*$ConditionObject"))
		name = "Condition";
	size_t length =
		name_matches(name, "*$*Sync *$Signaller") ? strcspn(name, "$") : strlen(name);
	AUTO_FREE char *text = format_string("%.*s%s%s", (int)length, name, is_placed ? " in " : "",
					     is_placed ? frame_place(own).text : "");
	return intern(text);
}

static void identify(struct heap_view *view, const struct wait *wait, uint64_t object,
		     struct known_lock *known)
{
	struct jvm *jvm = view->jvm;
	const struct java_class *class = object_class(view, object);
	if (!class)
		return;
	const char *class_name = class->name, *variable = NULL;
	bool is_mirror = strcmp(class_name, "java.lang.Class") == 0;
	// A key goes with one object, but a monitor may come to serve another.
	bool is_same = known->was_searched && known->class == class_name &&
		       (wait->key || known->object == object);
	known->object = object;
	known->collections = view->collections;
	if (is_same)
		return;
	const struct task *waiter = next_waiter(jvm, wait, NULL);
	if (is_mirror) {
		class = jvm_class(jvm, jvm_word(jvm, object,
						(int64_t)jvm_static(jvm, jvm->at.mirror_class, 4)));
		variable = class ? join_names(class->name, "class") : NULL;
	}
	// A view of its own, since another static field may change without harm.
	struct heap_view search = heap_look(jvm);
	if (!variable && waiter)
		variable = find_variable(&search, waiter, object);
	// A class of the program's own says more than a field, which may be just "from" or "other".
	if (!variable && waiter && is_jdks(class_name))
		variable = find_member(&search, waiter, object);
	known->variable = variable;
	known->description = describe(class_name, waiter);
	known->class = class_name;
	known->was_searched = waiter && heap_held_still(view);
}

static void give_name(const struct known_lock *known, struct reading *ret)
{
	ret->address = known->object;
	snprintf(ret->name, sizeof(ret->name), "%s",
		 known->variable ?: known->description ?: "a Java object");
}

void name_object(struct heap_view *view, const struct wait *wait, uint64_t object,
		 struct reading *ret)
{
	struct known_lock *known = known_lock(view->jvm, wait);
	bool is_same = known->object == object && known->collections == view->collections;
	if ((!is_same || !known->was_searched) && (!known->class || heap_held_still(view)))
		identify(view, wait, object, known);
	known->named_at = clock_now();
	give_name(known, ret);
}

bool recall_name(struct jvm *jvm, const struct wait *wait, struct reading *ret)
{
	const struct known_lock *known = known_lock(jvm, wait);
	bool is_recent = known->was_searched && clock_now() - known->named_at < EVENTS_EVERY_S;
	if (is_recent)
		give_name(known, ret);
	return is_recent;
}

// One that has slept in the same wait since then has released nothing.
static bool could_close_cycle(const struct task *holder, double since)
{
	return holder->wait.family && holder->wait.kind->role != ROLE_EVENT &&
	       holder->age.watched_since >= since;
}

void vouch_for_claims(struct heap_view *view, const struct wait *wait, struct reading *ret)
{
	struct jvm *jvm = view->jvm;
	struct known_lock *known = known_lock(jvm, wait);
	if (heap_held_still(view)) {
		known->holder = ret->claims.count == 1 && !ret->more_holders ? *ret->claims.at
									     : (struct claim){0};
		known->holder.frame = 0;
		known->read_at = clock_now();
		return;
	}
	const struct task *holder = process_inner_task(jvm->process, known->holder.inner_tid);
	ret->claims.count = 0;
	ret->state = LOCK_HELD;
	ret->changing_hands = false;
	*ret->note = '\0';
	// Where a pointer may stay stale for ever, only a sleeper's hold can be known to last.
	if (holder && !could_close_cycle(holder, known->read_at) &&
	    (!jvm->zgc.has_lost_objects ||
	     (holder->sample.blocked && holder->age.watched_since < known->read_at))) {
		vec_push(&ret->claims, known->holder);
		ret->more_holders = false;
		return;
	}
	ret->more_holders = true;
	reading_note(ret, "the collector may have moved it");
}

void claim_thread(struct reading *reading, const struct java_thread *thread, ptrdiff_t frame,
		  enum lock_mode mode)
{
	struct claim claim = {.inner_tid = thread->tid, .mode = mode};
	const struct task *task = process_inner_task(reading->process, thread->tid);
	size_t methods = 0; // up to that frame
	for (ptrdiff_t i = 0; i <= frame; i++)
		methods += thread->frames.at[i].class != 0;
	for (size_t i = 0; methods && task && task->stack && i < task->stack->count; i++)
		if (task->stack->frames[i].language == LANGUAGE_JAVA && !--methods)
			claim.frame = (unsigned)i + 1;
	reading->state = LOCK_HELD;
	vec_push(&reading->claims, claim);
}
