conduit = ibv
include $(top_srcdir)/conduits/conduit.am
AM_CPPFLAGS += $(IBVERBS_CFLAGS)

libconduit_la_SOURCES = ibv.h ibv.c channel.c connect.c device.c fault.c gpu.c gpu.h link.c \
	locked.c message.c onesided.c paging.c partition.c port.c progress.c rails.c reach.c receive.c \
	region.c send.c sizes.c stripe.c trial.c
libconduit_la_LIBADD = $(IBVERBS_LIBS)

lib_LTLIBRARIES = libgasnet-ibv-seq.la libgasnet-ibv-par.la
libgasnet_ibv_seq_la_SOURCES =
libgasnet_ibv_seq_la_LIBADD = $(SEQ_PARTS)
libgasnet_ibv_seq_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libgasnet_ibv_par_la_SOURCES =
libgasnet_ibv_par_la_LIBADD = $(PAR_PARTS)
libgasnet_ibv_par_la_LDFLAGS = $(LIBRARY_LDFLAGS)

# The unit tests bring their own libibverbs and their own job.
check_LIBRARIES = tests/libfake.a
tests_libfake_a_SOURCES = tests/fake.h tests/fake_device.c tests/fake_gpu.c tests/fake_queues.c \
	tests/fake_job.c
check_PROGRAMS = tests/test_channels tests/test_faults tests/test_gpu tests/test_ports \
	tests/test_rails tests/test_setup tests/test_traffic
LDADD += $(libconduit_la_OBJECTS) tests/libfake.a $(CMOCKA_LIBS)

EXTRA_DIST = probe.m4 variants.sh
