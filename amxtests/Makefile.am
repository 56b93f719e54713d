# Each test is compiled once, and linked for every conduit as CONDUIT/TEST.
include $(top_srcdir)/contrib/build/common.am

SEQ_TESTS =
PAR_TESTS =
REFUSAL_TESTS =
include tests.am

check_PROGRAMS =
EXTRA_PROGRAMS =
check_LIBRARIES = libharness.a
libharness_a_SOURCES = harness.c harness.h apputils.c apputils.h spmd.c spmd.h

# Never built: it makes Automake track and distribute the tests' sources.
EXTRA_LIBRARIES = libtests.a
libtests_a_SOURCES = $(SEQ_TESTS) $(PAR_TESTS) $(REFUSAL_TESTS)

EXTRA_DIST = runner.sh default-variants.sh
check_DATA = $(RUNNER_NEEDS)
RUNNER_NEEDS = run $(LINKED) $(DIRECT) $(CONDUIT_JOBS) $(COARRAY_JOBS) $(DEVICE_JOBS) \
	$(filter %-ibv,$(FAULT_BINARIES))
CLEANFILES = run

# Suites that "make check" runs before ./run.
CHECK_STEPS =

# Beside the real conduits, one that exists only for the tests.
TESTED_CONDUITS = $(CONDUITS) late
folder_of = $(if $(filter late,$1),rigs,$(top_builddir)/conduits)/$1
tested_library = $(call folder_of,$1)/libgasnet-$1-$2.la

# $(call find_library,CONDUIT,MODE) sets $library to the words that link it. Libtool would take ten
# times as long, and put a shell script in front of every rank.
find_library = $(call find_archive,$(call tested_library,$1,$2))
find_archive = . $1 && folder=$(abspath $(dir $1))/.libs && \
	if test -n "$$dlname"; then library="$$folder/$$dlname -Wl,-rpath,$$folder"; \
	else library="$$folder/$$old_library $$dependency_libs"; fi
LINK_JOB = $(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@

include coarray/module.am
include devices/module.am
include conformance/module.am
include conduits/module.am
include fabric/module.am
include faults/module.am
include install/module.am
include rigs/module.am
include rigs/late/module.am
include rigs/cuda/module.am
include rigs/strict/module.am
include scale/module.am

LINKED = $(foreach conduit,$(TESTED_CONDUITS),$(addprefix $(conduit)/,$(libtests_a_SOURCES:.c=)))
mode_of = $(if $(filter $(notdir $1).c,$(PAR_TESTS)),par,seq)

.SECONDEXPANSION:
$(LINKED): $$(@F).$(OBJEXT) libharness.a $$(call tested_library,$$(@D),$$(call mode_of,$$@))
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(call find_library,$(@D),$(call mode_of,$@)) && \
	$(LINK_JOB) $< libharness.a $$library -lm

run: Makefile
	$(AM_V_GEN)printf '%s\n' '#!/usr/bin/env bash' \
		"source_dir='$(abs_top_srcdir)'" "build_dir='$(abs_top_builddir)'" \
		'conduits=($(TESTED_CONDUITS))' 'seq_tests=($(SEQ_TESTS:.c=))' \
		'par_tests=(conformance $(PAR_TESTS:.c=))' \
		'refusal_tests=($(REFUSAL_TESTS:.c=))' \
		'coarray_tests=($(if $(coarray_interface),$(COARRAY_TESTS)))' \
		'device_tests=($(DEVICE_NAMES))' \
		'source "$$source_dir/amxtests/runner.sh"' \
		>$@ && chmod +x $@

# "make programs" builds everything that ./run needs here. RUNFLAGS holds options for ./run.
.PHONY: programs
programs: $(noinst_PROGRAMS) $(RUNNER_NEEDS)

check-local: programs $(CHECK_STEPS)
	@./run $(RUNFLAGS)

clean-local:
	rm -rf $(TESTED_CONDUITS)
