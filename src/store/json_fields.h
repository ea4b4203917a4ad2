// Typed access to the fields of untrusted JSON. A field that is missing or null gives the unknown
// value. So does a wrong one, after noting the first error, so that callers need check only once.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct fields {
	struct error *error; // "threads[3]: "tid" must be ..."
	const char *list;    // with index, the item being read; NULL at the top level
	size_t index;
};

#define UNKNOWN_WORD "\"%s\" is \"%.40s\", which this lockwatch does not know"

void fields_fail(struct fields *fields, const char *format, ...) PRINTF_LIKE(2, 3);

json_t *field_value(json_t *object, const char *key); // NULL for null too
void field_require(struct fields *fields, json_t *object, const char *key);

const char *field_text(struct fields *fields, json_t *object, const char *key);
bool field_flag(struct fields *fields, json_t *object, const char *key, bool unknown);
int field_integer(struct fields *fields, json_t *object, const char *key, int unknown); // from 0
uint64_t field_count(struct fields *fields, json_t *object, const char *key);
// The position of the field's word among names, which end with NULL.
unsigned field_word(struct fields *fields, json_t *object, const char *key,
		    const char *const *names, unsigned unknown);
uint64_t field_hex(struct fields *fields, json_t *object, const char *key);
double field_seconds(struct fields *fields, json_t *object, const char *key, double unknown);
json_t *field_list(struct fields *fields, json_t *object, const char *key);
json_t *field_objects(struct fields *fields, json_t *object, const char *key); // a list of them

// As field_integer(), for a value that has been found already.
int value_integer(struct fields *fields, json_t *value, const char *key, int unknown);
