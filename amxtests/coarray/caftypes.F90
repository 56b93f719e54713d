! Conversions of type and kind, strings, and derived types without pointers.
program caftypes
    use checks
    implicit none
    integer, parameter :: wide = selected_char_kind('ISO_10646'), quad = selected_real_kind(30)
    integer, parameter :: int128 = selected_int_kind(30)

    call start()
    call numbers()
    call strings()
    call structures()
    call fixed_components()
    call finish()

contains

    subroutine numbers()
        integer(int8), save :: tiny(4)[*]
        integer(int128), save :: huge_one[*]
        real(real32), save :: single(4)[*]
        real(quad), save :: precise[*]
        complex(real64), save :: pairs(4)[*]
        logical(int8), save :: flags(2)[*]
        real(real64) :: double(4)
        complex(real32) :: pair(4)
        integer(int64) :: long(4)
        logical :: truth(2)

        double = [-1.75, 2.5, 100., real(me)]
        long = [2_int64**60 + 1, -3_int64, 0_int64, 7_int64]
        truth = [.true., .false.]
        pairs = (9, 9)
        sync all
        tiny(:)[next] = double
        single(4:1:-1)[next] = double
        pairs(1:2)[next] = long(2:3)
        huge_one[next] = long(1)
        precise[next] = long(1)
        flags(:)[next] = truth
        sync all
        call check(all(tiny == [-1, 2, 100, previous]), 'real to integer')
        call check(all(nint(single*4) == [4*previous, 400, 10, -7]), 'real(8) to real(4)')
        call check(all(nint(pairs%re) == [-3, 0, 9, 9]), 'integer to complex')
        call check(all(nint(pairs%im) == [0, 0, 9, 9]), 'its imaginary parts')
        call check(huge_one == long(1) .and. int(precise, int64) == long(1), 'the widest kinds')
        call check(logical(flags(1) .and. .not. flags(2)), 'logicals')
        long = tiny(:)[next]
        call check(all(long == [-1, 2, 100, me]), 'a get that widens')
        pair = pairs(:)[next]
        call check(all(nint(pair%re + pair%im) == [-3, 0, 18, 18]), 'complex(8) to complex(4)')
        double = pairs(:)[next]
        call check(all(nint(double) == [-3, 0, 9, 9]), 'complex to real')
    end subroutine

    subroutine strings()
        character(6), save :: word[*], words(3)[*]
        character(4, wide), save :: letters[*]
        character(3) :: short, shorts(3)
        character(9) :: long

        short = 'ab'//achar(iachar('0') + me)
        long = 'abcdefghi'
        shorts = ['one', 'two', 'six']
        word = '######'
        sync all
        word[next] = short
        words(3:1:-1)[next] = shorts
        words(2)[next] = long
        letters[next] = short
        sync all
        call check(word == 'ab'//achar(iachar('0') + previous), 'a put that pads')
        call check(all(words == ['six   ', 'abcdef', 'one   ']), 'strings in an array')
        call check(letters == wide_'ab'//achar(iachar('0') + previous, wide), 'a put that widens')
        long = word[next]
        call check(long == short, 'a get that pads')
        shorts = words(:)[next]
        call check(all(shorts == ['six', 'abc', 'one']), 'a get that cuts')
        long = letters[next]
        call check(long == short, 'a get that narrows')
    end subroutine

    subroutine structures()
        type particle
            real(real64) :: place(12)
            integer :: id
        end type
        type(particle), save :: swarm(4)[*]
        type(particle) :: two(2)
        integer :: i

        swarm = [(particle(i, 10*me + i), i=1, 4)]
        sync all
        two = swarm(1:3:2)[next]
        call check(all(two%id == [1, 3] + 10*next), 'a get of structures')
        call check(nint(swarm(2)[next]%place(7)) == 2, 'a get of a component')
        sync all
        swarm(4)[next] = swarm(2)[me]
        swarm(1)[next]%id = -me
        sync all
        call check(all(nint(swarm(4)%place) == 2) .and. swarm(4)%id == 10*previous + 2, 'a copy')
        call check(swarm(1)%id == -previous, 'a put to a component')
    end subroutine

    subroutine fixed_components()
        type record
            character(8) :: name
            integer :: from_zero(0:3)
        end type
        type(record), save :: r[*]
        integer :: got(4)
        r = record('########', [1, 2, 3, 4]*me)
        sync all
        got = r[next]%from_zero
        call check(all(got == [1, 2, 3, 4]*next), 'a component whose bounds start at 0')
        r[next]%name = 'xy'
        sync all
        call check(r%name == 'xy', 'a put that pads a component')
    end subroutine
end program
