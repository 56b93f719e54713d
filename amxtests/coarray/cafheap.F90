! The heap: reuse, running out, and symmetry while images allocate components of their own.
program cafheap
    use checks
    implicit none
    type box
        integer(int8), allocatable :: bytes(:)
    end type
    type(box) :: own[*]
    integer(int64), parameter :: petabyte = 2_int64**50

    call start()
    call reuse()
    call running_out()
    call in_any_order()
    call finish()

contains

    subroutine reuse()
        integer, parameter :: length = 2**24
        integer(int8), allocatable :: big(:)[:]
        integer :: round
        do round = 1, 10
            allocate (big(length)[*], own%bytes(length))
            if (round == 1) call remember(loc(big), loc(own%bytes), first=.true.)
            call remember(loc(big), loc(own%bytes), first=.false.)
            big(length)[next] = int(round, int8)
            sync all
            call check(big(length) == round, 'the end of a large coarray')
            deallocate (big, own%bytes)
        end do
    end subroutine

    subroutine remember(coarray, component, first)
        integer(int64), intent(in) :: coarray, component
        logical, intent(in) :: first
        integer(int64), save :: places(2)
        if (first) places = [coarray, component]
        call check(all(places == [coarray, component]), 'memory that is used again')
    end subroutine

    subroutine running_out()
        integer(int8), allocatable :: big(:)[:]
        integer :: status
        allocate (big(petabyte)[*], stat=status)
        call check(status > 0 .and. .not. allocated(big), 'a coarray that is too large')
        allocate (big(merge(petabyte, 1_int64, me == images))[*], stat=status)
        call check(status > 0 .and. .not. allocated(big), 'one that is too large on one image')
        allocate (own%bytes(petabyte), stat=status)
        call check(status > 0 .and. .not. allocated(own%bytes), 'a component that is too large')
    end subroutine

    subroutine in_any_order()
        integer, allocatable :: a(:)[:], b(:)[:], c(:)[:]
        integer :: round
        do round = 1, scaled(100)
            if (allocated(own%bytes)) deallocate (own%bytes)
            allocate (own%bytes(me*round), source=-1_int8)
            select case (pick(3))
              case (1)
                call toggle(a, 1)
              case (2)
                call toggle(b, 2)
              case (3)
                call toggle(c, 3)
            end select
        end do
    end subroutine

    subroutine toggle(x, mark)
        integer, allocatable, intent(inout) :: x(:)[:]
        integer, intent(in) :: mark
        integer :: length
        if (allocated(x)) then
            call check(all(x == 10*previous + mark), 'a coarray among others')
            deallocate (x)
        else
            length = pick(500)
            allocate (x(length)[*])
            x(:)[next] = 10*me + mark
            sync all
        end if
    end subroutine
end program
