#include "runtimes/cpython/dicts.h"

#include <sys/param.h>

enum { MOST_MEMBERS = 8192, MOST_INTERPRETERS = 256 };
enum { INLINE_VALUES = 1 << 2, MANAGED_DICT = 1 << 4 };

// Names are interned in the target too, so the string that matched last is likely to again.
struct known_key {
	UT_hash_handle hh;
	const char *name;
	uint64_t string;
};

struct entries {
	uint64_t address, count;
	size_t words; // in each: a key and a value, perhaps after a hash
};

static struct entries entries_of(struct python *python, uint64_t keys)
{
	// Up to 3.10, whose installed headers leave this structure out.
	enum { OLD_SIZE = 8, OLD_COUNT = 32, OLD_INDEX = 40 };
	struct excerpt head;
	if (!excerpt_read(python, keys, &head))
		return (struct entries){0};
	if (!offset_of(python, KEYS_INDEX)) {
		uint64_t size = excerpt_word(&head, OLD_SIZE);
		uint64_t width = size <= 0xff ? 1 : size <= 0xffff ? 2 : 4;
		return (struct entries){keys + OLD_INDEX + size * width,
					excerpt_word(&head, OLD_COUNT), 3};
	}
	uint64_t index_bytes = UINT64_C(1) << excerpt_field(python, &head, KEYS_INDEX_BYTES) % 64;
	return (struct entries){keys + offset_of(python, KEYS_INDEX) + index_bytes,
				excerpt_field(python, &head, KEYS_COUNT),
				(uint8_t)excerpt_field(python, &head, KEYS_KIND) ? 2 : 3};
}

// Instances of a class share their keys, and keep their values apart.
static void add_members(struct python *python, uint64_t keys, uint64_t values, member_list *ret)
{
	struct entries entries = entries_of(python, keys);
	size_t count = MIN(entries.count, MOST_MEMBERS);
	object_list words = {0}, apart = {0};
	words_at(python, entries.address, count * entries.words, &words);
	if (values)
		words_at(python, values + offset_of(python, VALUES_ITEMS), count, &apart);
	for (size_t i = 0; i < count && (i + 1) * entries.words <= words.count; i++) {
		const uint64_t *end = words.at + (i + 1) * entries.words;
		struct member member = {end[-2], !values	   ? end[-1]
						 : i < apart.count ? apart.at[i]
								   : 0};
		if (member.key && member.value)
			vec_push(ret, member);
	}
	vec_free(&words);
	vec_free(&apart);
}

void members_of_dict(struct python *python, uint64_t dict, member_list *ret)
{
	struct excerpt head;
	if (excerpt_read(python, dict, &head) &&
	    type_at(python, excerpt_field(python, &head, OBJECT_TYPE))->shape == SHAPE_DICT)
		add_members(python, excerpt_field(python, &head, DICT_KEYS),
			    excerpt_field(python, &head, DICT_VALUES), ret);
}

// An instance gets a dict only when something asks for it.
static uint64_t values_without_dict(struct python *python, uint64_t object,
				    const struct python_type *type, uint64_t dict)
{
	enum { VALID_BYTE = 24 };
	uint64_t dict_at = object - offset_of(python, MANAGED_DICT_BEFORE);
	if (python->layout.minor == 11)
		return word_at(python, dict_at - 8);
	if (python->layout.minor == 12)
		return dict & 1 ? dict + 1 : 0;
	bool is_valid = type->flags & INLINE_VALUES &&
			half_word_at(python, object + type->size) >> VALID_BYTE;
	return is_valid ? object + type->size : 0;
}

void attributes_of(struct python *python, uint64_t object, member_list *ret)
{
	const struct python_type *type = type_of(python, object);
	uint32_t before = offset_of(python, MANAGED_DICT_BEFORE);
	uint64_t dict = 0, values = 0;
	if (type->shape == SHAPE_MODULE) {
		dict = field_at(python, object, OBJECT_BODY);
	} else if (type->shape == SHAPE_CLASS) {
		dict = field_at(python, object, TYPE_DICT);
	} else if (before && type->flags & MANAGED_DICT) {
		dict = word_at(python, object - before);
		values = values_without_dict(python, object, type, dict);
	} else if (type->dict_offset > 0) {
		dict = word_at(python, object + (uint64_t)type->dict_offset);
	}
	if (values)
		add_members(python, field_at(python, type->address, TYPE_KEYS), values, ret);
	else
		members_of_dict(python, dict, ret);
}

// Frees the list.
static uint64_t pick(struct python *python, member_list *members, const char *name)
{
	struct known_key *known;
	HASH_FIND_PTR(python->keys, &name, known);
	if (!known) {
		known = allocate(1, sizeof(*known));
		known->name = name;
		HASH_ADD_PTR(python->keys, name, known);
	}
	const struct member *found = NULL;
	vec_each (member, members)
		if (!found && member->key == known->string && string_is(python, member->key, name))
			found = member;
	vec_each (member, members)
		if (!found && string_is(python, member->key, name))
			found = member;
	known->string = found ? found->key : known->string;
	uint64_t value = found ? found->value : 0;
	vec_free(members);
	return value;
}

uint64_t dict_item(struct python *python, uint64_t dict, const char *name)
{
	member_list members = {0};
	members_of_dict(python, dict, &members);
	return pick(python, &members, name);
}

uint64_t attribute(struct python *python, uint64_t object, const char *name)
{
	member_list members = {0};
	attributes_of(python, object, &members);
	return pick(python, &members, name);
}

struct member pick_member(member_list *members, uint64_t key, uint64_t value)
{
	struct member found = {0};
	vec_each (member, members)
		if (!found.key && (key ? member->key == key : member->value == value))
			found = *member;
	vec_free(members);
	return found;
}

uint64_t global_by_key(struct python *python, uint64_t globals, uint64_t key)
{
	member_list members = {0};
	members_of_dict(python, globals, &members);
	return pick_member(&members, key, 0).value;
}

uint64_t attribute_by_key(struct python *python, uint64_t object, uint64_t key)
{
	member_list members = {0};
	attributes_of(python, object, &members);
	if (shape_of(python, object) == SHAPE_OTHER)
		attributes_of(python, type_of(python, object)->address, &members);
	return pick_member(&members, key, 0).value;
}

uint64_t module_named(struct python *python, const char *name)
{
	uint64_t oldest = 0, next = field_at(python, python->runtime, RUNTIME_INTERPRETERS);
	for (int i = 0; next && i < MOST_INTERPRETERS; i++)
		next = field_at(python, oldest = next, INTERPRETER_NEXT);
	return dict_item(python, field_at(python, oldest, INTERPRETER_MODULES), name);
}

void keys_forget(struct python *python)
{
	hash_destroy(python->keys, free);
}
