# Builds the examples against an installed Plenum: make [PREFIX=/opt/plenum] [CONDUIT=udp]
# From another folder, "make -f THIS_FILE" leaves the programs there.
CONDUIT = smp
MODE = seq

here := $(dir $(realpath $(lastword $(MAKEFILE_LIST))))

# The first of these folders that has Plenum's headers is used. Installed, this file lies in
# PREFIX/share/plenum/examples; among the sources, contrib/quickstart installs in build/prefix.
ifeq ($(origin PREFIX),command line)
candidates := $(PREFIX)/include
else
candidates := $(PREFIX:%=%/include) $(here)../../../include \
	$(addsuffix /../../include,$(subst :, ,$(PKG_CONFIG_PATH))) $(here)../../build/prefix/include \
	$(shell pkg-config --variable=includedir gasnet_tools-seq 2>/dev/null) \
	$(addsuffix /../include,$(subst :, ,$(PATH))) /usr/local/include
endif
headers := $(abspath $(dir $(realpath $(firstword $(wildcard $(candidates:%=%/gasnetex.h))))))
fragment := $(headers)/$(CONDUIT)-conduit/$(CONDUIT)-$(MODE).mak

ifneq ($(MAKECMDGOALS),clean)
ifeq ($(headers),)
$(error Plenum is not installed $(if $(PREFIX),in $(PREFIX),anywhere known). Name its prefix, as in "make PREFIX=/opt/plenum")
else ifeq ($(wildcard $(fragment)),)
$(error there is no $(fragment). Give MODE=seq or par, and CONDUIT= one of: $(patsubst $(headers)/%-conduit,%,$(wildcard $(headers)/*-conduit)))
endif
include $(fragment)
endif

vpath %.c $(here)
programs := $(basename $(notdir $(or $(wildcard *.c),$(wildcard $(here)*.c))))

all: $(programs)

%.o: %.c .built-with
	$(GASNET_CC) $(GASNET_CPPFLAGS) $(GASNET_CFLAGS) -c -o $@ $<

%: %.c

%: %.o
	$(GASNET_LD) $(GASNET_LDFLAGS) -o $@ $< $(GASNET_LIBS) -lm

# Another install, conduit or mode builds the programs again.
.built-with: always
	@echo '$(fragment)' | cmp -s - $@ || echo '$(fragment)' >$@

clean:
	rm -f $(programs) $(programs:=.o) .built-with

.PHONY: all always clean
