# For plenum-fabric --compare. Sets JANSSON_CFLAGS, JANSSON_LIBS, jansson_summary, and the
# conditional HAVE_JANSSON.
AC_ARG_WITH([jansson], [AS_HELP_STRING([--with-jansson],
                                       [require Jansson, for plenum-fabric --compare (default: detect)])],
            [], [with_jansson=detect])
AS_CASE([$with_jansson],
        [no], [plenum_missing="--without-jansson was given"],
        [yes | detect], [],
        [AC_MSG_ERROR([--with-jansson takes no folder. Add $with_jansson/lib/pkgconfig to \
PKG_CONFIG_PATH, or set JANSSON_CFLAGS and JANSSON_LIBS.])])
AS_IF([test "$with_jansson" != no],
      [PLENUM_FIND([JANSSON], [jansson >= 2.7], [libjansson-dev], [jansson-devel])])
AS_IF([test -z "$plenum_missing"], [PLENUM_ADD_RUN_PATH([JANSSON_LIBS])],
      [test "$with_jansson" = yes], [AC_MSG_ERROR([cannot compare runs: $plenum_missing])])
jansson_summary=${plenum_missing:+off: }${plenum_missing:-on}
AM_CONDITIONAL([HAVE_JANSSON], [test -z "$plenum_missing"])
