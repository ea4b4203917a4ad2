#pragma once

#include "locks/family.h"

extern const struct lock_family glibc_condvar, glibc_mutex, glibc_rwlock, glibc_semaphore;
extern const struct lock_family plain_futex;
