! SYNC IMAGES, SYNC MEMORY, events, locks, CRITICAL and atomics.
program cafsync
    use checks
    implicit none
    integer :: counter[*], mail[*]

    call start()
    call sync_images()
    call events()
    call unawaited_posts()
    call exclusion()
    call lock_errors()
    call atomics()
    call finish()

contains

    subroutine sync_images()
        integer :: round, status, i
        character(80) :: message
        do round = 1, scaled(200)
            if (me == 1) then
                do i = 1, images
                    mail[i] = round
                end do
                sync images (*)
                sync images (*)
            else
                sync images (1)
                call check(mail == round, 'a put before SYNC IMAGES')
                sync images (1)
            end if
        end do
        sync images ([me, me], stat=status, errmsg=message)
        call check(status > 0 .and. index(message, 'twice') > 0, 'an image named twice')
        sync images (images + 1, stat=status, errmsg=message)
        call check(status > 0 .and. index(message, 'there is no image') > 0, 'a bad image')
        message = 'as it was'
        sync memory (stat=status, errmsg=message)
        call check(status == 0 .and. message == 'as it was', 'STAT= after success')
    end subroutine

    subroutine events()
        type(event_type), allocatable :: posts(:)[:]
        integer :: round, count
        allocate (posts(3)[*])
        do round = 1, scaled(200)
            mail[next] = round
            event post (posts(1)[next])
            event wait (posts(1))
            call check(mail == round, 'a put before EVENT POST')
            event post (posts(2)[previous])
            event wait (posts(2))
        end do
        event post (posts(3)[1])
        event post (posts(3)[1])
        if (me == 1) event wait (posts(3), until_count=2*images - 1)
        do while (me == 1)
            call event_query(posts(3), count)
            if (count /= 0) exit
        end do
        if (me == 1) call check(count == 1, 'the posts that are left')
    end subroutine

    ! None may land late, in memory that has been given to another coarray.
    subroutine unawaited_posts()
        type(event_type), allocatable :: posts[:]
        integer :: round, i, count
        do round = 1, scaled(200)
            allocate (posts[*])
            do i = 1, 10
                event post (posts[images])
            end do
            sync all
            call event_query(posts, count)
            call check(count == merge(10*images, 0, me == images), 'posts before SYNC ALL')
            deallocate (posts)
        end do
    end subroutine

    ! In one statement, gfortran 15 would read this image's variable.
    subroutine increment(variable, image)
        integer, intent(inout) :: variable[*]
        integer, intent(in) :: image
        integer :: old
        old = variable[image]
        variable[image] = old + 1
    end subroutine

    subroutine increment_alone()
        critical
            call increment(mail, images)
        end critical
    end subroutine

    subroutine exclusion()
        type(lock_type), save :: locks(2)[*]
        integer :: round
        logical :: acquired
        counter = 0
        mail = 0
        sync all
        do round = 1, scaled(200)
            acquired = .false.
            if (mod(round + me, 3) == 0) lock (locks(2)[images], acquired_lock=acquired)
            if (.not. acquired) lock (locks(2)[images])
            call increment(counter, 1)
            call increment_alone() ! it waits for one lock while it holds another
            unlock (locks(2)[images])
            call increment_alone()
        end do
        sync all
        call check(counter[1] == images*scaled(200), 'LOCK')
        call check(mail[images] == 2*images*scaled(200), 'CRITICAL')
    end subroutine

    subroutine lock_errors()
        type(lock_type), allocatable :: own[:]
        integer :: status
        logical :: acquired
        character(80) :: message
        allocate (own[*])
        unlock (own, stat=status, errmsg=message)
        call check(status == stat_unlocked .and. index(message, 'no image holds') > 0, 'unlocked')
        lock (own)
        lock (own, stat=status)
        call check(status == stat_locked, 'STAT_LOCKED')
        sync all
        if (images > 1) then
            lock (own[next], acquired_lock=acquired, stat=status)
            call check(status == 0 .and. .not. acquired, 'a lock that another image holds')
            unlock (own[next], stat=status)
            call check(status == stat_locked_other_image, 'STAT_LOCKED_OTHER_IMAGE')
        end if
        sync all
        unlock (own)
    end subroutine

    subroutine atomics()
        integer(atomic_int_kind), save :: words(4)[*]
        logical(atomic_logical_kind), save :: ready[*]
        integer :: round, old, tickets
        logical :: seen
        words = [0, 0, -1, 0]
        ready = .false.
        tickets = 0
        sync all
        do round = 1, scaled(100)
            call atomic_fetch_add(words(1)[1], 1, old)
            tickets = tickets + old
        end do
        call atomic_or(words(2)[1], 3*4**(me - 1))
        call atomic_fetch_xor(words(2)[1], 4**(me - 1), old)
        call check(btest(old, 2*me - 2), 'ATOMIC_FETCH_XOR')
        call atomic_and(words(3)[1], not(2**me))
        call atomic_cas(words(4)[1], old, 0, me)
        call co_sum(tickets)
        call check(tickets == images*scaled(100)*(images*scaled(100) - 1)/2, 'ATOMIC_FETCH_ADD')
        sync all
        call check(words(2)[1] == 2*(4**images - 1)/3, 'ATOMIC_OR')
        call check(words(3)[1] == not(2**(images + 1) - 2), 'ATOMIC_AND')
        call check(words(4)[1] == merge(me, old, old == 0), 'ATOMIC_CAS')

        sync all
        mail[next] = -me
        sync memory
        call atomic_define(ready[next], .true.)
        seen = .false.
        do while (.not. seen)
            call atomic_ref(seen, ready)
        end do
        sync memory
        call check(mail == -previous, 'a put before SYNC MEMORY')
    end subroutine
end program
