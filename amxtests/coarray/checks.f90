! What the coarray tests share. Each works on any number of images, which form a ring.
module checks
    use, intrinsic :: iso_fortran_env
    implicit none
    integer, protected :: me, images, next, previous

contains

    subroutine start()
        character(20) :: text
        integer :: wanted, status
        me = this_image()
        images = num_images()
        next = modulo(me, images) + 1
        previous = modulo(me - 2, images) + 1
        call get_environment_variable('AMXTEST_RANKS', text, status=status)
        if (status /= 0) return
        read (text, *) wanted
        call check(images == wanted, 'the job has as many images as AMXTEST_RANKS')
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
        character(20) :: text
        integer :: percent, status
        percent = 100
        call get_environment_variable('AMXTEST_SCALE', text, status=status)
        if (status == 0) read (text, *) percent
        scaled = max(2, rounds*percent/100)
    end function

    ! From 1 to most, the same on every image that makes the same calls. AMXTEST_SEED starts it.
    integer function pick(most)
        integer, intent(in) :: most
        integer(int64), save :: state = 0
        character(20) :: text
        integer :: status
        if (state == 0) then
            state = 1
            call get_environment_variable('AMXTEST_SEED', text, status=status)
            if (status == 0) read (text, *) state
        end if
        state = modulo(state*48271, 2147483647_int64)
        pick = int(modulo(state/16, int(most, int64))) + 1
    end function
end module
