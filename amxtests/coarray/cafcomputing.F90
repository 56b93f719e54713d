! The last image makes no call until the first has used its memory in every way.
program cafcomputing
    use checks
    implicit none
    type box
        integer, pointer :: p(:)
    end type
    type(box) :: b[*]
    type(lock_type) :: guard[*]
    type(event_type) :: posted[*]
    integer, volatile :: released[*]
    integer(atomic_int_kind) :: atom[*]
    integer, target :: unshared(4)
    integer :: row(6)[*], got(3), pair(2) = [5, 1], round, old

    call start()
    b%p => unshared
    do round = 1, 3
        released = 0
        atom = 0
        row = round
        unshared = -round
        sync all
        if (me == 1) then
            got = row(::2)[images]
            call check(all(got == round), 'a get')
            got = b[images]%p(2:4)
            call check(all(got == -round), 'a get through a pointer')
            b[images]%p(1) = round
            row(pair)[images] = 0
            lock (guard[images])
            call atomic_fetch_add(atom[images], 1, old)
            unlock (guard[images])
            event post (posted[images])
            released[images] = 1
            sync memory
        end if
        do while (me == images .and. released == 0)
        end do
        if (me == images) then
            event wait (posted)
            call check(unshared(1) == round .and. atom == 1 .and. sum(row) == 4*round, 'the puts')
        end if
        sync all
    end do
    call finish()
end program
