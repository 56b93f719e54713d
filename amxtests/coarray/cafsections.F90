! Sections of arrays: each coindexed assignment must do what the same local one does.
program cafsections
    use checks
    implicit none
    integer, parameter :: n = 9
    integer, allocatable :: a(:, :, :)[:]
    integer :: fixed(-2:7, 3)[*]

    call start()
    allocate (a(0:n - 1, n, -3:n - 4)[*])
    call random_sections()
    call vector_subscripts()
    call overlaps()
    call reallocation()
    call order_of_puts()
    call large_arrays()
    call two_codimensions()
    call finish()

contains

    function pattern(image)
        integer, intent(in) :: image
        integer :: pattern(0:n - 1, n, -3:n - 4), i
        pattern = reshape([(image*1000 + i, i=1, n**3)], shape(pattern))
    end function

    subroutine reset()
        integer :: i
        sync all
        a(:, :, :) = pattern(me)
        fixed = reshape([(me*100 + i, i=1, size(fixed))], shape(fixed))
        sync all
    end subroutine

    ! Some are empty, and some run backwards.
    subroutine random_sections()
        integer :: model(0:n - 1, n, -3:n - 4), round, k, f(3), l(3), s(3)
        integer, allocatable :: got(:, :, :), wanted(:, :, :)
        do round = 1, scaled(100)
            do k = 1, 3
                f(k) = pick(n) - 1 + lbound(a, k)
                l(k) = pick(n) - 1 + lbound(a, k)
                s(k) = sign(pick(3), l(k) - f(k))
                if (pick(20) == 1) s(k) = -s(k)
            end do
            call reset()
            model = pattern(next)
            wanted = model(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))
            got = a(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))[next]
            call check(all(shape(got) == shape(wanted)), 'the shape of a get')
            call check(all(got == wanted), 'a get')
            sync all
            got = -got
            a(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3))[next] = got
            a(f(1):l(1):s(1), 1, l(3))[next] = round
            sync all
            model = pattern(me)
            associate (part => model(f(1):l(1):s(1), f(2):l(2):s(2), f(3):l(3):s(3)))
                part = -part
            end associate
            model(f(1):l(1):s(1), 1, l(3)) = round
            call check(all(a == model), 'a put of a section, and of a scalar to one')
        end do
    end subroutine

    subroutine vector_subscripts()
        integer :: model(0:n - 1, n, -3:n - 4), got(3, 2), rows(3)
        integer(int64), allocatable :: columns(:)
        rows = [8, 0, 3]
        allocate (columns, source=[7_int64, 2_int64])
        call reset()
        model = pattern(next)
        got = a(rows, 2:5:3, -1)[next]
        call check(all(got == model(rows, 2:5:3, -1)), 'a get by a vector')
        got = a(1:3, columns, 2)[next]
        call check(all(got == model(1:3, columns, 2)), 'a get by an allocatable vector')
        sync all
        got = reshape([1, 2, 3, 4, 5, 6], shape(got))
        a(rows, 4, 0:1)[next] = got
        sync all
        model = pattern(me)
        model(rows, 4, 0:1) = got
        call check(all(a == model), 'a put by a vector')
    end subroutine

    subroutine overlaps()
        integer :: model(-2:7, 3), i
        call reset()
        model = fixed
        fixed(-1:7, 1)[me] = fixed(-2:6, 1)
        fixed(:, 2)[me] = fixed(7:-2:-1, 2)[me]
        model(-1:7, 1) = model(-2:6, 1)
        model(:, 2) = model(7:-2:-1, 2)
        call check(all(fixed == model), 'an overlap on this image')
        call reset()
        model = fixed
        sync all
        fixed(0:7, 3)[next] = fixed(-2:5, 3)[next]
        fixed(:, 1)[next] = fixed(:, 2)[previous]
        sync all
        model(0:7, 3) = model(-2:5, 3)
        model(:, 1) = [((modulo(me - 3, images) + 1)*100 + i, i=11, 20)]
        call check(all(fixed == model), 'an overlap on another image, and a third image')
    end subroutine

    subroutine reallocation()
        integer, allocatable :: got(:), moved(:)[:], first(:)[:]
        integer :: i
        allocate (first(5:9)[*])
        first(:) = [(me*i, i=5, 9)]
        call move_alloc(first, moved)
        got = moved(6:8)[next]
        call check(all(got == [6, 7, 8]*next) .and. lbound(got, 1) == 1, 'allocation by a get')
        got = moved(:)[next]
        call check(size(got) == 5 .and. got(5) == 9*next, 'reallocation by a get')
        got = moved(9:8)[next]
        call check(size(got) == 0, 'an empty get')
    end subroutine

    ! Puts may be under way, but an image must see its own in order.
    subroutine order_of_puts()
        integer :: round, i
        call reset()
        do round = 1, scaled(20)
            do i = 0, n*n - 1
                a(mod(i, n), i/n + 1, 0)[next] = round + i
            end do
            a(:, 2, 0)[next] = -round
            a(3, 2, 0)[next] = round
            call check(a(3, 2, 0)[next] == round, 'the last of several puts')
            call check(sum(a(4, 1:3, 0)[next]) == round + 2*n + 8, 'a strided get after puts')
        end do
        sync all
        call check(a(8, n, 0) == scaled(20) + n*n - 1, 'puts before SYNC ALL')
    end subroutine

    subroutine large_arrays()
        real(real64), allocatable :: big(:)[:], own(:)
        integer :: i, length
        length = scaled(300000)*2
        allocate (big(length)[*], own(length))
        own(:) = [(me + i, i=1, length)]
        big(:)[next] = own
        sync all
        call check(all(nint(big - own) == previous - me), 'a large put')
        own(:length/2) = big(::2)[next]
        call check(all(nint(own(:length/2)) == [(me + i, i=1, length, 2)]), 'a large strided get')
    end subroutine

    subroutine two_codimensions()
        integer, allocatable :: grid[:, :]
        allocate (grid[0:1, -1:*], source=me)
        call check(grid[mod(next - 1, 2), (next - 1)/2 - 1] == next, 'cosubscripts')
    end subroutine
end program
