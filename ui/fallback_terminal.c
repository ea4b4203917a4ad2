#include "ui/fallback_terminal.h"

#include <curses.h>
#include <stdlib.h>

#include "base/text.h"

// They agree on all that the view uses, except for Home and End.
static const char FITTING[] =
	"xterm* alacritty* foot* wezterm* kitty* ghostty* konsole* gnome* vte* "
	"iterm* mintty* screen* tmux* linux* putty* st st-* rxvt*";

// ncurses takes a whole compiled entry from $TERMINFO. `tic -I -0 -q -Q2` makes it from this line:
//   lockwatch, am, xenl, msgr, cols#80, lines#24, colors#8, pairs#64, bel=^G, cr=\r, ind=\n,
//   clear=\E[H\E[2J, el=\E[K, ed=\E[J, cup=\E[%i%p1%d;%p2%dH, civis=\E[?25l, cnorm=\E[?25h,
//   smcup=\E[?1049h, rmcup=\E[?1049l, smam=\E[?7h, rmam=\E[?7l, sgr0=\E[m, bold=\E[1m, dim=\E[2m,
//   smul=\E[4m, rev=\E[7m, setaf=\E[3%p1%dm, setab=\E[4%p1%dm, op=\E[39;49m, smkx=\E[?1h\E=,
//   rmkx=\E[?1l\E>, kcuu1=\EOA, kcud1=\EOB, kcuf1=\EOC, kcub1=\EOD, kbs=\177, kcbt=\E[Z,
//   kdch1=\E[3~, khome=\EOH, kend=\EOF, kpp=\E[5~, knp=\E[6~, kmous=\E[M, kf1=\EOP, kf2=\EOQ,
//   kf3=\EOR, kf4=\EOS, kf5=\E[15~, kf6=\E[17~, kf7=\E[18~, kf8=\E[19~, kf9=\E[20~, kf10=\E[21~,
static const char ENTRY[] =
	"b64:GgEKAA8ADwBpAf0AbG9ja3dhdGNoAAABAAABAAAAAAAAAAAAAQBQAP__GAD_________________________"
	"_wgAQAD__wAAAgD_____BAAMABAA_____xQA_____yUA_____ywA__________________________8zADgA__9B"
	"AP_______0YA__9LAP____9QAFQA_____________________________________10A________XwD__2QA____"
	"______9oAGwAcgB2AHoAfgCEAIoAkACWAJwA_____6AA__-kAKkArgD_______-yALYAvgD_________________"
	"_______________________________________________________________________________________G"
	"AP_______________________________________________8gA_____8wA0gD_________________________"
	"____2AD_________________________________________________________________________________"
	"________________________________________________________________________________________"
	"________________________________________________________________________________________"
	"________________________________________________________________________________________"
	"_______cAP______________________________________________________________________________"
	"_________________________________________________________________________-UA________6QDz"
	"AAcADQAbW0gbWzJKABtbSwAbW0oAG1slaSVwMSVkOyVwMiVkSAAbWz8yNWwAG1s_MjVoABtbMW0AG1s_MTA0OWgA"
	"G1sybQAbWzdtABtbNG0AG1ttABtbPzEwNDlsAH8AG1szfgAbT0IAG09QABtbMjF-ABtPUQAbT1IAG09TABtbMTV-"
	"ABtbMTd-ABtbMTh-ABtbMTl-ABtbMjB-ABtPSAAbT0QAG1s2fgAbWzV-ABtPQwAbT0EAG1s_MWwbPgAbWz8xaBs9"
	"AAoAG1taABtbPzdoABtbPzdsABtPRgAbWzM5OzQ5bQAbW00AG1szJXAxJWRtABtbNCVwMSVkbQA=";

const char *fallback_terminal_offer(void)
{
	return name_matches(getenv("TERM"), FITTING) && setenv("TERMINFO", ENTRY, true) == 0
		       ? "lockwatch"
		       : NULL;
}

void fallback_terminal_add_keys(void)
{
	define_key("\033[1~", KEY_HOME); // screen, tmux and Linux
	define_key("\033[4~", KEY_END);
	define_key("\033[7~", KEY_HOME); // rxvt
	define_key("\033[8~", KEY_END);
}
