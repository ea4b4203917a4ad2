#include "ui/screen.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>

#include "capture/stop_gate.h"
#include "ui/fallback_terminal.h"
#include "ui/theme.h"

enum { ESCAPE_KEY_MS = 50, STUCK_TERMINAL_MS = 250 };

static SCREEN *screen;
static FILE *keyboard; // NULL when keys are read from standard output's descriptor

// What a signal handler needs to give the terminal back, since it may not call ncurses.
static volatile sig_atomic_t taken;
static struct termios original_modes;
static char farewell[256];
static size_t farewell_length;

static volatile sig_atomic_t suspend_asked, repaint_asked;
static struct sigaction inherited[NSIG];
static void (*before_ending)(const void *context, int number);
static const void *ending_context;

void screen_before_ending(void (*last)(const void *context, int number), const void *context)
{
	before_ending = last;
	ending_context = context;
}

static void give_back_in_handler(void)
{
	pid_t foreground = tcgetpgrp(STDOUT_FILENO);
	if (!taken || (foreground > 0 && foreground != getpgrp()))
		return;
	taken = false;
	tcsetattr(STDOUT_FILENO, TCSANOW, &original_modes);
	// A terminal that takes no output must not keep us from dying.
	struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
	if (poll(&output, 1, STUCK_TERMINAL_MS) == 1) {
		ssize_t written = write(STDOUT_FILENO, farewell, farewell_length);
		(void)written;
	}
}

// Lets a blocked signal take its default action. Returns if that was to stop, once continued.
static void obey(int number)
{
	struct sigaction ours;
	sigset_t only, old;
	sigemptyset(&only);
	sigaddset(&only, number);
	sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
	raise(number);
	pthread_sigmask(SIG_UNBLOCK, &only, &old);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	sigaction(number, &ours, NULL);
}

// Handlers may close the gate, because the main thread holds it only with signals blocked.
static void on_end(int number)
{
	stop_gate_close();
	give_back_in_handler();
	if (before_ending)
		before_ending(ending_context, number);
	obey(number);
	_exit(128 + number); // a container's first process is immune to default actions
}

// The crashed thread may hold the gate. The kernel releases the target as we die.
static void on_crash(int number)
{
	give_back_in_handler();
	sigaction(number, &inherited[number], NULL); // a sanitizer's handler, perhaps
	raise(number);
}

// We touched the terminal as a background job.
static void on_background(int number)
{
	int saved_errno = errno;
	stop_gate_close();
	obey(number);
	stop_gate_open();
	errno = saved_errno;
}

static void on_suspend(int number)
{
	(void)number;
	suspend_asked = true;
}

static void on_change(int number)
{
	(void)number;
	repaint_asked = true;
}

static void catch_signals(void)
{
	static const struct {
		int number;
		void (*handler)(int);
	} handlers[] = {
		{SIGINT, on_end},	  {SIGTERM, on_end},	    {SIGHUP, on_end},
		{SIGQUIT, on_end},	  {SIGPIPE, on_end},	    {SIGALRM, on_end},
		{SIGUSR1, on_end},	  {SIGUSR2, on_end},	    {SIGXCPU, on_end},
		{SIGSEGV, on_crash},	  {SIGBUS, on_crash},	    {SIGFPE, on_crash},
		{SIGILL, on_crash},	  {SIGABRT, on_crash},	    {SIGTRAP, on_crash},
		{SIGTTIN, on_background}, {SIGTTOU, on_background}, {SIGTSTP, on_suspend},
		{SIGWINCH, on_change},	  {SIGCONT, on_change},
	};
	sigset_t ending;
	sigemptyset(&ending);
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		int number = handlers[i].number;
		struct sigaction action = {.sa_handler = handlers[i].handler,
					   .sa_flags = SA_RESTART | SA_ONSTACK};
		sigfillset(&action.sa_mask);
		sigaction(number, NULL, &inherited[number]);
		if (inherited[number].sa_handler != SIG_IGN) // as under nohup
			sigaction(number, &action, NULL);
		if (before_ending && handlers[i].handler == on_end)
			sigaddset(&ending, number);
	}
	pthread_sigmask(SIG_UNBLOCK, &ending, NULL);
}

static int add_to_farewell(int byte)
{
	if (farewell_length < sizeof(farewell))
		farewell[farewell_length++] = (char)byte;
	return byte;
}

static void prepare_farewell(void)
{
	const char *mouse_off = has_mouse() ? "\033[?1006l\033[?1000l" : NULL;
	const char *steps[] = {mouse_off,    exit_attribute_mode,
			       orig_pair,    cursor_normal,
			       keypad_local, exit_ca_mode ? exit_ca_mode : clear_screen};
	farewell_length = 0;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i])
			tputs(steps[i], 1, add_to_farewell);
}

static struct error *unusable_terminal(const char *problem)
{
	const char *name = getenv("TERM");
	return error_create(0,
			    "cannot draw the live view: TERM=%.64s %s; set TERM=xterm, or use "
			    "'lockwatch dump' for plain text",
			    name ? name : "", problem);
}

// Sets type only if $TERM has no entry.
static struct error *check_terminal(const char **type)
{
	int status;
	if (setupterm(NULL, STDOUT_FILENO, &status) != OK) {
		*type = fallback_terminal_offer();
		if (!*type || setupterm(*type, STDOUT_FILENO, &status) != OK)
			return unusable_terminal("is not a terminal type that this system knows");
	}
	bool addressable = cursor_address != NULL;
	del_curterm(cur_term);
	return addressable ? NULL : unusable_terminal("cannot move the cursor");
}

// Under xargs or a pipe, standard input is not the terminal that we draw on.
static FILE *open_keyboard(void)
{
	if (isatty(STDIN_FILENO))
		return stdin;
	const char *path = ttyname(STDOUT_FILENO);
	int fd = path ? open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC) : -1;
	return fd < 0 ? NULL : fdopen(fd, "r");
}

static void choose_locale(void)
{
	if (setlocale(LC_CTYPE, ""))
		return;
	// ssh and containers often pass on a locale that is not installed, but names its encoding.
	static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *name = getenv(variables[i]);
		if (!name || !*name)
			continue;
		if (strcasestr(name, "UTF-8") || strcasestr(name, "utf8"))
			setlocale(LC_CTYPE, "C.UTF-8");
		return;
	}
}

struct error *screen_open(struct screen_options options)
{
	choose_locale();
	// The kernel knows the size better than an exported LINES or COLUMNS.
	use_env(false);
	use_tioctl(true);
	const char *type = NULL;
	struct error *error = check_terminal(&type);
	if (error)
		return error;

	catch_signals();	// first, so that ncurses installs no handlers of its own
	tcdrain(STDOUT_FILENO); // a background job stops here, and so does not save the shell's
				// modes
	tcgetattr(STDOUT_FILENO, &original_modes);
	keyboard = open_keyboard();
	taken = true;
	screen = newterm(type, stdout, keyboard ? keyboard : stdout);
	if (!screen) {
		taken = false;
		return unusable_terminal("could not be set up");
	}
	if (type)
		fallback_terminal_add_keys();
	if (!options.no_mouse) {
		mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
		mouseinterval(0); // or each press waits to see whether it is a double click
	}
	prepare_farewell();
	cbreak();
	noecho();
	nonl();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_KEY_MS);
	typeahead(-1);
	curs_set(0);
	theme_init(options.ascii, options.no_colour);
	return NULL;
}

void screen_close(void)
{
	endwin();
	taken = false;
	delscreen(screen);
	if (keyboard && keyboard != stdin)
		fclose(keyboard);
}

static void suspend(void)
{
	endwin();
	taken = false;

	sigset_t all, old;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	stop_gate_close();
	obey(SIGTSTP);
	stop_gate_open();
	pthread_sigmask(SIG_SETMASK, &old, NULL);

	tcdrain(STDOUT_FILENO); // after "bg", this waits for "fg"
	taken = true;
	refresh();
	repaint_asked = true;
}

static void repaint(void)
{
	struct winsize size;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	reset_prog_mode();
	clearok(curscr, true);
}

bool screen_wait(int fd)
{
	// Blocked between the check of their flags and the sleep, so that none is missed.
	sigset_t deferred, old;
	sigemptyset(&deferred);
	sigaddset(&deferred, SIGTSTP);
	sigaddset(&deferred, SIGWINCH);
	sigaddset(&deferred, SIGCONT);
	pthread_sigmask(SIG_BLOCK, &deferred, &old);
	struct pollfd watched[] = {
		{fileno(keyboard ? keyboard : stdout), POLLIN, 0},
		{STDOUT_FILENO, 0, 0},
		{fd, POLLIN, 0},
	};
	if (!suspend_asked && !repaint_asked)
		ppoll(watched, ARRAY_SIZE(watched), NULL, &old);
	pthread_sigmask(SIG_SETMASK, &old, NULL);

	if ((watched[0].revents | watched[1].revents) & (POLLHUP | POLLERR | POLLNVAL))
		return false;
	// An orphaned background job sees input that it may never read.
	char none;
	if (watched[0].revents && read(watched[0].fd, &none, 0) < 0 && errno != EINTR &&
	    errno != EAGAIN)
		return false;

	if (suspend_asked) {
		suspend_asked = false;
		suspend();
	}
	if (repaint_asked) {
		repaint_asked = false;
		repaint();
	}
	return true;
}
