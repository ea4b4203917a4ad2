// Files hold words, and readers must find the descriptors and traits again.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "scenes.h"
#include "store/snapshot_json.h"

// Consumes snapshot.
static struct snapshot *save_and_open(struct snapshot *snapshot)
{
	struct snapshot *reread = NULL;
	FILE *file = tmpfile();
	assert_non_null(file);
	snapshot_arrange(snapshot);
	snapshot_write_json(file, snapshot);
	snapshot_release(snapshot);
	assert_int_equal(fseek(file, 0, SEEK_SET), 0);
	assert_null(snapshot_read_json(fileno(file), "file", &reread));
	fclose(file);
	return reread;
}

static void every_kind_comes_back_as_itself(void **state)
{
	(void)state;
	static const struct lock_kind *const kinds[] = {
#define LOCK_KIND(id, ...) &kind_##id,
#include "model/lock_kinds.def"
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct snapshot *snapshot = scene_create();
		scene_lock(snapshot, kinds[i], NULL)->detail = kinds[i]->detail;
		snapshot = save_and_open(snapshot);
		assert_ptr_equal(snapshot->locks.at[0]->kind, kinds[i]);
		snapshot_release(snapshot);
	}
}

static void an_unknown_kind_keeps_its_name_role_and_note(void **state)
{
	(void)state;
	static const struct lock_kind turnstile = {.name = "turnstile", .role = ROLE_DEPENDENCY};
	struct snapshot *snapshot = scene_create();
	scene_lock(snapshot, &turnstile, NULL)->note = NOTE_CHANGING_HANDS;
	snapshot = save_and_open(snapshot);
	const struct lock *lock = snapshot->locks.at[0];
	assert_string_equal(lock_label(lock).text, "turnstile 0x4000");
	assert_int_equal(lock->kind->role, ROLE_DEPENDENCY);
	assert_true(lock->changing_hands);
	snapshot_release(snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_comes_back_as_itself),
		cmocka_unit_test(an_unknown_kind_keeps_its_name_role_and_note),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
