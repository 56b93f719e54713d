/* The choice of ibv or ofi, on imitations of /sys and /dev. */
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "../adapter.h"

static char root[32];

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "adapter-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    assert_int_equal(fclose(file), 0);
}

static void needs_an_active_port(void **state)
{
    (void)state;
    assert_false(has_active_adapter(root));
    put("dev/infiniband/uverbs0", "");
    put("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0");
    put("sys/class/infiniband/mlx5_0/node_type", "1: CA");
    put("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN");
    put("sys/class/infiniband/mlx5_0/ports/3/state", "2: INIT");
    assert_false(has_active_adapter(root));
    put("sys/class/infiniband/mlx5_0/ports/2/state", "4: ACTIVE");
    assert_true(has_active_adapter(root));
}

static void passes_over_iwarp_and_hidden_devices(void **state)
{
    (void)state;
    put("dev/infiniband/uverbs0", "");
    put("sys/class/infiniband_verbs/uverbs0/ibdev", "irdma0");
    put("sys/class/infiniband/irdma0/node_type", "4: RNIC");
    put("sys/class/infiniband/irdma0/ports/1/state", "4: ACTIVE");
    put("sys/class/infiniband_verbs/uverbs1/ibdev", "mlx5_0");
    put("sys/class/infiniband/mlx5_0/node_type", "1: CA");
    put("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE");
    assert_false(has_active_adapter(root));
    put("dev/infiniband/uverbs1", "");
    assert_true(has_active_adapter(root));
}

static void finds_slingshot(void **state)
{
    (void)state;
    put("dev/cxi_sbl", "");
    assert_false(has_libfabric_adapter(root));
    put("dev/cxi1", "");
    assert_true(has_libfabric_adapter(root));
}

static void finds_efa_and_omni_path_by_their_drivers(void **state)
{
    (void)state;
    put("dev/infiniband/uverbs0", "");
    put("sys/class/infiniband_verbs/uverbs0/ibdev", "rdmap0s6");
    put("sys/class/infiniband/rdmap0s6/ports/1/state", "4: ACTIVE");
    put("sys/class/infiniband/rdmap0s6/device/uevent", "DRIVER=mlx5_core\nPCI_CLASS=20700");
    assert_false(has_libfabric_adapter(root));
    put("sys/class/infiniband/rdmap0s6/device/uevent", "DRIVER=efa\nPCI_CLASS=20000");
    assert_true(has_libfabric_adapter(root));
    put("sys/class/infiniband/rdmap0s6/device/uevent", "DRIVER=hfi1\nPCI_CLASS=20800");
    assert_true(has_libfabric_adapter(root));
    put("sys/class/infiniband/rdmap0s6/ports/1/state", "1: DOWN");
    assert_false(has_libfabric_adapter(root));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(needs_an_active_port, make_root, remove_root),
        cmocka_unit_test_setup_teardown(passes_over_iwarp_and_hidden_devices, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(finds_slingshot, make_root, remove_root),
        cmocka_unit_test_setup_teardown(finds_efa_and_omni_path_by_their_drivers, make_root,
                                        remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
