! Teams: indices, collectives and coarrays within them.
program cafteams
    use checks
    implicit none
    type(team_type) :: parity
    integer :: who[*], side, round

    call start()
    who = me
    side = 2 - mod(me, 2)
    do round = 1, scaled(20)
        form team (side, parity)
        change team (parity)
            call within_parity()
        end team
    end do
    call check(team_number() == -1 .and. team_number(parity) == side, 'TEAM_NUMBER')
    sync team (parity)
    call heap_stays_symmetric()
#if __GNUC__ >= 15
    call selectors()
#endif
#if __GNUC__ >= 16
    call new_indices()
#endif
    call finish()

contains

    subroutine within_parity()
        type(team_type) :: alone
        type(event_type), save :: posted[*]
        integer :: size, sum
        size = (images + 2 - side)/2
        call check(num_images() == size .and. this_image() == (me + 1)/2, 'the indices in a team')
        call check(who[size] == 2*size - 2 + side, 'a coindex in a team')
        sum = me
        call co_sum(sum)
        call check(sum == size*(size - 1 + side), 'CO_SUM in a team')
        event post (posted[1])
        if (this_image() == 1) event wait (posted, until_count=size)
        ! The two teams must not wait for each other.
        if (side == 1) sync images (*)
        if (side == 2) sync all
        form team (this_image(), alone)
        change team (alone)
            call check(num_images() == 1 .and. who[1] == me, 'a team within a team')
            sync team (parity)
        end team
    end subroutine

    subroutine heap_stays_symmetric()
        integer, allocatable :: inner(:)[:], outer(:)[:]
        change team (parity)
            allocate (inner(1000*side)[*], source=me)
            call check(inner(1000*side)[1] == side, 'a coarray of a team')
        end team
        call check(.not. allocated(inner), 'END TEAM deallocates')
        allocate (outer(10)[*], source=me)
        call check(outer(10)[next] == next, 'a coarray after END TEAM')
    end subroutine

#if __GNUC__ >= 15
    subroutine selectors()
        type(team_type) :: all_again
        integer :: value, status
        form team (1, all_again)
        change team (all_again)
            form team (side, parity)
            change team (parity)
                call check(who[next, team=all_again] == next, 'TEAM=')
                call check(who[1, team_number=min(2, images)] == min(2, images), 'TEAM_NUMBER=')
                value = who[1, team_number=3, stat=status]
                call check(status > 0, 'a bad TEAM_NUMBER=')
            end team
        end team
    end subroutine
#endif

#if __GNUC__ >= 16
    subroutine new_indices()
        type(team_type) :: reversed
        integer :: place
        ! gfortran assumes that FORM TEAM leaves these as they are.
        integer, volatile :: status
        character(100), volatile :: message
        place = images + 1 - me
        form team (7, reversed, new_index=place)
        change team (reversed)
            call check(this_image() == place .and. who[1] == images, 'NEW_INDEX=')
            call check(this_image(get_team(parent_team)) == me, 'GET_TEAM')
            call check(num_images(get_team(initial_team)) == images, 'NUM_IMAGES of a team')
        end team
        form team (me, reversed, new_index=1)
        call check(num_images(reversed) == 1, 'a constant NEW_INDEX=')
        place = 2
        form team (me, reversed, new_index=place, stat=status, errmsg=message)
        call check(status > 0 .and. index(message, 'NEW_INDEX 2') > 0, 'a bad NEW_INDEX=')
    end subroutine
#endif
end program
