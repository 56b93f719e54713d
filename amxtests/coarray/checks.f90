! What the coarray tests share. Each works on any number of images, which form a ring.
module checks
    use, intrinsic :: iso_fortran_env
    implicit none
    integer, protected :: me, images, next, previous

contains

    integer(int64) function number_from(variable, fallback)
        character(*), intent(in) :: variable
        integer, intent(in) :: fallback
        character(20) :: text
        integer :: status
        number_from = fallback
        call get_environment_variable(variable, text, status=status)
        if (status == 0) read (text, *) number_from
    end function

    subroutine start()
        me = this_image()
        images = num_images()
        next = modulo(me, images) + 1
        previous = modulo(me - 2, images) + 1
        call check(images == number_from('AMXTEST_RANKS', images), &
            'the job has as many images as AMXTEST_RANKS')
    end subroutine

    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (holds) return
        print '(a, i0, 2a)', 'FAILED on image ', me, ': ', what
        error stop 1
    end subroutine

    subroutine finish()
        sync all
        if (me == 1) print '(a)', 'PASSED'
    end subroutine

    ! The share of so many rounds that AMXTEST_SCALE asks for.
    integer function scaled(rounds)
        integer, intent(in) :: rounds
        scaled = max(2, rounds*int(number_from('AMXTEST_SCALE', 100))/100)
    end function

    ! From 1 to most, the same on every image that makes the same calls. AMXTEST_SEED starts it.
    integer function pick(most)
        integer, intent(in) :: most
        integer(int64), save :: state = 0
        if (state == 0) state = number_from('AMXTEST_SEED', 1)
        state = modulo(state*48271, 2147483647_int64)
        pick = int(modulo(state/16, int(most, int64))) + 1
    end function
end module
