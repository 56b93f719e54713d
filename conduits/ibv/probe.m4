PLENUM_CONDUIT_NEEDS([IBVERBS], [libibverbs], [libibverbs-dev], [rdma-core-devel])
dnl rdma-core 32 added ibv_query_gid_ex, the newest call that the conduit cannot do without, 34
dnl ibv_reg_dmabuf_mr, and 35 ibv_is_fork_initialized. Headers are asked, since linking would need
dnl libibverbs' own libraries.
AS_IF([test -z "$conduit_missing"], [
  plenum_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$IBVERBS_CFLAGS $CPPFLAGS"
  AC_CHECK_DECL([ibv_query_gid_ex], [],
                [conduit_missing="libibverbs is too old. Install rdma-core 32 or later."],
                [@%:@include <infiniband/verbs.h>])
  AC_CHECK_DECL([ibv_is_fork_initialized],
                [IBVERBS_CFLAGS="$IBVERBS_CFLAGS -DHAVE_IBV_IS_FORK_INITIALIZED"], [],
                [@%:@include <infiniband/verbs.h>])
  AC_CHECK_DECL([ibv_reg_dmabuf_mr],
                [IBVERBS_CFLAGS="$IBVERBS_CFLAGS -DHAVE_IBV_REG_DMABUF_MR"], [],
                [@%:@include <infiniband/verbs.h>])
  CPPFLAGS=$plenum_saved_CPPFLAGS
])
