AC_PREREQ([2.69])
AC_INIT([Plenum], [0.1.0], [], [plenum])
AC_CONFIG_SRCDIR([core/conduit.h])
AC_CONFIG_AUX_DIR([contrib/build/aux])
AC_CONFIG_MACRO_DIRS([contrib/build/m4])
AC_CONFIG_HEADERS([core/config.h])
PLENUM_SPARE_CORE
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
: "${ARFLAGS=cr}" "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS])
AM_PROG_AR
LT_INIT([pic-only])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg.m4 is missing. Install pkg-config.])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing. Install the package pkg-config.])])

dnl Before 2.34, glibc kept these in libraries of their own.
AC_SEARCH_LIBS([dlopen], [dl])
AC_SEARCH_LIBS([timer_create], [rt])

PLENUM_PMIX
PLENUM_HWLOC
m4_include([contrib/commands/fabric/jansson.m4])
PLENUM_UNIT_TESTS
PLENUM_GFORTRAN
PLENUM_COMPILER_OPTIONS
PLENUM_SEGMENT_DEFAULT
PLENUM_MEMORY_KINDS

PLENUM_CONDUIT([smp])
PLENUM_CONDUIT([udp])
PLENUM_CONDUIT([ibv])
PLENUM_CONDUIT([ofi])
PLENUM_CONDUIT([unix], [off])

AM_CONDITIONAL([SMP_LIBRARIES], [test "$enable_smp" != no])
AM_CONDITIONAL([HAVE_OFI], [echo " $CONDUITS " | grep -q " ofi "])

AC_CONFIG_FILES([Makefile core/Makefile core/include/gasnet_config.h extended/Makefile
                 amxtests/Makefile contrib/Makefile contrib/runtimes/coarray/Makefile])
AC_OUTPUT
PLENUM_SUMMARY
