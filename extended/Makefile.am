include $(top_srcdir)/contrib/build/common.am

noinst_LTLIBRARIES = libextended.la
libextended_la_SOURCES = extended.c extended.h names.c names.h
check_PROGRAMS =
EXTRA_DIST =

topicdir = $(includedir)/plenum
include_HEADERS = include/gasnetex.h include/gasnet_mk.h include/plenum.h
topic_HEADERS = include/plenum/compat.h include/plenum/system.h

include rma/module.am
include group/module.am
include coll/module.am
include section/module.am
include atomic/module.am
include vis/module.am
include gasnet1/module.am
include signal/module.am
include clock/module.am
include kinds/module.am
