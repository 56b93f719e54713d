! Allocatable and pointer components, wherever their memory comes from.
module boxes
    implicit none
    type box
        integer, allocatable :: v(:), grid(:, :), one
        integer, pointer :: p(:) => null(), q => null()
    end type
    type bag
        integer, allocatable :: v(:)
    end type
    type mixture
        class(bag), allocatable :: bags(:)
    end type
    type trio
        integer, allocatable :: a, b, c
    end type
    type shelf
        type(bag), allocatable :: boxes(:)
    end type

contains

    ! It cannot know that its argument is a component of a coarray.
    subroutine regrow(v, length, value)
        integer, allocatable, intent(inout) :: v(:)
        integer, intent(in) :: length, value
        v = spread(value, 1, length)
    end subroutine

    subroutine swap(a, b)
        integer, allocatable, intent(inout) :: a, b
        integer, allocatable :: spare
        call move_alloc(a, spare)
        call move_alloc(b, a)
        call move_alloc(spare, b)
    end subroutine
end module

program cafcomponents
    use boxes
    use checks
    implicit none
    type(box) :: b[*]

    call start()
    call allocatables()
    call absence()
    call memory_from_elsewhere()
    call pointers()
    call nesting()
    call deallocation_waits()
    call polymorphic_alone()
    call swapped_scalars()
    call finish()

contains

    subroutine allocatables()
        integer, allocatable :: got(:)
        real(real64) :: reals(2)
        integer :: i, pair(2)
        allocate (b%v(-1:me + 2), b%grid(3, me + 1), b%one)
        b%v(:) = [(100*me + i, i=-1, me + 2)]
        b%grid(:, :) = 0
        sync all
        call check(b[next]%v(-1) == 100*next - 1, 'an element')
        got = b[next]%v(:)
        call check(size(got) == next + 4 .and. got(size(got)) == 101*next + 2, 'a whole component')
        pair = [2, -1]
        got = b[next]%v(pair)
        call check(all(got == [2, -1] + 100*next), 'a vector subscript')
        reals = b[next]%v(3:0:-3)
        call check(all(nint(reals) == [3, 0] + 100*next), 'a conversion')
        b[next]%one = me
        b[next]%grid(2, :) = me
        b[next]%grid(::2, 1) = b[previous]%v(1:2)
        sync all
        call check(b%one == previous .and. all(b%grid(2, :) == previous), 'puts')
        call check(all(b%grid(::2, 1) == [1, 2] + 100*(modulo(me - 3, images) + 1)), 'a transfer')
        deallocate (b%grid, b%one)
    end subroutine

    subroutine absence()
        integer :: value, status
        sync all
        if (mod(me, 2) == 0) allocate (b%grid(1, 1))
        sync all
        call check(allocated(b[next]%grid) .eqv. mod(next, 2) == 0, 'ALLOCATED')
        sync all
        if (allocated(b%grid)) deallocate (b%grid)
        sync all
        value = b[next, stat=status]%grid(1, 1)
        call check(status > 0, 'STAT= for a component that is not allocated')
        value = b[images + 1, stat=status]%v(1)
        call check(status > 0, 'STAT= for an image that does not exist')
        value = b[next, stat=status]%v(1)
        call check(status == 0 .and. value == 100*next + 1, 'STAT= after success')
    end subroutine

    subroutine expect(length, value, what)
        integer, intent(in) :: length, value
        character(*), intent(in) :: what
        integer, allocatable :: got(:)
        sync all
        got = b[next]%v(:)
        call check(size(got) == length .and. all(got == value), what)
        sync all
    end subroutine

    ! Only some images assign, so none of this may be taken for a coarray's ALLOCATE.
    subroutine memory_from_elsewhere()
        integer, allocatable :: own(:)
        sync all
        deallocate (b%v)
        if (me == 1) then
            b%v = [7, 7]
        else
            allocate (b%v(2), source=7)
        end if
        call expect(2, 7, 'allocation by assignment')
        call regrow(b%v, 50000, me)
        call expect(50000, next, 'reallocation in a procedure')
        own = [me, me, me]
        call move_alloc(own, b%v)
        call expect(3, next, 'MOVE_ALLOC to a component')
        deallocate (b%v)
        allocate (b%v(4), source=me)
        call move_alloc(b%v, own)
        allocate (b%v(4), source=-me)
        call check(all(own == me), 'MOVE_ALLOC from a component')
        deallocate (own)
        call expect(4, -next, 'a component after that')
    end subroutine

    subroutine pointers()
        integer, target :: on_stack(10), scalar
        integer :: got(3), pair(2), i
        on_stack = [(10*me + i, i=1, 10)]
        scalar = me
        b%p => on_stack(2::2)
        b%q => scalar
        sync all
        got = b[next]%p(5:1:-2)
        call check(all(got == [10, 6, 2] + 10*next) .and. b[next]%q == next, 'gets by pointers')
        sync all
        pair = [4, 1]
        b[next]%p(pair) = [-1, -2]
        b[next]%q = -me
        sync all
        call check(all(on_stack([8, 2, 3]) == [-1, -2, 10*me + 3]), 'a put by a pointer')
        call check(scalar == -previous, 'a put by a scalar pointer')
        nullify (b%p, b%q)
    end subroutine

    subroutine nesting()
        type(shelf), allocatable :: shelves(:)[:]
        allocate (shelves(2)[*])
        allocate (shelves(2)%boxes(0:me))
        allocate (shelves(2)%boxes(me)%v(3), source=me)
        sync all
        call check(sum(shelves(2)[next]%boxes(next)%v(2:3)) == 2*next, 'two levels')
        call check(.not. allocated(shelves(1)[next]%boxes), 'ALLOCATED in an array')
        sync all
        deallocate (shelves)
    end subroutine

    ! No image may lose its components before all have reached DEALLOCATE.
    subroutine deallocation_waits()
        type(shelf), allocatable, save :: passing[:] ! else gfortran 12 frees garbage on return
        integer :: round
        allocate (passing[*])
        if (me /= 2) allocate (passing%boxes(3))
        if (me /= 2) allocate (passing%boxes(2)%v(1), source=me)
        sync all
        do round = 1, merge(scaled(2000), 0, me == 2)
            call check(passing[1]%boxes(2)%v(1) == 1, 'a get while its owner deallocates')
        end do
        deallocate (passing)
    end subroutine

    ! To the library this looks like the start of that DEALLOCATE, but it must wait for nobody.
    subroutine polymorphic_alone()
        type(mixture), allocatable, save :: mixed[:]
        integer :: sum
        allocate (mixed[*])
        allocate (mixed%bags(2))
        if (me == 1) deallocate (mixed%bags)
        sum = 1
        call co_sum(sum)
        call check(sum == images, 'a collective after one image has deallocated a component')
        deallocate (mixed)
    end subroutine

    subroutine swapped_scalars()
        type(trio), save :: three[*]
        allocate (three%a, three%b)
        three%a = 1
        three%b = 2
        call swap(three%a, three%b)
        deallocate (three%a)
        allocate (three%c)
        three%c = 3
        call check(three%b == 1, 'a scalar whose token has stayed behind')
    end subroutine
end program
