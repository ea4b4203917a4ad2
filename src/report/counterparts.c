// Two names can be counterparts only if they agree but for what a run or a build changes. Among
// those, each trait of their stacks that just one name has on each side is a vote for that pair.
#include "report/counterparts.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "report/profile_report.h"

enum side { BASE, NOW };

struct name {
	const char *text;
	uint64_t steady; // a hash of the part that does not change
	struct name *favourite;
	size_t votes; // for that one
	bool is_tied;
};

struct trait {
	UT_hash_handle hh;
	uint64_t key;
	struct name *names[2];
	bool is_shared; // by several names of one side
	size_t weight;
};

struct pair {
	UT_hash_handle hh;
	struct pair_key {
		struct name *names[2];
	} key;
	size_t votes;
};

struct election {
	const struct baseline *base;
	enum group_key key;
	bool is_rebuilt;
	struct arena *arena;
	struct trait *traits;
};

void builds_note(struct builds *builds, const struct snapshot *snapshot)
{
	vec_each (process, &snapshot->processes) {
		vec_each (module, &process->modules) {
			const char *name = module->name ?: "", *id = module->build_id;
			keyed_obtain(&builds->modules, &builds->arena, name, strlen(name))->item =
				builds;
			if (id)
				keyed_obtain(&builds->ids, &builds->arena, id, strlen(id))->item =
					builds;
			builds->lacks_id |= !id;
		}
	}
}

void builds_deinit(struct builds *builds)
{
	HASH_CLEAR(hh, builds->modules);
	HASH_CLEAR(hh, builds->ids);
	arena_deinit(&builds->arena);
}

bool baseline_is_rebuilt(const struct baseline *base)
{
	for (const struct keyed *id = base->builds->ids; id; id = id->hh.next)
		if (!keyed_item(base->later_builds->ids, id->key, strlen(id->key)))
			return true;
	return base->builds->lacks_id || !base->builds->ids;
}

// The length of what a build may change at the start of text: a line, an offset, or the suffix of
// a function that the compiler has copied. The program may have been renamed too.
static size_t built_part(const char *text, bool starts_word, const struct builds *builds)
{
	static const char *const suffixes[] = {" [clone ", ".isra.",	 ".constprop.",
					       ".part.",   ".lto_priv.", ".cold"};
	size_t word = starts_word ? strcspn(text, " ;") : 0;
	const char *offset = word ? memmem(text, word, "+0x", 3) : NULL;
	if (offset && keyed_item(builds->modules, text, (size_t)(offset - text)))
		return (size_t)(offset - text);
	if (starts_with(text, "+0x"))
		return 3 + strspn(text + 3, "0123456789abcdef");
	if (text[0] == ':' && isdigit((unsigned char)text[1]))
		return 1 + strspn(text + 1, "0123456789");
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (starts_with(text, suffixes[i]))
			return i ? strcspn(text, " ;") : strcspn(text, "];") + 1;
	return 0;
}

static bool names_lock(enum group_key key)
{
	return key == KEY_SYNC_OBJ || key == KEY_LOCK_CLASS || key == KEY_ADDRESS;
}

struct steady_part {
	uint64_t hash;
	bool is_whole;
	bool is_telling; // it still names one thing: at most lines and suffixes were left out
};

// A lock in no variable is named after any one of the places that take it: "mutex in put".
static struct steady_part steady_part(const char *text, enum group_key key,
				      const struct builds *rebuilt)
{
	const char *place = names_lock(key) ? strstr(text, " in ") : NULL;
	struct steady_part part = {1, !place, !place && key != KEY_LINE};
	for (const char *at = text, *end = place ?: strchr(text, '\0'); at < end;) {
		bool starts_word = at == text || strchr(" ;", at[-1]);
		bool is_address = starts_with(at, "0x") && (at == text || at[-1] != '+');
		size_t length = is_address ? 2 + strspn(at + 2, "0123456789abcdef")
				: rebuilt  ? built_part(at, starts_word, rebuilt)
					   : 0;
		part.is_whole &= !length;
		part.is_telling &= !is_address && !(length && *at == '+');
		part.hash = length ? part.hash : hash_mix(part.hash, (unsigned char)*at);
		at += length ?: 1;
	}
	return part;
}

static void add_trait(struct election *election, enum side side, struct name *name, uint64_t hash,
		      size_t weight)
{
	uint64_t key = hash_mix(name->steady, hash);
	struct trait *trait = hash_obtain(election->traits, key);
	trait->is_shared |= trait->names[side] && trait->names[side] != name;
	trait->names[side] = name;
	trait->weight = weight;
}

// A function that a build has only moved still makes its calls as far from its start.
static uint64_t hash_call(uint64_t hash, const struct frame *frame)
{
	if (frame->function)
		return key_text(hash, frame->function);
	return hash_mix(hash, frame->function_offset ? frame->offset - frame->function_offset : 0);
}

static void add_stack(struct election *election, enum side side, struct name *name,
		      const struct profile_row *row)
{
	enum { SITE = 1, OUTLINE, CALLERS, CALLER, CALL, THREAD };
	enum group_key key = election->key;
	const struct frame *own =
		(names_lock(key) || key == KEY_SECTION ? row->section_frame : NULL)
			?: row->own_frame;
	if (!own)
		return;
	const struct frame *first = row->stack->frames, *end = first + row->stack->count;
	// Where functions can be told apart, a lock or a line is like none in another function.
	bool has_site =
		(names_lock(key) || key == KEY_LINE) && (own->function || !election->is_rebuilt);
	uint64_t site = has_site ? key_text(SITE, frame_function(own).text) : 0;
	uint64_t callee = own > first ? key_text(site, own[-1].function) : site;
	uint64_t outline = hash_mix(callee, OUTLINE), callers = hash_mix(site, CALLERS);
	for (const struct frame *caller = own + 1; caller < end; caller++) {
		outline = key_text(outline, caller->function);
		callers = hash_call(callers, caller);
	}
	add_trait(election, side, name, outline, 1);
	add_trait(election, side, name, key_text(hash_mix(outline, THREAD), row->thread), 1);
	if (has_site && names_lock(key))
		add_trait(election, side, name, site, 1);
	if (own + 1 < end) {
		add_trait(election, side, name, callers, 2);
		add_trait(election, side, name, hash_call(hash_mix(callee, CALLER), own + 1), 1);
	}
	if (own > first)
		add_trait(election, side, name, hash_call(hash_mix(callee, CALL), own), 2);
}

// A script changes without a build.
static bool is_in_script(const struct frame *frame)
{
	return frame && (frame->language == LANGUAGE_PYTHON || frame->language == LANGUAGE_JAVA);
}

static struct name *add_name(struct election *election, enum side side, const char *text,
			     const struct frame *own)
{
	enum { SAME_NAME_WEIGHT = 3 };
	const struct builds *builds =
		side == BASE ? election->base->builds : election->base->later_builds;
	struct steady_part part = steady_part(
		text, election->key, election->is_rebuilt || is_in_script(own) ? builds : NULL);
	struct name *name = arena_allocate(election->arena, sizeof(*name));
	*name = (struct name){.text = text, .steady = part.hash};
	// A line or an offset may now be another's, so that even the same name is only a vote.
	add_trait(election, side, name, key_text(0, text),
		  part.is_whole ? UINT32_MAX : SAME_NAME_WEIGHT);
	if (part.is_telling)
		add_trait(election, side, name, 0, 1);
	return name;
}

static void add_side(struct election *election, enum side side, const struct profile *profile)
{
	struct keyed *names = NULL;
	struct profile_table table;
	profile_group(profile, 1U << election->key | 1U << KEY_STACK | 1U << KEY_THREAD,
		      METRIC_WAIT, &table);
	vec_each (row, &table.rows) {
		const char *text = row_key(row, election->key);
		if (!text)
			continue;
		struct keyed *entry = keyed_obtain(&names, election->arena, text, strlen(text));
		entry->item = entry->item ?: add_name(election, side, entry->key, row->own_frame);
		add_stack(election, side, entry->item, row);
	}
	profile_table_deinit(&table);
	HASH_CLEAR(hh, names);
}

static void consider(struct name *name, struct name *other, size_t votes)
{
	name->is_tied = votes == name->votes || (name->is_tied && votes < name->votes);
	if (votes > name->votes) {
		name->votes = votes;
		name->favourite = other;
	}
}

static const struct name *partner(const struct name *name)
{
	const struct name *other = name->favourite;
	return other && other->favourite == name && !name->is_tied && !other->is_tied ? other
										      : NULL;
}

struct keyed *find_counterparts(const struct profile *now, const struct baseline *base,
				enum group_key key, struct arena *arena)
{
	struct election election = {base, key, baseline_is_rebuilt(base), arena, NULL};
	add_side(&election, BASE, base->profile);
	add_side(&election, NOW, now);
	struct pair *pairs = NULL;
	for (const struct trait *trait = election.traits; trait; trait = trait->hh.next) {
		struct pair_key both = {{trait->names[BASE], trait->names[NOW]}};
		if (!trait->is_shared && both.names[BASE] && both.names[NOW])
			hash_obtain(pairs, both)->votes += trait->weight;
	}
	for (const struct pair *pair = pairs; pair; pair = pair->hh.next) {
		consider(pair->key.names[BASE], pair->key.names[NOW], pair->votes);
		consider(pair->key.names[NOW], pair->key.names[BASE], pair->votes);
	}
	struct keyed *counterparts = NULL;
	for (const struct pair *pair = pairs; pair; pair = pair->hh.next) {
		const struct name *old = pair->key.names[BASE], *new = pair->key.names[NOW];
		bool is_displaced =
			!partner(old) && partner(new) && strcmp(old->text, new->text) == 0;
		if (partner(old) == new || is_displaced)
			keyed_obtain(&counterparts, arena, old->text, strlen(old->text))->item =
				arena_format(arena, "%s%s", new->text,
					     is_displaced ? " (of the base)" : "");
	}
	hash_destroy(pairs, free);
	hash_destroy(election.traits, free);
	return counterparts;
}
