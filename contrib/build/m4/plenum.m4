# Autoconf clears away core dumps with "rm -f core". On our folder of that name this complains, and
# skips the rest of the cleaning.
AC_DEFUN([PLENUM_SPARE_CORE], [
rm() {
  AS_IF([test "$[]1 $[]2" = "-f core" && test -d core], [shift 2; set -- -f "$[]@"])
  command rm "$[]@"
}
])

# PLENUM_FIND(PREFIX, MODULE, DEBIAN_PACKAGE, FEDORA_PACKAGE) sets PREFIX_CFLAGS and PREFIX_LIBS,
# or else plenum_missing to the reason and the remedy.
AC_DEFUN([PLENUM_FIND], [
plenum_missing=
PKG_CHECK_MODULES([$1], [$2], [], [plenum_missing="pkg-config finds no '$2'. \
Install $3 (Debian, Ubuntu) or $4 (Fedora, RHEL), or set PKG_CONFIG_PATH."])
])

# PLENUM_ADD_RUN_PATH(VARIABLE) lets libraries and programs find at run time what its -L options
# find. It takes LDFLAGS, since Libtool hands on no run path from a convenience library.
AC_DEFUN([PLENUM_ADD_RUN_PATH], [
for plenum_word in $$1; do
  AS_CASE([$cross_compiling:$plenum_word], [no:-L/*], [plenum_folder=${plenum_word@%:@-L}], [continue])
  AS_CASE([" $sys_lib_dlsearch_path_spec /lib64 /usr/lib64 "], [*" $plenum_folder "*], [continue])
  AS_CASE([" $LDFLAGS "], [*" -Wl,-rpath,$plenum_folder "*], [continue])
  LDFLAGS="${LDFLAGS:+$LDFLAGS }-Wl,-rpath,$plenum_folder"
done
])

# PLENUM_FIND for a conduit's probe.m4.
AC_DEFUN([PLENUM_CONDUIT_NEEDS], [
PLENUM_FIND($@)
conduit_missing=$plenum_missing
PLENUM_ADD_RUN_PATH([$1_LIBS])
])

# Sets the conditional HAVE_CMOCKA, and CHECK_REFUSAL to what "make check" says without it.
AC_DEFUN([PLENUM_UNIT_TESTS], [
AC_ARG_ENABLE([tests], [AS_HELP_STRING([--enable-tests],
                                       [require cmocka, for "make check" (default: detect)])])
AS_IF([test "$enable_tests" = no], [plenum_missing="--disable-tests was given. Leave it out."],
      [PLENUM_FIND([CMOCKA], [cmocka], [libcmocka-dev], [libcmocka-devel])])
AS_IF([test -n "$plenum_missing" && test "$enable_tests" = yes],
      [AC_MSG_ERROR([cannot build the tests: $plenum_missing])])
for plenum_word in $CMOCKA_LIBS; do
  AS_CASE([$plenum_word], [-L/*], [CMOCKA_LIBS="$CMOCKA_LIBS -R${plenum_word@%:@-L}"])
done
AC_SUBST([CHECK_REFUSAL], [$plenum_missing])
AM_CONDITIONAL([HAVE_CMOCKA], [test -z "$CHECK_REFUSAL"])
])

# Sets GFORTRAN. The coarray libraries are C, and only their tests need it.
AC_DEFUN([PLENUM_GFORTRAN], [
AC_ARG_VAR([GFORTRAN], [gfortran 12 to 16, for the tests of coarrays])
AS_IF([test "$cross_compiling" = no], [AC_CHECK_PROG([GFORTRAN], [gfortran], [gfortran])])
])

# Sets WARNING_CFLAGS, PLENUM_DEBUG and TSAN_CFLAGS, and the conditional HAVE_TSAN.
AC_DEFUN([PLENUM_COMPILER_OPTIONS], [
AC_ARG_ENABLE([debug], [AS_HELP_STRING([--enable-debug], [check internal assertions])],
              [], [enable_debug=no])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_debug" = yes], [PLENUM_DEBUG=1], [PLENUM_DEBUG=0])
WARNING_CFLAGS="-Wall -Wextra -Wshadow"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([PLENUM_DEBUG])
AC_SUBST([WARNING_CFLAGS])
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

AC_CACHE_CHECK([whether ThreadSanitizer works with these flags], [plenum_cv_tsan], [
  plenum_saved_CFLAGS=$CFLAGS
  CFLAGS="$CFLAGS -fsanitize=thread"
  AC_RUN_IFELSE([AC_LANG_PROGRAM([], [])], [plenum_cv_tsan=yes], [plenum_cv_tsan=no],
                [plenum_cv_tsan=no])
  CFLAGS=$plenum_saved_CFLAGS])
AS_IF([test "$plenum_cv_tsan" = yes], [TSAN_CFLAGS=-fsanitize=thread])
AC_SUBST([TSAN_CFLAGS])
AM_CONDITIONAL([HAVE_TSAN], [test "$plenum_cv_tsan" = yes])
])

# Sets PLENUM_SEGMENT_MODE to the mode of clients that choose none.
AC_DEFUN([PLENUM_SEGMENT_DEFAULT], [
PLENUM_SEGMENT_MODE=
m4_foreach([mode], [fast, large, everything], [
AC_ARG_ENABLE([segment-]mode, [AS_HELP_STRING([--enable-segment-]mode,
              [make GASNET_SEGMENT_]m4_toupper(mode)[ the mode of clients that choose none])])
AS_IF([test "$enable_segment_[]mode" = yes], [
  AS_IF([test -n "$PLENUM_SEGMENT_MODE"], [AC_MSG_ERROR([give only one --enable-segment option. It sets a default: every install serves all three modes.])])
  PLENUM_SEGMENT_MODE=m4_toupper(mode)])
])
AS_IF([test "$PLENUM_SEGMENT_MODE:$enable_segment_fast" = :no],
      [AC_MSG_ERROR([--disable-segment-fast leaves no default. Give --enable-segment-large or --enable-segment-everything.])])
AC_SUBST([PLENUM_SEGMENT_MODE], [${PLENUM_SEGMENT_MODE:-FAST}])
])

# Sets PLENUM_CUDA and the conditional HAVE_CUDA. There is nothing to look for: the driver is loaded
# at run time. So GASNet's "probe" means yes, as its --enable-memory-kinds does.
AC_DEFUN([PLENUM_MEMORY_KINDS], [
AC_ARG_ENABLE([memory-kinds], [AS_HELP_STRING([--enable-memory-kinds], [every kind of device memory])],
              [], [enable_memory_kinds=no])
AC_ARG_ENABLE([kind-cuda-uva], [AS_HELP_STRING([--enable-kind-cuda-uva],
                                               [put and get on CUDA device memory (default: off)])],
              [], [enable_kind_cuda_uva=$enable_memory_kinds])
AS_CASE([$enable_kind_cuda_uva],
        [yes | probe], [PLENUM_CUDA=1 cuda_summary=on],
        [no], [PLENUM_CUDA=0 cuda_summary="off: --enable-kind-cuda-uva was not given"],
        [AC_MSG_ERROR([--enable-kind-cuda-uva and --enable-memory-kinds take yes, no or probe, not '$enable_kind_cuda_uva'. Plenum needs no CUDA toolkit.])])
AC_SUBST([PLENUM_CUDA])
AM_CONDITIONAL([HAVE_CUDA], [test "$PLENUM_CUDA" = 1])
])

# PLENUM_CONDUIT(NAME [, off]) builds conduits/NAME; with "off", only on request. That folder's
# probe.m4, if there is one, looks for what the conduit needs, and sets conduit_missing to the
# reason and the remedy if it is absent.
AC_DEFUN([PLENUM_CONDUIT], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--enable-$1],
                                    [build the $1 conduit (default: ]m4_default([$2], [detect])[)])],
              [], [enable_$1=m4_default([$2], [detect])])
conduit_missing=
AS_IF([test "$enable_$1" = no], [conduit_missing="--disable-$1 was given"],
      [test "$enable_$1" = off], [conduit_missing="--enable-$1 was not given"],
      [: Autoconf 2.69 would leave this branch empty.
       m4_sinclude([conduits/$1/probe.m4])])
AS_IF([test -z "$conduit_missing"], [CONDUITS="${CONDUITS:+$CONDUITS }$1"
                                     m4_if([$1], [smp], [], [NETWORK_DIRS="$NETWORK_DIRS conduits/$1"])],
      [test "$enable_$1" = yes], [AC_MSG_ERROR([cannot build the $1 conduit: $conduit_missing])])
conduit_summary="$conduit_summary
  $1 conduit: ${conduit_missing:+off: }${conduit_missing:-on}"
ALL_CONDUIT_DIRS="$ALL_CONDUIT_DIRS conduits/$1"
AC_SUBST([CONDUITS])
AC_SUBST([NETWORK_DIRS])
AC_SUBST([ALL_CONDUIT_DIRS])
AC_CONFIG_FILES([conduits/$1/Makefile])
])

AC_DEFUN([PLENUM_SUMMARY], [
AC_MSG_NOTICE([

Plenum $PACKAGE_VERSION$conduit_summary
  CUDA device memory: $cuda_summary
  PMIx: $pmix_summary
  binding with hwloc: $hwloc_summary
  plenum-fabric --compare: $jansson_summary
  default segment mode: GASNET_SEGMENT_$PLENUM_SEGMENT_MODE
  internal assertions: $enable_debug
  make check: ${CHECK_REFUSAL:+off: }${CHECK_REFUSAL:-on}
  unit tests under ThreadSanitizer: $plenum_cv_tsan
  prefix: $prefix
])
AS_IF([test -z "$CONDUITS"], [AC_MSG_ERROR([every conduit is off. Enable one, as with --enable-smp.])])
])
