include $(top_srcdir)/contrib/build/common.am
SUBDIRS = runtimes/coarray
bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
dist_bin_SCRIPTS =
dist_man_MANS =
CLEANFILES =
EXTRA_DIST = quickstart

# Targets of the modules below, for what Automake cannot install by itself.
INSTALL_STEPS =
UNINSTALL_STEPS =

include build/module.am
include commands/run/module.am
include commands/info/module.am
include commands/fabric/module.am
include runtimes/chapel/module.am
include runtimes/upcxx/module.am
include examples/module.am
include bench/module.am

install-data-local: $(INSTALL_STEPS)
uninstall-local: $(UNINSTALL_STEPS)

# The first release's manual gives these paths and targets, which lead into amxtests.
EXTRA_DIST += faults/soak netns softroce
.PHONY: check-faults fault-programs
check-faults fault-programs: all
	$(MAKE) -C ../amxtests $@
