conduit = unix
include $(top_srcdir)/conduits/conduit.am

libconduit_la_SOURCES = unix.c
check_PROGRAMS =

lib_LTLIBRARIES = libgasnet-unix-seq.la libgasnet-unix-par.la
libgasnet_unix_seq_la_SOURCES =
libgasnet_unix_seq_la_LIBADD = $(SEQ_PARTS)
libgasnet_unix_seq_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libgasnet_unix_par_la_SOURCES =
libgasnet_unix_par_la_LIBADD = $(PAR_PARTS)
libgasnet_unix_par_la_LDFLAGS = $(LIBRARY_LDFLAGS)
