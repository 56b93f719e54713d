! The collective subroutines, and RANDOM_INIT.
module operations
    use, intrinsic :: iso_fortran_env
    implicit none
    type tally
        real(real64) :: weight, least
        integer :: count
    end type

contains

    ! Neither of these two commutes.
    pure integer function leftmost(a, b)
        integer, value :: a, b
        leftmost = merge(a, b, a /= 0)
    end function

    pure character(8) function joined(a, b)
        character(8), intent(in) :: a, b
        joined = trim(a)//b
    end function

    pure complex(real64) function times(a, b)
        complex(real64), intent(in) :: a, b
        times = a*b
    end function

    pure logical function both(a, b)
        logical, intent(in) :: a, b
        both = a .and. b
    end function

    pure type(tally) function merged(a, b)
        type(tally), intent(in) :: a, b
        merged = tally(a%weight + b%weight, min(a%least, b%least), a%count + b%count)
    end function
end module

program cafcollectives
    use checks
    use operations
    implicit none
    integer :: total

    call start()
    total = images*(images + 1)/2
    call every_kind()
    call every_size()
    call strings()
    call own_operations()
    call components()
    call seeds()
    call finish()

contains

    subroutine every_kind()
        integer(int8) :: tiny(2)
        integer(int16) :: short
        integer(selected_int_kind(30)) :: widest
        real(real32) :: single
        real(selected_real_kind(18)), save :: extended
        real(selected_real_kind(30)) :: quad
        complex(real64) :: pair
        tiny = int([me, -me], int8)
        short = int(-me, int16)
        widest = me*2_16**80
        single = me
        extended = me
        quad = me + 2._16**(-100)
        pair = cmplx(me, -1, real64)
        call co_max(tiny)
        call co_min(short)
        call co_sum(widest)
        call co_min(single)
        call co_sum(extended)
        call co_sum(quad)
        call co_sum(pair)
        call check(all(tiny == [images, -1]) .and. short == -images, 'short integers')
        call check(widest == total*2_16**80 .and. nint(single) == 1, 'integer(16) and real(4)')
        call check(nint(extended) == total, 'the extended real')
        call check(nint((quad - total)*2._16**100) == images, 'real(16)')
        call check(nint(pair%re) == total .and. nint(pair%im) == -images, 'complex')
    end subroutine

    subroutine every_size()
        integer, parameter :: lengths(*) = [0, 1, 6, 7, 63, 65, 1024, 1025, 40000]
        integer, allocatable :: a(:, :)
        integer :: i, k, status
        do k = 1, size(lengths)
            a = reshape([(me*i, i=1, 3*lengths(k))], [3, lengths(k)])
            call co_sum(a(1, :), stat=status)
            call co_max(a(2, lengths(k):1:-1), result_image=images)
            call co_broadcast(a(3, :), min(2, images))
            call check(status == 0, 'STAT=')
            call check(all(a(1, :) == [(total*(3*i - 2), i=1, lengths(k))]), 'CO_SUM')
            call check(all(a(2, :) == [(me*(3*i - 1), i=1, lengths(k))]) .or. me < images, 'CO_MAX')
            call check(all(a(3, :) == [(min(2, images)*3*i, i=1, lengths(k))]), 'CO_BROADCAST')
            call co_min(a(3:3, :), result_image=1)
            a = me
            call co_sum(a, result_image=1)
            call check(all(a == total) .or. me > 1, 'RESULT_IMAGE=')
        end do
        call co_sum(k, result_image=images + 1, stat=status)
        call check(status > 0, 'a bad RESULT_IMAGE=')
    end subroutine

    ! gfortran passes ERRMSG= in a way that depends on its length.
    subroutine strings()
        character(4) :: words(2)
        character(1, 4) :: letters(3)
        character(5) :: short
        character(12) :: medium
        character(40) :: long
        integer :: status
        words = ['a'//achar(iachar('a') + me)//'zz', 'b'//achar(iachar('z') - me)//'aa']
        call co_max(words)
        call check(words(1)(2:2) == achar(iachar('a') + images) .and. words(2) == 'byaa', 'CO_MAX')
        letters = char(255*me, 4)
        short = ''
        medium = ''
        long = ''
        call co_min(letters(1), stat=status, errmsg=short)
        call co_min(letters(2), stat=status, errmsg=medium)
        call co_min(letters(3), stat=status, errmsg=long)
        call check(all(letters == char(255, 4)), 'CO_MIN of wide characters')
    end subroutine

    subroutine own_operations()
        integer :: first(2), i
        character(8) :: text
        complex(real64) :: turn
        logical :: agreed(2)
        type(tally) :: tallies(300)
        first = [me, merge(me, 0, me == images)]
        text = achar(iachar('0') + me)
        turn = (0, 1)
        agreed = [.true., me /= images]
        tallies = [(tally(i, me, 1), i=1, size(tallies))]
        call co_reduce(first, leftmost)
        call co_reduce(text, joined)
        call co_reduce(turn, times)
        call co_reduce(agreed, both)
        call co_reduce(tallies, merged)
        call check(all(first == [1, images]), 'arguments by value, in order')
        call check(index('12345678', trim(text)) == 1 .and. len_trim(text) == min(images, 8), 'text')
        call check(abs(turn - (0, 1)**images) < 1e-6, 'a complex function')
        call check(agreed(1) .and. .not. agreed(2), 'a logical function')
        call check(nint(tallies(300)%weight) == 300*images .and. all(nint(tallies%least) == 1) &
            .and. all(tallies%count == images), 'a derived type')
    end subroutine

    subroutine components()
        type message
            integer :: id
            real, allocatable :: values(:, :)
            integer, allocatable :: codes(:)
        end type
        type(message) :: m
        m%id = me
        allocate (m%values(20, 10), source=real(me))
        allocate (m%codes(3), source=me)
        call co_broadcast(m, images)
        call check(m%id == images .and. all(nint(m%values) == images) .and. all(m%codes == images), &
            'CO_BROADCAST of components')
    end subroutine

    integer function draw(repeatable, distinct)
        logical, intent(in) :: repeatable, distinct
        real(real64) :: number
        call random_init(repeatable, distinct)
        call random_number(number)
        draw = int(number*huge(1))
    end function

    subroutine seeds()
        integer, save :: drawn(2)[*]
        integer :: way, theirs
        logical :: repeatable, distinct
        do way = 0, 3
            repeatable = btest(way, 0)
            distinct = btest(way, 1)
            drawn(1) = draw(repeatable, distinct)
            drawn(2) = draw(repeatable, distinct)
            sync all
            call check(drawn(1) == drawn(2) .eqv. repeatable, 'REPEATABLE')
            theirs = drawn(1)[next]
            call check(drawn(1) == theirs .neqv. (distinct .and. images > 1), 'DISTINCT')
            sync all
        end do
    end subroutine
end program
