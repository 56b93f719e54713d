# Builds the examples against an installed Plenum: make PREFIX=/opt/plenum CONDUIT=udp
PREFIX = /usr/local
CONDUIT = smp
MODE = seq

include $(PREFIX)/include/$(CONDUIT)-conduit/$(CONDUIT)-$(MODE).mak

all: $(basename $(wildcard *.c))

%.o: %.c
	$(GASNET_CC) $(GASNET_CPPFLAGS) $(GASNET_CFLAGS) -c -o $@ $<

%: %.c

%: %.o
	$(GASNET_LD) $(GASNET_LDFLAGS) -o $@ $< $(GASNET_LIBS) -lm
