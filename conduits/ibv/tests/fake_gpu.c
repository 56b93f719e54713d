/* The model's GPUs. */
#include "fake.h"

#include <sys/mman.h>

static struct fake_gpu gpus[4];
static size_t gpu_count;

struct fake_gpu *fake_add_gpu(void)
{
    assert_in_range(gpu_count, 0, PL_COUNT(gpus) - 1);
    void *address = mmap(NULL, FAKE_GPU_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(address, MAP_FAILED);
    gpus[gpu_count] = (struct fake_gpu){address, fake_alloc(FAKE_GPU_SIZE), fake_eventfd()};
    return &gpus[gpu_count++];
}

void fake_reset_gpus(void)
{
    while (gpu_count)
        munmap(gpus[--gpu_count].address, FAKE_GPU_SIZE);
}

struct fake_gpu *fake_gpu_at(uint64_t address)
{
    for (struct fake_gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        if (address - (uintptr_t)gpu->address < FAKE_GPU_SIZE)
            return gpu;
    return NULL;
}

void *fake_dma(uint64_t address)
{
    const struct fake_gpu *gpu = fake_gpu_at(address);
    return gpu ? gpu->bytes + (address - (uintptr_t)gpu->address) : (void *)(uintptr_t)address;
}
