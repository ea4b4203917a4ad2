! One thread of four never ends its share of a loop, whose region begins on line 8.
module solver
  use omp_lib
  implicit none
contains
  subroutine sweep()
    integer :: i
    !$omp parallel do num_threads(4) schedule(static)
    do i = 1, 4
      if (i == 3) then
        print '(a)', 'ready'
        flush(6)
        call sleep(3600)
        print *, i
      end if
    end do
    !$omp end parallel do
  end subroutine
end module

program uneven
  use solver
  call sweep()
end program
