/* What each real provider demands and offers, from libfabric 2.6's manual pages and sources. */
#include "strict.h"

#include <stdint.h>

#define MESSAGES (FI_MSG | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RMA (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define ATOMIC_ORDER \
    (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define VERBS_MEMORY (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static const struct profile profiles[] = {
    {.name = "cxi",
     .caps = MESSAGES | RMA | FI_ATOMIC | FI_HMEM,
     .order = FI_ORDER_SAS | FI_ORDER_WAW | FI_ORDER_RMA_WAW | FI_ORDER_RMA_RAR | ATOMIC_ORDER,
     .mr_mode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
     .mr_mode_if_accepted = FI_MR_PROV_KEY,
     .own_key_size = 4,
     .address_size = 8,
     .queue_size = 1024,
     .max_inject = 192,
     .max_rma_inject = 192,
     .max_send = UINT32_MAX,
     .max_rma = UINT32_MAX,
     .atomic_ops = ~(1U << FI_PROD),
     .wait_fd = true,
     .pins_sources_for_writing = true},
    {.name = "efa",
     .caps = MESSAGES | RMA | FI_ATOMIC | FI_HMEM,
     .order = FI_ORDER_SAS | ATOMIC_ORDER,
     .mr_mode = VERBS_MEMORY,
     .mr_mode_with_hmem = FI_MR_HMEM,
     .address_size = 32,
     .queue_size = 4096,
     .max_inject = 4096,
     .max_rma_inject = 4096,
     .max_send = SIZE_MAX,
     .max_rma = SIZE_MAX,
     .atomic_ops = ~0U},
    {.name = "efa-direct",
     .caps = MESSAGES | RMA,
     .mode = FI_CONTEXT2,
     .mr_mode = VERBS_MEMORY | FI_MR_LOCAL,
     .address_size = 32,
     .queue_size = 4096,
     .max_inject = 32,
     .max_send = 8192,
     .max_rma = 1 << 30,
     .wait_fd = true,
     .may_overrun = true,
     .target_knows_initiator = true},
    {.name = "opx",
     .caps = MESSAGES | RMA | FI_ATOMIC,
     .mode = FI_CONTEXT2,
     .order = ATOMIC_ORDER,
     .own_key_size = 8,
     .address_size = 16,
     .queue_size = SIZE_MAX,
     .max_inject = 16,
     .max_rma_inject = 16,
     .max_send = UINT32_MAX,
     .max_rma = UINT32_MAX,
     .atomic_ops = ~0U,
     .needs_uuid = true},
};

struct profile profile;

uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, 0) : otherwise;
}

static void vary(const char *word)
{
    if (!strcmp(word, "no-rma"))
        profile.caps &= ~(RMA | FI_ATOMIC);
    else if (!strcmp(word, "no-atomics"))
        profile.caps &= ~FI_ATOMIC;
    else if (!strcmp(word, "no-cuda"))
        profile.lacks_cuda = true;
    else if (!strcmp(word, "no-wait-fd"))
        profile.wait_fd = false;
    else if (!strcmp(word, "not-thread-safe"))
        profile.not_thread_safe = true;
    else if (!strcmp(word, "own-keys"))
        profile.mr_mode_if_accepted &= ~FI_MR_PROV_KEY;
    else if (!strcmp(word, "raw-keys"))
        profile.mr_mode |= FI_MR_RAW;
    else
        fail("STRICT_VARY has no \"%s\"", word);
}

void choose_profile(void)
{
    const char *name = getenv("STRICT_PROFILE"), *variations = getenv("STRICT_VARY");
    if (!name)
        return;
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (!strcmp(name, profiles[i].name))
            profile = profiles[i];
    REQUIRE(profile.name, "there is no profile \"%s\"", name);

    char *words = strdup(variations ? variations : ""), *rest = words;
    for (char *word; (word = strtok_r(rest, ",", &rest));)
        vary(word);
    free(words);
    profile.queue_size = setting("STRICT_QUEUE_SIZE", profile.queue_size);
    profile.max_rma = setting("STRICT_MAX_SIZE", profile.max_rma);
    if (profile.max_send > profile.max_rma)
        profile.max_send = profile.max_rma;
}
