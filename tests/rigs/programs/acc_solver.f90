! Jacobi steps in OpenACC. The tests find each construct by the word in its comment.
program solver
  implicit none
  integer, parameter :: n = 64, steps = 30
  real(8) :: old(n, n), new(n, n), change
  integer :: i, j, step

  old = 0
  old(1, :) = 1
  new = old
  !$acc enter data copyin(old, new) ! enter
  do step = 1, steps
    change = 0
    !$acc parallel loop collapse(2) reduction(max:change) ! stencil
    do j = 2, n - 1
      do i = 2, n - 1
        new(i, j) = (old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1)) / 4
        change = max(change, abs(new(i, j) - old(i, j)))
      end do
    end do
    !$acc kernels ! swap
    old = new
    !$acc end kernels
  end do
  !$acc exit data copyout(old) delete(new) ! exit
  print *, sum(old), change
end program
