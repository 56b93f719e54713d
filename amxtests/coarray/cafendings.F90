! Ways for a job of two images to end. Without an argument, it lists them for the runner, each with
! the job's status and its message.
program cafendings
    use checks
    implicit none
    type box
        integer, allocatable :: v(:)
    end type
    type(box) :: b[*]
    type(lock_type) :: guard[*]
    type(event_type) :: posts[*]
    integer(int8), allocatable :: bytes(:)[:]
    integer :: x[*], status
    character(20) :: way

    call start()
    call get_command_argument(1, way)
    select case (way)
      case ('')
        print '(a)', &
            'stop-code status=3 ^image 1 went on$', &
            'stop-text status=0 ^STOP enough$', &
            'stop-in-print status=0 ^STOP within$', &
            'exit status=0 ^image 1 went on$', &
            'error-stop status=1 ^ERROR STOP $', &
            'error-stop-code status=7 ^ERROR STOP 7$', &
            'error-stop-zero status=0 ^ERROR STOP 0$', &
            'run-time-error status=2 Fortran runtime error', &
            'fail-image status=1 image 2: FAIL IMAGE ends the job', &
            'sync-all status=1 image 1: SYNC ALL needs image 2, which has stopped', &
            'mismatch status=1 same collectives', &
            'event-wait status=1 image 1: EVENT WAIT has 0 of 1 posts', &
            'bad-image status=1 there is no image 3. The team has images 1 to 2', &
            'no-component status=1 a component is not allocated.* on image 2', &
            'no-coarray status=1 a coarray is used that is not allocated', &
            'no-memory status=1 cannot allocate 1125899906842624 bytes .* limit is [0-9]+ bytes', &
            'lock-twice status=1 LOCK of a lock that this image holds'
      case ('stop-code', 'exit')
        if (me == 2 .and. way == 'exit') call exit(0)
        if (me == 2) stop 3
        sync all (stat=status)
        call sleep(1) ! longer than Plenum gives the ranks of a job that fails
        if (status == stat_stopped_image) print '(a)', 'image 1 went on'
      case ('stop-text')
        stop 'enough'
      case ('stop-in-print')
        print *, stopping()
      case ('sync-all')
        if (me == 1) sync all
      case ('mismatch')
        if (me == 1) call co_sum(x)
        sync all
      case ('event-wait')
        if (me == 1) event wait (posts)
      case ('no-memory')
        allocate (bytes(2_int64**50)[*])
      case default
        if (me == 2) call fail()
        sync all
        call check(.false., 'the job went on')
    end select

contains

    integer function stopping()
        stopping = 0
        stop 'within'
    end function

    subroutine fail()
        select case (way)
          case ('error-stop')
            error stop
          case ('error-stop-code')
            error stop 7
          case ('error-stop-zero')
            error stop 0
          case ('run-time-error')
            read (way, *) x
          case ('fail-image')
            fail image
          case ('bad-image')
            x[images + 1] = 1
          case ('no-component')
            x = b[2]%v(1)
          case ('no-coarray')
            bytes(1)[1] = 1_int8
          case ('lock-twice')
            lock (guard)
            lock (guard)
        end select
    end subroutine
end program

! Stands in for the C library's. Image 1 is slow just as libgfortran has taken SIGQUIT at the start,
! so that image 2 fails meanwhile.
function slow_signal(number, handler) bind(c, name='signal')
    use iso_c_binding
    implicit none
    interface
        function ssignal(number, handler) bind(c)
            import
            integer(c_int), value :: number
            type(c_funptr), value :: handler
            type(c_funptr) :: ssignal
        end function
        subroutine usleep(microseconds) bind(c)
            import
            integer(c_int), value :: microseconds
        end subroutine
    end interface
    integer(c_int), value :: number
    type(c_funptr), value :: handler
    type(c_funptr) :: slow_signal
    integer, parameter :: sigquit = 3
    character(20) :: way

    slow_signal = ssignal(number, handler)
    if (number /= sigquit) return
    call get_command_argument(1, way)
    if (way == 'fail-image' .and. this_image() == 1) call usleep(200000)
end function
