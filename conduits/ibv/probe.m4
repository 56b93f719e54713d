PLENUM_CONDUIT_NEEDS([IBVERBS], [libibverbs], [libibverbs-dev], [rdma-core-devel])
dnl rdma-core 35 added ibv_is_fork_initialized, the newest call that the conduit makes.
AS_IF([test -z "$conduit_missing"], [
  plenum_saved_LIBS=$LIBS
  LIBS="`$PKG_CONFIG --libs libibverbs` $LIBS"
  AC_CHECK_FUNC([ibv_is_fork_initialized], [],
                [conduit_missing="libibverbs is too old. Install rdma-core 35 or later."])
  LIBS=$plenum_saved_LIBS
])
