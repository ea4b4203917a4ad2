// What a process's control groups mean for it.
#pragma once

#include "os/host.h"

// The file that would thaw it, and the word to write there. False unless it is frozen.
bool host_frozen_by(const struct host *host, pid_t pid, char *file, size_t size, const char **word);
bool host_is_halted(const struct host *host, pid_t pid); // frozen, stopped or traced
// Whether a socket of its would keep its traffic class if we were to have it too.
bool host_shares_traffic_class(const struct host *host, pid_t pid);
