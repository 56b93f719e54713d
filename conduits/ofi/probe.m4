PLENUM_CONDUIT_NEEDS([OFI], [libfabric >= 1.17], [libfabric-dev], [libfabric-devel])
