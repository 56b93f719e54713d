conduit = udp
include $(top_srcdir)/conduits/conduit.am

PROTOCOL = congestion.c congestion.h halves.h inbound.c mailbox.c mailbox.h outbound.c pool.c pool.h \
	protocol.c protocol.h wire.c wire.h
libconduit_la_SOURCES = $(PROTOCOL) channel.c channel.h kernel.h liveness.c liveness.h \
	options.c options.h port.c port.h socket.c socket.h udp.c
EXTRA_DIST = variants.sh tests/fuzz_packets.c

check_PROGRAMS = tests/test_port tests/test_simulation
tests_test_port_LDADD = libconduit.la $(CORE_LIB) $(LDADD)
tests_test_simulation_SOURCES = tests/test_simulation.c tests/world.c tests/world.h \
	tests/cubic.c tests/cubic.h tests/memory.c
tests_test_simulation_LDADD = libconduit.la $(LDADD) -lm

lib_LTLIBRARIES = libgasnet-udp-seq.la libgasnet-udp-par.la
libgasnet_udp_seq_la_SOURCES =
libgasnet_udp_seq_la_LIBADD = $(SEQ_PARTS)
libgasnet_udp_seq_la_LDFLAGS = $(LIBRARY_LDFLAGS)
libgasnet_udp_par_la_SOURCES =
libgasnet_udp_par_la_LIBADD = $(PAR_PARTS)
libgasnet_udp_par_la_LDFLAGS = $(LIBRARY_LDFLAGS)

# "make fuzz" needs clang and its libFuzzer. An input that fails is left in this folder.
FUZZ_CC = clang
FUZZ_SECONDS = 30
CLEANFILES += fuzz_packets

fuzz_packets: tests/fuzz_packets.c tests/memory.c $(PROTOCOL)
	$(AM_V_CC)$(FUZZ_CC) -std=c11 -O1 -g -I$(srcdir) $(AM_CPPFLAGS) $(WARNING_CFLAGS) \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $@ $(filter %.c,$^)

.PHONY: fuzz
fuzz: fuzz_packets
	./fuzz_packets -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_final_stats=1
