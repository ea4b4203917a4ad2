! A thread of an OpenMP region waits for a lock, in a routine that -O3 inlines there.
module grid
  use omp_lib
  use iso_c_binding
  implicit none
  private
  public :: step, guard
  integer(omp_lock_kind) :: guard
  integer, volatile :: cells = 0
  interface
    integer(c_int) function gettid() bind(c)
      import
    end function
  end interface
contains
  subroutine relax()
    call omp_set_lock(guard)
    cells = cells + 1
  end subroutine

  subroutine step()
    !$omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) then
      print '(a, i0, /, a)', 'thread waiter ', gettid(), 'ready'
      flush(6)
      call relax()
    end if
    !$omp end parallel
  end subroutine
end module

subroutine sweep()
  use grid
  !$omp parallel num_threads(1)
  call step()
  call sleep(1000)
  !$omp end parallel
end subroutine

program regions_fortran
  use omp_lib
  use grid
  call omp_init_lock(guard)
  call omp_set_lock(guard)
  call sweep()
end program
