conduit = smp
include $(top_srcdir)/conduits/conduit.am

libconduit_la_SOURCES = smp.c ring.h
check_PROGRAMS = tests/test_ring
tests_test_ring_CFLAGS = $(AM_CFLAGS) $(TSAN_CFLAGS)
EXTRA_DIST = variants.sh tests/model_ring.c

if SMP_LIBRARIES
lib_LTLIBRARIES = libgasnet-smp-seq.la libgasnet-smp-par.la
endif
libgasnet_smp_seq_la_SOURCES =
libgasnet_smp_seq_la_LIBADD = $(SEQ_PARTS)
libgasnet_smp_seq_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libgasnet_smp_par_la_SOURCES =
libgasnet_smp_par_la_LIBADD = $(PAR_PARTS)
libgasnet_smp_par_la_LDFLAGS = $(LIBRARY_LDFLAGS)
