/* A thread parks beneath code without unwind tables that is very slow to follow. x86-64 only. */
#include "target.h"

/*
 * 500 functions that each call the next, after a run of branches, and never return. An indirect
 * jump hides the call from whoever follows the branches.
 */
__asm__(".text\n"
	"maze:\n"
	".rept 500\n"
	"	push %rbp; mov %rsp, %rbp; lea 1f(%rip), %rax\n"
	"	.fill 2000, 2, 0x74\n" /* je to the next instruction */
	"	jmp *%rax; ud2\n"
	"1:	lea 2f(%rip), %rax; call *%rax; ud2\n"
	"2:\n"
	".endr\n"
	"	jmp park\n");

void maze(void *unused);

__attribute__((used)) static void park(void)
{
	sleep_forever();
}

int main(void)
{
	target_init();
	spawn("lost", maze, NULL);
	serve(NULL);
}
