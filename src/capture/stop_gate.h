// Keeps lockwatch from being suspended or ended while a thread of the target is stopped.
//
// The thread that samples blocks signals during a stop. Any other thread that is about to suspend
// or end the program closes the gate first.
#pragma once

void stop_gate_close(void); // waits for the stop in progress, and holds back the next
void stop_gate_open(void);
