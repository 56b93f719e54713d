# Each test is compiled once, and linked for every conduit as CONDUIT/TEST.
include $(top_srcdir)/contrib/common.am

SEQ_TESTS =
PAR_TESTS =
REFUSAL_TESTS =
include tests.am

check_PROGRAMS =
check_LIBRARIES = libharness.a
libharness_a_SOURCES = harness.c harness.h apputils.c apputils.h spmd.c spmd.h

# Never built: it makes Automake track and distribute the tests' sources.
EXTRA_LIBRARIES = libtests.a
libtests_a_SOURCES = $(SEQ_TESTS) $(PAR_TESTS) $(REFUSAL_TESTS)

include conformance/module.am

EXTRA_DIST = runner.sh default-variants.sh
check_DATA = run $(LINKED) $(DIRECT)
CLEANFILES = run

LINKED = $(foreach conduit,$(CONDUITS),$(addprefix $(conduit)/,$(libtests_a_SOURCES:.c=)))
mode_of = $(if $(filter $(notdir $1).c,$(PAR_TESTS)),par,seq)
library_of = $(abs_top_builddir)/conduits/$(dir $1)libgasnet-$(subst /,,$(dir $1))-$(call mode_of,$1).la

# Libtool would take ten times as long, and put a shell script in front of every rank.
.SECONDEXPANSION:
$(LINKED): $$(@F).$(OBJEXT) libharness.a $$(call library_of,$$@)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && . $(call library_of,$@) && \
	folder=$(abs_top_builddir)/conduits/$(@D)/.libs && \
	if test -n "$$dlname"; then library="$$folder/$$dlname -Wl,-rpath,$$folder"; \
	else library="$$folder/$$old_library $$dependency_libs"; fi && \
	$(CC) $(AM_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $< libharness.a $$library -lm

run: Makefile
	$(AM_V_GEN)printf '%s\n' '#!/usr/bin/env bash' \
		"source_dir='$(abs_top_srcdir)'" "build_dir='$(abs_top_builddir)'" \
		'conduits=($(CONDUITS))' 'seq_tests=(conformance $(SEQ_TESTS:.c=))' \
		'par_tests=($(PAR_TESTS:.c=))' \
		'refusal_tests=(nonconformance $(REFUSAL_TESTS:.c=))' \
		'source "$$source_dir/amxtests/runner.sh"' \
		>$@ && chmod +x $@

# "make programs" builds everything that ./run needs here. RUNFLAGS holds options for ./run.
.PHONY: programs
programs: $(check_DATA)

check-local: programs
	@./run $(RUNFLAGS)

clean-local:
	rm -rf $(CONDUITS)
