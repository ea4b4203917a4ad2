// One thread initialises a local static and needs the GIL; another has the GIL and wants the
// static.
#include "target.h"

extern "C" {
void Py_InitializeEx(int install_signal_handlers);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
}

static sem_t initialising;

FRAME static int ask_python()
{
	MUST(sem_post(&initialising));
	int state = PyGILState_Ensure();
	PyGILState_Release(state);
	return state;
}

FRAME static int setting()
{
	static int value = ask_python();
	return value;
}

int main()
{
	target_init();
	Py_InitializeEx(0);
	MUST(sem_init(&initialising, 0, 0));
	spawn_busy(
		"initialiser", [](void *) { setting(); }, nullptr);
	while (sem_wait(&initialising) != 0)
		;
	say("ready");
	return setting();
}
