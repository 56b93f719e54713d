# gfortran's coarray library: one for each of its interfaces, and each for every conduit.
include $(top_srcdir)/contrib/build/common.am

# A client, which sees only the installed headers. Its objects must not name the C compiler, since
# compiler.c looks for the Fortran compiler's name.
IS_CLIENT = yes
AM_CPPFLAGS += -fno-ident
AM_CFLAGS += -fvisibility=hidden
LIBRARY_LDFLAGS = $(COARRAY_WRAPS) -version-info 0:0:0 -Wl,-z,nodelete

noinst_LTLIBRARIES = libcommon.la
libcommon_la_SOURCES = gfortran.h atomic.c call.c call.h coarray.c coarray.h collective.c \
	collective.h compiler.c compiler.h component.c component.h convert.c heap.c heap.h huddle.c huddle.h \
	job.c job.h \
	life.c lock.c operator.c operator.h puts.c puts.h random.c random.h section.c section.h \
	segment.c segment.h stopped.c stopped.h sync.c sync.h team.c team.h
ACCESSORS = accessor.c accessor.h by_accessor.c by_accessor.h guard.c guard.h

lib_LTLIBRARIES = libplenum-caf12.la libplenum-caf15.la libplenum-caf16.la
libplenum_caf12_la_SOURCES = before16.c by_offset.c by_reference.c remote.c \
	remote.h subscript.h
libplenum_caf12_la_LIBADD = libcommon.la
libplenum_caf12_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libplenum_caf15_la_SOURCES = version15.c before16.c $(ACCESSORS)
libplenum_caf15_la_LIBADD = libcommon.la
libplenum_caf15_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libplenum_caf16_la_SOURCES = version16.c $(ACCESSORS)
libplenum_caf16_la_LIBADD = libcommon.la
libplenum_caf16_la_LDFLAGS = $(LIBRARY_LDFLAGS)

check_PROGRAMS = tests/test_heap tests/test_section
tests_test_heap_SOURCES = tests/test_heap.c heap.c
tests_test_heap_CFLAGS = $(AM_CFLAGS)
tests_test_section_SOURCES = tests/test_section.c section.c convert.c
tests_test_section_CFLAGS = $(AM_CFLAGS)

# contrib/build/describe-coarrays installs the wrapper.
EXTRA_DIST = plenum-caf.in
dist_man_MANS = plenum-caf.1
