#include "store/json_fields.h"

#include <limits.h>
#include <math.h>
#include <string.h>

void fields_fail(struct fields *fields, const char *format, ...)
{
	if (fields->error)
		return;
	va_list args;
	va_start(args, format);
	AUTO_FREE char *cause = vformat_string(format, args);
	va_end(args);
	if (fields->list)
		fields->error = error_create(0, "is damaged: in %s[%zu], %s", fields->list,
					     fields->index, cause);
	else
		fields->error = error_create(0, "is damaged: %s", cause);
}

json_t *field_value(json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);
	return json_is_null(value) ? NULL : value;
}

void field_require(struct fields *fields, json_t *object, const char *key)
{
	if (!field_value(object, key))
		fields_fail(fields, "\"%s\" is missing", key);
}

// Whether value is there and right.
static bool expect(struct fields *fields, const json_t *value, bool right, const char *key,
		   const char *what)
{
	if (value && !right)
		fields_fail(fields, "\"%s\" must be %s", key, what);
	return value && right;
}

const char *field_text(struct fields *fields, json_t *object, const char *key)
{
	json_t *value = field_value(object, key);
	expect(fields, value, json_is_string(value), key, "a string");
	return json_string_value(value);
}

bool field_flag(struct fields *fields, json_t *object, const char *key, bool unknown)
{
	json_t *value = field_value(object, key);
	if (!expect(fields, value, json_is_boolean(value), key, "true or false"))
		return unknown;
	return json_is_true(value);
}

// Some tools write 41 back as 41.0.
int value_integer(struct fields *fields, json_t *value, const char *key, int unknown)
{
	double number = json_number_value(value);
	bool right = json_is_number(value) && number >= 0 && number <= INT_MAX &&
		     number == floor(number);
	if (!expect(fields, value, right, key, "a whole number from 0 to 2147483647"))
		return unknown;
	return (int)number;
}

int field_integer(struct fields *fields, json_t *object, const char *key, int unknown)
{
	return value_integer(fields, field_value(object, key), key, unknown);
}

static bool is_hex(const char *text)
{
	if (!text || strncasecmp(text, "0x", 2) != 0)
		return false;
	size_t digits = strspn(text + 2, "0123456789abcdefABCDEF");
	return digits >= 1 && digits <= 16 && !text[2 + digits];
}

uint64_t field_hex(struct fields *fields, json_t *object, const char *key)
{
	json_t *value = field_value(object, key);
	const char *text = json_string_value(value);
	if (!expect(fields, value, is_hex(text), key, "a string like \"0x1f00\""))
		return 0;
	return strtoull(text, NULL, 16);
}

double field_seconds(struct fields *fields, json_t *object, const char *key, double unknown)
{
	json_t *value = field_value(object, key);
	double seconds = json_number_value(value);
	bool right = json_is_number(value) && seconds >= 0 && seconds < 1e12;
	return expect(fields, value, right, key, "a number of seconds") ? seconds : unknown;
}

json_t *field_list(struct fields *fields, json_t *object, const char *key)
{
	json_t *value = field_value(object, key);
	return expect(fields, value, json_is_array(value), key, "a list") ? value : NULL;
}

json_t *field_objects(struct fields *fields, json_t *object, const char *key)
{
	json_t *list = field_list(fields, object, key);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!expect(fields, list, json_is_object(json_array_get(list, i)), key,
			    "a list of objects"))
			return NULL;
	return list;
}

unsigned field_word(struct fields *fields, json_t *object, const char *key,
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

uint64_t field_count(struct fields *fields, json_t *object, const char *key)
{
	json_t *value = field_value(object, key);
	double number = json_number_value(value);
	bool right =
		json_is_number(value) && number >= 0 && number <= 0x1p53 && number == floor(number);
	return expect(fields, value, right, key, "a whole number from 0 to 2^53") ? (uint64_t)number
										  : 0;
}
