ACLOCAL_AMFLAGS = -I contrib/build/m4

# Every library holds the shared-memory conduit, even where smp's own libraries are off.
SUBDIRS = core extended conduits/smp $(NETWORK_DIRS) contrib amxtests
DIST_SUBDIRS = core extended $(ALL_CONDUIT_DIRS) contrib amxtests

dist_man_MANS = docs/plenum.h.3
EXTRA_DIST = LICENSE README.md docs conduits/library.c conduits/gasnet_core.h.in conduits/exports.map

# Installs in a private prefix, so it needs no rights. BENCHFLAGS: see contrib/bench/compare.py -h.
bench: all
	@$(MAKE) -s install prefix=$(abs_builddir)/bench-prefix >/dev/null
	PYTHONDONTWRITEBYTECODE=1 $(srcdir)/contrib/bench/compare.py bench-prefix $(BENCHFLAGS)

clean-local:
	rm -rf bench-prefix bench.txt bench.md bench.svg

.PHONY: bench
