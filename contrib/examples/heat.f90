! Heat spreads over a plate whose edges are held at 0. Each image has a strip of columns, and puts
! its outer ones into its neighbours' halos.
!
!     plenum-caf -O2 heat.f90 -o heat
!     plenum-run -n 4 ./heat
program heat
    implicit none
    integer, parameter :: dp = kind(1d0), rows = 200, columns = 50, steps = 500
    real(dp), parameter :: pi = acos(-1d0)
    real(dp), allocatable :: t(:, :)[:], first(:, :)
    real(dp) :: across, down, decay, error
    integer :: me, i, j, step

    me = this_image()
    down = pi/(rows + 1)
    across = pi/(columns*num_images() + 1)
    allocate (t(0:rows + 1, 0:columns + 1)[*], source=0d0)
    do concurrent (i=1:rows, j=1:columns)
        t(i, j) = sin(i*down)*sin(((me - 1)*columns + j)*across)
    end do
    allocate (first, source=t(1:rows, 1:columns))

    do step = 1, steps
        sync all ! nobody still reads a halo
        if (me > 1) t(:, columns + 1)[me - 1] = t(:, 1)
        if (me < num_images()) t(:, 0)[me + 1] = t(:, columns)
        sync all ! every halo is filled
        t(1:rows, 1:columns) = (t(0:rows - 1, 1:columns) + t(2:rows + 1, 1:columns) &
            + t(1:rows, 0:columns - 1) + t(1:rows, 2:columns + 1))/4
    end do

    ! This start keeps its shape, and shrinks by the same factor in every step.
    decay = ((cos(down) + cos(across))/2)**steps
    error = maxval(abs(t(1:rows, 1:columns) - decay*first))
    call co_max(error)
    if (error > 1d-10) error stop 'the result is wrong'
    if (me == 1) print '(i0, a, f6.4, a)', num_images(), ' images: ', decay, ' of the heat is left'
end program
