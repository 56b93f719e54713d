include $(top_srcdir)/contrib/build/common.am
AM_CPPFLAGS += $(PMIX_CFLAGS)

noinst_LTLIBRARIES = libcore.la
libcore_la_SOURCES = conduit.h library.h
libcore_la_LIBADD = $(PMIX_LIBS) -lm
check_PROGRAMS =
EXTRA_DIST =

topicdir = $(includedir)/plenum
include_HEADERS = include/gasnet_fwd.h
nodist_include_HEADERS = include/gasnet_config.h
topic_HEADERS = include/plenum/library.h

include util/module.am
include tools/module.am
include net/module.am
include bootstrap/module.am
include job/module.am
include launch/module.am
include am/module.am
include amx/module.am
