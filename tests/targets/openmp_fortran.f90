! One thread holds what the argument names, another waits for it, and a third is at the barrier.
module scene
  use omp_lib
  use iso_c_binding
  implicit none
  integer(omp_lock_kind) :: plain
  integer(omp_nest_lock_kind) :: nest
  logical, volatile :: held = .false., forever = .true.
  interface
    integer(c_int) function gettid() bind(c)
      import
    end function
  end interface
contains
  subroutine report(role)
    character(*), intent(in) :: role
    print '(a, 1x, a, 1x, i0)', 'thread', role, gettid()
    flush(6)
  end subroutine

  subroutine linger()
    held = .true.
    do while (forever)
      call sleep(1000)
    end do
  end subroutine

  subroutine take(what)
    character(*), intent(in) :: what
    if (what == 'lock') then
      call omp_set_lock(plain)
      call linger()
      call omp_unset_lock(plain)
    else if (what == 'nest') then
      call omp_set_nest_lock(nest)
      call linger()
      call omp_unset_nest_lock(nest)
    else
      !$omp critical (update)
      call linger()
      !$omp end critical (update)
    end if
  end subroutine
end module

program openmp_fortran
  use scene
  implicit none
  character(16) :: what
  call get_command_argument(1, what)
  call omp_init_lock(plain)
  call omp_init_nest_lock(nest)
  !$omp parallel num_threads(3)
  if (omp_get_thread_num() == 0) call report('early')
  if (omp_get_thread_num() == 1) call report('holder')
  if (omp_get_thread_num() == 2) call report('waiter')
  !$omp barrier
  if (omp_get_thread_num() == 0) then
    print '(a)', 'ready'
    flush(6)
  else
    do while (omp_get_thread_num() == 2 .and. .not. held)
    end do
    call take(trim(what))
  end if
  !$omp end parallel
end program
