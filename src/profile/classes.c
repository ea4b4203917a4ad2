#include "profile/classes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

// A lock that no variable names, or a place at which such locks are taken. The nodes that waits
// have connected are one class, so it does not matter where each lock was first seen.
struct node {
	struct node *parent; // NULL for the one that stands for its class
	const char *stem;    // what the locks' names begin with
	const struct frame *site;
	double seconds; // waited at the site
	const char *name;
};

struct taking {
	struct node *site, *lock;
};

struct lock_classes {
	struct arena arena;
	struct keyed *locks, *sites, *calls, *names;
};

static struct node *root_of(struct node *node)
{
	for (; node->parent; node = node->parent)
		node->parent = node->parent->parent ?: node->parent;
	return node;
}

static struct node *node_for(struct lock_classes *classes, struct keyed **table, const void *key,
			     size_t size)
{
	struct keyed *entry = keyed_obtain(table, &classes->arena, key, size);
	return entry->item = entry->item ?: arena_allocate(&classes->arena, sizeof(struct node));
}

// With its name, since the address may serve another lock later.
static struct node *lock_node(struct lock_classes *classes, const struct cell_key *key)
{
	const uint64_t id[] = {(uintptr_t)key->lock, (uintptr_t)key->kind, key->address,
			       (uint64_t)key->lock_pid};
	return node_for(classes, &classes->locks, id, sizeof(id));
}

// The same in every process and run of the program.
static struct frame_text site_text(const struct frame *frame)
{
	struct frame_text text = frame_line(frame);
	if (!*text.text)
		snprintf(text.text, sizeof(text.text), "%.255s+0x%" PRIx64, frame->module ?: "",
			 frame->offset);
	return text;
}

// The class is named after the site with the most waiting, so that site is its root.
static void join(struct node *one, struct node *other)
{
	one = root_of(one);
	other = root_of(other);
	if (one == other)
		return;
	if (!one->site || (other->site && other->seconds > one->seconds))
		one->parent = other;
	else
		other->parent = one;
}

static struct node *site_node(struct lock_classes *classes, const struct cell *cell)
{
	const struct cell_key *key = &cell->key;
	if (key->section == NO_FRAME || !stem_length(key->lock, key->address) ||
	    !(cell->metric_samples[METRIC_WAIT] || cell->metric_samples[METRIC_BLOCKED]))
		return NULL;
	const struct frame *site = &key->stack->frames[key->section];
	if (site->runtime) // the stack ends before it says who called
		return NULL;
	const uintptr_t call[] = {(uintptr_t)site, (uintptr_t)key->lock, (uintptr_t)key->kind};
	struct keyed *known = keyed_obtain(&classes->calls, &classes->arena, call, sizeof(call));
	if (known->item)
		return known->item;
	int stem = (int)stem_length(key->lock, key->address);
	AUTO_FREE char *id = format_string("%.*s\n%s\n%s\n%s", stem, key->lock, key->kind,
					   frame_function(site).text, site_text(site).text);
	struct node *node = node_for(classes, &classes->sites, id, strlen(id));
	node->stem = node->stem ?: arena_format(&classes->arena, "%.*s", stem, key->lock);
	node->site = site;
	return known->item = node;
}

// Without a line if that can be, so that the name outlasts a rebuild.
static void name_classes(struct lock_classes *classes)
{
	for (struct keyed *entry = classes->sites; entry; entry = entry->hh.next) {
		struct node *node = entry->item;
		if (node->parent)
			continue;
		node->name = arena_format(&classes->arena, "%s in %s", node->stem,
					  frame_function(node->site).text);
		struct keyed *name = keyed_obtain(&classes->names, &classes->arena, node->name,
						  strlen(node->name));
		name->item = name->is_new ? node : NULL;
	}
	for (struct keyed *entry = classes->sites; entry; entry = entry->hh.next) {
		struct node *node = entry->item;
		if (node->name && !keyed_item(classes->names, node->name, strlen(node->name)))
			node->name = arena_format(&classes->arena, "%s (%s)", node->name,
						  site_text(node->site).text);
	}
}

struct lock_classes *lock_classes_find(const struct profile *profile)
{
	struct lock_classes *classes = allocate(1, sizeof(*classes));
	VEC(struct taking) takings = {0};
	for (const struct cell *cell = profile->cells; cell; cell = cell->hh.next) {
		struct node *site = site_node(classes, cell);
		if (!site)
			continue;
		site->seconds +=
			cell_seconds(cell, METRIC_WAIT) + cell_seconds(cell, METRIC_BLOCKED);
		vec_push(&takings, (struct taking){site, lock_node(classes, &cell->key)});
	}
	vec_each (taking, &takings)
		join(taking->site, taking->lock);
	vec_free(&takings);
	name_classes(classes);
	return classes;
}

const char *lock_class_name(struct lock_classes *classes, const struct cell *cell)
{
	if (!cell->key.lock)
		return NULL;
	struct node *class = root_of(lock_node(classes, &cell->key));
	return class->name =
		       class->name
			       ?: arena_copy(&classes->arena, without_indices(cell->key.lock).text);
}

void lock_classes_destroy(struct lock_classes *classes)
{
	if (!classes)
		return;
	HASH_CLEAR(hh, classes->locks);
	HASH_CLEAR(hh, classes->sites);
	HASH_CLEAR(hh, classes->calls);
	HASH_CLEAR(hh, classes->names);
	arena_deinit(&classes->arena);
	free(classes);
}
