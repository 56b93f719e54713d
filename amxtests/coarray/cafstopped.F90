! The last image stops early, with a lock in hand. The others must learn of that, and go on.
program cafstopped
    use checks
    implicit none
    type box
        integer, allocatable :: v(:)
    end type
    type(box) :: legacy[*]
    type(team_type) :: survivors
    type(lock_type) :: held[*]
    type(event_type) :: posts[*]
    integer, allocatable, save :: old(:)[:], new(:)[:], list(:)
    integer :: status, value, values(5000)
    character(:), allocatable, save :: message

    call start()
    message = repeat(' ', 100)
    allocate (old(1)[*])
    legacy%v = [me]
    form team (merge(2, 1, me == images), survivors)
    if (me == images) lock (held[1])
    call check(size(stopped_images()) + size(failed_images()) == 0, 'the lists at first')
    call check(image_status(images) == 0, 'IMAGE_STATUS at first')
    sync all

    if (me == images) then
        if (images == 1) print '(a)', 'PASSED'
        event post (posts[1])
        sync images (*)
        stop
    end if

    sync images (images, stat=status)
    call check(status == 0, 'what it did before it stopped')
    sync images (images, stat=status, errmsg=message)
    call expect_stopped('SYNC IMAGES')
    call check(image_status(images) == stat_stopped_image, 'IMAGE_STATUS')
    list = stopped_images()
    call check(size(list) == 1 .and. list(1) == images, 'STOPPED_IMAGES')
    call check(legacy[images]%v(1) == images, 'the data of a stopped image')

    value = 1
    values = 1
    call co_sum(value, stat=status, errmsg=message)
    call expect_stopped('CO_SUM')
    call co_broadcast(values, 1, stat=status, errmsg=message)
    call expect_stopped('CO_BROADCAST')
    sync all (stat=status, errmsg=message)
    call expect_stopped('SYNC ALL')
    allocate (new(1)[*], stat=status)
    call check(status == stat_stopped_image .and. .not. allocated(new), 'ALLOCATE')
    deallocate (old, stat=status)
    call check(status == stat_stopped_image, 'DEALLOCATE')
    event post (posts[images], stat=status)
    call check(status == stat_stopped_image, 'EVENT POST')
    lock (held[1], stat=status)
    call check(status == stat_stopped_image, 'LOCK')

    change team (survivors)
        critical
            value = 1
        end critical
        call co_sum(value)
        call check(value == images - 1, 'a team without it')
    end team
    if (me == 1) then
        event wait (posts, until_count=2, stat=status)
        call check(status == stat_stopped_image, 'EVENT WAIT with nobody left')
        event wait (posts, stat=status)
        call check(status == 0, 'the post that it had made')
        print '(a)', 'PASSED'
    end if

contains

    subroutine expect_stopped(statement)
        character(*), intent(in) :: statement
        call check(status == stat_stopped_image, statement)
        call check(index(message, statement//' needs image') == 1, 'ERRMSG= of '//statement)
    end subroutine
end program
