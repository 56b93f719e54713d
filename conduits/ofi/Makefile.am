conduit = ofi
include $(top_srcdir)/conduits/conduit.am
AM_CPPFLAGS += $(OFI_CFLAGS)

# load.c opens libfabric at run time.
libconduit_la_SOURCES = ofi.h ofi.c channel.c fault.c gpu.c gpu.h load.c onesided.c peer.c \
	progress.c provider.c send.c

lib_LTLIBRARIES = libgasnet-ofi-seq.la libgasnet-ofi-par.la
libgasnet_ofi_seq_la_SOURCES =
libgasnet_ofi_seq_la_LIBADD = $(SEQ_PARTS)
libgasnet_ofi_seq_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libgasnet_ofi_par_la_SOURCES =
libgasnet_ofi_par_la_LIBADD = $(PAR_PARTS)
libgasnet_ofi_par_la_LDFLAGS = $(LIBRARY_LDFLAGS)

EXTRA_DIST = probe.m4 variants.sh
