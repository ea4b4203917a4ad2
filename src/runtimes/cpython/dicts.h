// Dictionaries, and the attributes of modules, classes and instances.
#pragma once

#include "runtimes/cpython/objects.h"

struct member {
	uint64_t key, value;
};

typedef VEC(struct member) member_list;

// These append.
void members_of_dict(struct python *python, uint64_t dict, member_list *ret);
void attributes_of(struct python *python, uint64_t object, member_list *ret); // not its class's
// The first with that key or, if it is 0, with that value; or zeros. Frees the list.
struct member pick_member(member_list *members, uint64_t key, uint64_t value);

// These give 0 if there is none. The name must be a literal.
uint64_t dict_item(struct python *python, uint64_t dict, const char *name);
uint64_t attribute(struct python *python, uint64_t object, const char *name);
// By a name that the target has interned. The second also looks in the object's class.
uint64_t global_by_key(struct python *python, uint64_t globals, uint64_t key);
uint64_t attribute_by_key(struct python *python, uint64_t object, uint64_t key);

uint64_t module_named(struct python *python, const char *name); // in the main interpreter

void keys_forget(struct python *python);
