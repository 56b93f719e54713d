# Sets PMIX_CFLAGS, PMIX_LIBS and pmix_summary. The user's values of the first two come first, then
# --with-pmix, pkg-config, and last the compiler's own folders: PMIx 3.2 often has no pmix.pc.
AC_DEFUN([PLENUM_PMIX], [
AC_ARG_WITH([pmix], [AS_HELP_STRING([--with-pmix=DIR],
                                    [use the PMIx in DIR/include and DIR/lib or DIR/lib64])],
            [], [with_pmix=yes])
dnl Debian keeps its PMIx in a folder below /usr, which pkg-config knows.
test "${with_pmix%/}" != /usr || test -f /usr/include/pmix.h || with_pmix=yes
AS_CASE([$with_pmix],
        [no], [AC_MSG_ERROR([--without-pmix: Plenum needs PMIx. Leave that option out.])],
        [yes], [],
        [PLENUM_PMIX_IN_FOLDER])
AS_IF([test -n "$PMIX_LIBS"], [: "${PMIX_CFLAGS:= }"])
PKG_CHECK_MODULES([PMIX], [pmix], [], [: "${PMIX_LIBS:=-lpmix}"])
PLENUM_CHECK_PMIX
PLENUM_ADD_RUN_PATH([PMIX_LIBS])
])

AC_DEFUN([PLENUM_PMIX_IN_FOLDER], [
pmix_root=$(cd "$with_pmix" 2>/dev/null && pwd)
test -n "$pmix_root" && test -f "$pmix_root/include/pmix.h" ||
  AC_MSG_ERROR([--with-pmix=$with_pmix has no include/pmix.h. Give the prefix that PMIx is \
installed in, or set PMIX_CFLAGS and PMIX_LIBS.])
test "$pmix_root" = /usr || : "${PMIX_CFLAGS:=-I$pmix_root/include}"
for pmix_folder in "$pmix_root/lib64" "$pmix_root/lib" "$pmix_root"/lib/*-linux-*; do
  if test -f "$pmix_folder/libpmix.so" || test -f "$pmix_folder/libpmix.a"; then
    : "${PMIX_LIBS:=-L$pmix_folder -lpmix}"
  fi
done
test -n "$PMIX_LIBS" ||
  AC_MSG_ERROR([--with-pmix=$with_pmix has no lib/libpmix.so or lib64/libpmix.so. Set PMIX_LIBS.])
])

# The header has the last word on the version, whatever led to it.
AC_DEFUN([PLENUM_CHECK_PMIX], [
pmix_remedy="Install libpmix-dev (Debian, Ubuntu) or pmix-devel (Fedora, RHEL), or name a PMIx \
with --with-pmix=DIR, with PKG_CONFIG_PATH, or with PMIX_CFLAGS and PMIX_LIBS."
plenum_saved_CPPFLAGS=$CPPFLAGS plenum_saved_LIBS=$LIBS
CPPFLAGS="-D_GNU_SOURCE $PMIX_CFLAGS $CPPFLAGS"
AC_MSG_CHECKING([the version of PMIx])
AC_COMPUTE_INT([pmix_version], [PMIX_VERSION_MAJOR * 100 + PMIX_VERSION_MINOR],
               [@%:@include <pmix.h>],
               [AC_MSG_ERROR([there is no usable pmix.h. $pmix_remedy])])
pmix_summary=$((pmix_version / 100)).$((pmix_version % 100))
AC_MSG_RESULT([$pmix_summary])
test "$pmix_version" -ge 302 ||
  AC_MSG_ERROR([this PMIx is $pmix_summary, and Plenum needs 3.2 or later. $pmix_remedy])

dnl A linker with a system root of its own cannot find what PMIx itself needs.
LIBS="-Wl,--allow-shlib-undefined $PMIX_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([@%:@include <pmix.h>], [return PMIx_Initialized();])], [],
               [AC_MSG_ERROR([PMIx cannot be linked with "$PMIX_LIBS"; config.log says why. \
$pmix_remedy])])
CPPFLAGS=$plenum_saved_CPPFLAGS LIBS=$plenum_saved_LIBS
])
