// A snapshot's JSON, through every renderer and the search for hangs.
#include <jansson.h>
#include <string.h>

#include "harness.h"
#include "store/snapshot_json.h"

static struct snapshot *read_snapshot(const void *data, size_t size)
{
	AUTO_FILE file = memory_file_create(data, size);
	struct snapshot *snapshot = NULL;
	error_destroy(snapshot_read_json(file.fd, "input", &snapshot));
	return snapshot;
}

static void run(const uint8_t *data, size_t size)
{
	struct snapshot *snapshot = read_snapshot(data, size);
	if (!snapshot)
		return;
	render_snapshot(snapshot);
	render_views(snapshot);
	render_new_findings(snapshot, (unsigned)size);
	render_views(snapshot);
	snapshot_release(snapshot);
}

// Where a value is: under a key of an object, or at an index of the list that has that key.
struct place {
	json_t *parent, *value;
	const char *key;
	size_t index;
};

typedef VEC(struct place) place_list;

static void add_children(place_list *places, json_t *parent, const char *parent_key)
{
	const char *key;
	json_t *value;
	json_object_foreach(parent, key, value)
		vec_push(places, (struct place){parent, value, key, 0});
	for (size_t i = 0; i < json_array_size(parent); i++)
		vec_push(places, (struct place){parent, json_array_get(parent, i), parent_key, i});
}

// Mostly what the same field holds elsewhere, which keeps references whole.
static json_t *other_value(struct mutation *mutation, const place_list *places, struct place place)
{
	static const double numbers[] = {0, 1, 2, 1e-9, 0.5, 3600, 2147483647, 9.99e11};
	if (json_is_boolean(place.value))
		return json_boolean(json_is_false(place.value));
	if (json_is_number(place.value) && mutation_pick(mutation, 3) == 0)
		return json_real(numbers[mutation_pick(mutation, ARRAY_SIZE(numbers))]);
	if (json_is_string(place.value) && mutation_pick(mutation, 2)) {
		char text[1024];
		snprintf(text, sizeof(text), "%s", json_string_value(place.value));
		size_t size = mutation->mutate_bytes((uint8_t *)text, strlen(text), sizeof(text));
		return json_stringn(text, size) ?: json_string("\x1b[2J\"\\<&\u202e\u9501");
	}
	size_t first = mutation_pick(mutation, places->count);
	for (size_t i = 0; i < places->count; i++) {
		const struct place *other = &places->at[(first + i) % places->count];
		if (strcmp(other->key, place.key) == 0 && !json_equal(other->value, place.value))
			return json_deep_copy(other->value);
	}
	return json_deep_copy(places->at[first].value);
}

static void change(struct mutation *mutation, const place_list *places)
{
	struct place place = places->at[mutation_pick(mutation, places->count)];
	size_t how = mutation_pick(mutation, 5);
	if (how == 0 && json_is_array(place.parent))
		json_array_remove(place.parent, place.index);
	else if (how == 0)
		json_object_set_new(place.parent, place.key, json_null());
	else if (json_is_object(place.parent))
		json_object_set_new(place.parent, place.key, other_value(mutation, places, place));
	else if (how < 3)
		json_array_append_new(place.parent, other_value(mutation, places, place));
	else
		json_array_set_new(place.parent, place.index, other_value(mutation, places, place));
}

static bool mutate(struct mutation *mutation)
{
	json_t *root = json_loadb((const char *)mutation->data, mutation->size, 0, NULL);
	place_list places = {0};
	add_children(&places, root, "");
	for (size_t i = 0; i < places.count; i++)
		add_children(&places, places.at[i].value, places.at[i].key);
	if (places.count)
		change(mutation, &places);
	vec_free(&places);
	AUTO_FREE char *text = json_dumps(root, JSON_COMPACT);
	json_decref(root);
	if (!text || strlen(text) > mutation->capacity)
		return false;
	mutation->size = strlen(text);
	memcpy(mutation->data, text, mutation->size);
	return true;
}

const struct harness snapshot_harness = {"snapshot", run, mutate};
