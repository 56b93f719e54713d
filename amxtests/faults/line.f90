! Replaces the fault program's print_line with one that goes through Fortran's own buffers.
subroutine print_line(rank) bind(c)
    use iso_c_binding, only: c_int
    implicit none
    integer(c_int), value :: rank
    print '(a, i0, a)', 'line of rank ', rank, ' in fortran'
end subroutine
