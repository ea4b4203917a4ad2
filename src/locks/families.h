#pragma once

#include "locks/family.h"

extern const struct lock_family glibc_condvar, glibc_mutex, glibc_rwlock, glibc_semaphore;
extern const struct lock_family abseil_locks, glib_locks, glib_wrappers, rust_locks;
extern const struct lock_family cpython_gil, cpython_parking_lot;
extern const struct lock_family glibc_barrier, glibc_calls, glibc_internal, glibc_join, glibc_once;
extern const struct lock_family glibc_refused, glibc_stdio, glibc_sysv, cxx_events, cxx_guard;
extern const struct lock_family kernel_child, kernel_file_lock, kernel_pipe;
extern const struct lock_family tbb_idle, tbb_mutex, tbb_queue, tbb_queue_rw, tbb_speculative;
extern const struct lock_family papi_names;
extern const struct lock_family any_spinlock, plain_futex;
extern const struct lock_family gomp_waits, kmp_waits, xlsmp_waits;
