/* Embeds Python, and lends the main thread's state to a thread that then keeps the GIL. */
#include "target.h"

void Py_Initialize(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *state);
int PyGILState_Ensure(void);
int PyRun_SimpleString(const char *code);

static void borrow(void *state)
{
	PyEval_RestoreThread(state);
	PyRun_SimpleString("import ctypes; c = ctypes.PyDLL(None)\n"
			   "c.write(1, b'keeping\\n', 8); c.pause()");
}

static void want_gil(void *unused)
{
	(void)unused;
	PyGILState_Ensure();
}

static void on_command(const char *line)
{
	(void)line;
	spawn("waiter", want_gil, NULL);
}

int main(void)
{
	target_init();
	Py_Initialize();
	spawn("borrower", borrow, PyEval_SaveThread());
	serve(on_command);
}
