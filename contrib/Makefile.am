include $(top_srcdir)/contrib/common.am
bin_PROGRAMS =
check_PROGRAMS =
check_LIBRARIES =
noinst_PROGRAMS =
noinst_LIBRARIES =
dist_bin_SCRIPTS =
dist_man_MANS =
CLEANFILES =
EXTRA_DIST = quickstart

# Targets of the modules below, for what Automake cannot install by itself.
INSTALL_STEPS =
UNINSTALL_STEPS =
CHECK_STEPS =

include launcher/module.am
include install/module.am
include examples/module.am
include upcxx/module.am
include netns/module.am
include slurm/module.am
include info/module.am
include man/module.am
include faults/module.am
include fabric/module.am
include softroce/module.am
include bench/module.am

install-data-local: $(INSTALL_STEPS)
uninstall-local: $(UNINSTALL_STEPS)
check-local: $(CHECK_STEPS)
