# For plenum-run --bind-to. Sets HWLOC_CFLAGS, HWLOC_LIBS, hwloc_summary, and HAVE_HWLOC as a macro
# and a conditional.
AC_DEFUN([PLENUM_HWLOC], [
AC_ARG_WITH([hwloc], [AS_HELP_STRING([--with-hwloc],
                                     [require hwloc, for plenum-run --bind-to (default: detect)])],
            [], [with_hwloc=detect])
AS_CASE([$with_hwloc],
        [no], [plenum_missing="--without-hwloc was given"],
        [yes | detect], [],
        [AC_MSG_ERROR([--with-hwloc takes no folder. Add $with_hwloc/lib/pkgconfig to \
PKG_CONFIG_PATH, or set HWLOC_CFLAGS and HWLOC_LIBS.])])
AS_IF([test "$with_hwloc" != no], [PLENUM_FIND([HWLOC], [hwloc >= 2], [libhwloc-dev], [hwloc-devel])])
AS_IF([test -z "$plenum_missing"],
      [AC_DEFINE([HAVE_HWLOC], [1], [Whether plenum-run can bind ranks.])
       PLENUM_ADD_RUN_PATH([HWLOC_LIBS])],
      [test "$with_hwloc" = yes], [AC_MSG_ERROR([cannot bind ranks: $plenum_missing])])
hwloc_summary=${plenum_missing:+off: }${plenum_missing:-on}
AM_CONDITIONAL([HAVE_HWLOC], [test -z "$plenum_missing"])
])
