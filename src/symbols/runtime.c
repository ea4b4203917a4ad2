#include "symbols/runtime.h"

#include "base/memory.h"
#include "base/text.h"

static const char *const modules[] = {
	"libc.so* libc-2.* libpthread.so* libpthread-2.* librt.so* librt-2.* libdl.so* libdl-2.*",
	"ld-linux* ld-2.* ld.so* ld64.so* ld-musl-* libc.musl-* [vdso] linux-vdso.so*",
	"libm.so* libm-2.* libmvec*",
	"libstdc++.so* libgcc_s* libatomic.so* libc++.so* libc++abi.so* libgfortran*",
	"libgomp* libomp.so* libomp-* libiomp5* libtbb* libpapi.so*",
	"libabsl_synchronization* libabsl_spinlock_wait* libabsl_base* libabsl_kernel_timeout*",
	"libmpi* libopen-pal* libopen-rte* libpmix* mca_* libucp.* libuct.* libucs.* libfabric.*",
	"libboost_thread* libstd-*.so libasan.so* libtsan.so* libclang_rt.*",
};

// For code that is inlined or linked statically. A bare "pthread_*" or "sem_*" would also catch
// a program's own pthread_worker().
static const char *const functions[] = {
	// C++ and Rust
	"std::* __gnu_cxx::* __cxxabiv1::* __gthread_* __cxa_* __libcpp_* _Unwind_*",
	"execute_native_thread_routine __once_proxy",
	"core::* alloc::* <std::* <core::* <alloc::* __rust_* parking_lot::* parking_lot_core::*",
	"lock_api::* <parking_lot::* <parking_lot_core::* <lock_api::*",
	// Lock libraries
	"tbb::* oneapi::tbb::* __TBB_* absl::* AbslInternal* _papi_hwi_lock _papi_hwi_unlock",
	"boost::*mutex::* boost::*_lock<* boost::lock_guard<* boost::condition_variable*",
	"boost::posix::* boost::thread::*",
	"g_mutex_* g_rec_mutex_* g_rw_lock_* g_cond_* g_bit_lock* g_futex_* g_once_impl",
	"GOMP_* gomp_* omp_set_*lock* omp_unset_*lock* omp_test_*lock* __kmp_* __kmpc_*",
	// glibc and musl
	"pthread_mutex_* pthread_rwlock_* pthread_cond_* pthread_spin_* pthread_barrier_*",
	"pthread_join pthread_*join_np pthread_once pthread_create pthread_exit pthread_kill",
	"__pthread_* ___pthread_* __GI_* __libc_* __lll_* lll_mutex_* __futex_* __condvar_*",
	"sem_wait sem_timedwait sem_clockwait sem_post __new_sem_* do_futex_wait*",
	"mtx_lock mtx_timedlock mtx_unlock cnd_wait cnd_timedwait thrd_join thrd_sleep call_once",
	"__timedwait* __wait __lock __lockfile __syscall* __cp_* __internal_syscall_cancel _IO_*",
	"_start start_thread clone clone3 __clone* libc_start_main_stage2 __restore_rt __vdso_*",
	"syscall sched_yield pause sleep usleep nanosleep clock_nanosleep __nanosleep",
	"__clock_nanosleep read write poll ppoll select pselect epoll_wait epoll_pwait accept",
	"accept4 recv recvfrom recvmsg waitpid wait4 flock fcntl sigwait sigsuspend sigtimedwait",
	"_mm_pause *@plt",
};

static const char *const files[] = {
	"*/include/c++/* */include/oneapi/tbb/* */include/tbb/* /rustc/*/library/*",
};

static bool matches_any(const char *name, const char *const *rows, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (name_matches(name, rows[i]))
			return true;
	return false;
}

bool is_runtime_module(const char *name)
{
	return matches_any(name, modules, ARRAY_SIZE(modules));
}

bool is_runtime_frame(const struct frame *frame)
{
	return is_runtime_module(frame->module) ||
	       matches_any(frame->function, functions, ARRAY_SIZE(functions)) ||
	       matches_any(frame->file, files, ARRAY_SIZE(files));
}
