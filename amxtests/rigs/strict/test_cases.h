/* The cases of test_strict.c. */

// clang-format off
UNSUITED(needs_its_mode, "opx", NULL, hints->mode = FI_CONTEXT)
UNSUITED(needs_its_mr_mode, "cxi", NULL, hints->domain_attr->mr_mode &= ~FI_MR_ENDPOINT)
UNSUITED(lacks_an_order, "cxi", NULL, hints->tx_attr->msg_order = FI_ORDER_SAW)
UNSUITED(lacks_atomics, "efa-direct", NULL, hints->caps |= FI_ATOMIC)
UNSUITED(lacks_automatic_progress, "efa", NULL,
         hints->domain_attr->data_progress = FI_PROGRESS_AUTO)
UNSUITED(lacks_thread_safety, "efa", "STRICT_VARY=not-thread-safe",
         hints->domain_attr->threading = FI_THREAD_SAFE)

BREAKS(region_unbound, "cxi", "not bound", start();
       fi_mr_reg(domain, a.words, 8, FI_WRITE, 0, 0, 0, &a.region, NULL); fi_mr_enable(a.region))
BREAKS(region_not_enabled, "cxi", "local region is not enabled", start();
       fi_mr_reg(domain, a.words, 8, FI_WRITE, 0, 0, 0, &a.region, NULL);
       a.desc = fi_mr_desc(a.region); put(0, 8, 0))
BREAKS(key_of_another_endpoint, "cxi", "another endpoint",
       start(); key = fi_mr_key(a.region); put_and_settle())
BREAKS(endpoint_closed_first, "cxi", "before its regions", start(); fi_close(&a.endpoint->fid))
BREAKS(no_descriptor, "efa-direct", "no descriptor", start(); a.desc = NULL; put(0, 8, 0))
BREAKS(no_descriptor_to_receive, "efa-direct", "no descriptor", start(); b.desc = NULL; expect(0))
BREAKS(descriptor_too_short, "efa-direct", "outside the local", start(); put(1, sizeof a.words, 0))
BREAKS(local_access, "efa-direct", "local region lacks",
       start(); a.desc = fi_mr_desc(expose(&a, FI_SEND, 0)); put(0, 8, 0))
BREAKS(unmapped, "efa", "FI_MR_ALLOCATED", start(); void *hole = page(PROT_READ);
       munmap(hole, 4096); fi_mr_reg(domain, hole, 8, FI_WRITE, 0, 0, 0, &a.region, NULL))
BREAKS(requested_key_used, "efa", "no region with key", start(); key = 2; put_and_settle())
BREAKS(truncated_key, "cxi", "no region with key", start(); key = (uint32_t)key; put_and_settle())
BREAKS(key_twice, "opx", "key is in use", start(); expose(&a, FI_REMOTE_READ, 2))
BREAKS(offset_for_address, "efa", "outside the target", start(); base = 0; put_and_settle())
BREAKS(address_for_offset, "opx", "outside the target",
       start(); base = (uintptr_t)b.words; put_and_settle())
BREAKS(past_the_end, "cxi", "outside the target",
       start(); base = sizeof b.words - 7; put_and_settle())
BREAKS(remote_access, "cxi", "target region lacks",
       start(); key = fi_mr_key(expose(&b, FI_REMOTE_READ, 0)); put_and_settle())
BREAKS(context_twice, "opx", "in use twice", start(); expect(0); put(0, 8, 0))
BREAKS(context_too_short, "opx", "context was changed",
       start(); put(0, 8, 0); ((char *)contexts)[63] ^= 1; settle())
BREAKS(inject_too_long, "opx", "inject size", start(); fi_inject(a.endpoint, a.words, 17, 0))
BREAKS(inject_a_write, "efa-direct", "inject size", start(); put(0, 8, FI_INJECT))
BREAKS(message_too_long, "efa-direct", "largest message",
       start(); fi_send(a.endpoint, a.words, 8193, a.desc, 0, contexts))
BREAKS(receive_too_short, "cxi", "longer than the buffer",
       start(); expect(0); RETRY(fi_inject(a.endpoint, a.words, 9, 0)); settle())
BREAKS(region_in_use, "efa-direct", "closed while in use",
       start(); expect(0); fi_close(&b.region->fid))
BREAKS(overrun, "efa-direct", "overrun",
       start(); for (size_t i = 0; i <= CQ_SIZE; i++) expect(i))
BREAKS(atomic_not_offered, "cxi", "not offered", hints->caps |= FI_ATOMIC; start();
       fi_atomic(a.endpoint, a.words, 1, NULL, 0, base, key, FI_INT64, FI_PROD, NULL))
BREAKS(capability_not_asked_for, "cxi", "not asked for",
       start(); fi_atomic(a.endpoint, a.words, 1, NULL, 0, base, key, FI_INT64, FI_SUM, NULL))
BREAKS(stranger, "efa-direct", "lacks the initiator", start_one_way(); put_and_settle())
BREAKS(address_cut_short, "efa", "not one from fi_getname", start(); b.name[31] = 0;
       fi_av_insert(a.av, b.name, 1, NULL, 0, NULL))
BREAKS(uuid_late, "opx", "before the provider starts",
       CHECK(!ask()); setenv("FI_OPX_UUID", "1", 1); start())
BREAKS(concurrent_calls, "cxi", "concurrent calls", start(); pthread_t thread;
       pthread_create(&thread, NULL, turn_for_ever, &a); turn_for_ever(&b))
BREAKS(wait_without_object, "efa", "without a wait object",
       start(); fi_trywait(fabric, (struct fid *[]){&a.cq->fid}, 1))
BREAKS(unknown_call, "cxi", "not modelled", start(); fi_cq_signal(a.cq))
// clang-format on

CASE(key_too_wide, "cxi", "STRICT_VARY=own-keys", "exceeds mr_key_size")
{
    start();
    expose(&a, FI_REMOTE_READ, 1ULL << 32);
}

CASE(uuid_malformed, "opx", "FI_OPX_UUID=12-34", "hexadecimal")
{
    start();
}

CASE(uuid_differs, "opx", NULL, "differs between peers")
{
    int names[2];
    CHECK(!pipe(names));
    if (!fork()) {
        setenv("FI_OPX_UUID", "decade", 1);
        start();
        _exit(write(names[1], a.name, sizeof a.name) < 0);
    }
    close(names[1]);
    start();
    CHECK(read(names[0], b.name, sizeof b.name) > 0 && wait(NULL) > 0);
    fi_av_insert(a.av, b.name, 1, NULL, 0, NULL);
}

CASE(raw_keys, "efa", "STRICT_VARY=raw-keys", NULL)
{
    CHECK(ask() == -FI_ENODATA);
    hints->domain_attr->mr_mode |= FI_MR_RAW;
    start();
    CHECK(key == FI_KEY_NOTAVAIL);
}

CASE(no_rma, "cxi", "STRICT_VARY=no-rma", NULL)
{
    CHECK(ask() == -FI_ENODATA);
    hints->caps = FI_MSG;
    CHECK(!ask());
}

CASE(adapters, "cxi", "STRICT_NICS=0000:11:00.0,0001:9a:02.3", NULL)
{
    CHECK(!ask() && info->next && !info->next->next);
    struct fi_info *second = fi_dupinfo(info->next);
    fi_freeinfo(info);
    struct fi_pci_attr pci = second->nic->bus_attr->attr.pci;
    CHECK(pci.domain_id == 1 && pci.bus_id == 0x9a && pci.device_id == 2 && pci.function_id == 3);
    CHECK(!strcmp(second->domain_attr->name, "strict1"));
}

CASE(locked_memory, "efa", "STRICT_MEMLOCK=16384", NULL)
{
    struct fid_mr *region;
    start();
    CHECK(fi_mr_reg(domain, a.words, 8, FI_WRITE, 0, 0, 0, &region, NULL) == -FI_ENOMEM);
    CHECK(!fi_close(&a.region->fid));
    CHECK(!fi_mr_reg(domain, a.words, 8, FI_WRITE, 0, 0, 0, &region, NULL));
}

CASE(read_only_pages, "cxi", NULL, NULL)
{
    void *constant = page(PROT_READ);
    start();
    CHECK(fi_mr_reg(domain, constant, 8, FI_READ, 0, 0, 0, &a.region, NULL) == -FI_EFAULT);
    CHECK(!fi_mr_reg(domain, constant, 8, FI_WRITE, 0, 0, 0, &a.region, NULL));
    CHECK(fi_write(a.endpoint, constant, 4096, NULL, 0, base, key, NULL) == -FI_EFAULT);
    RETRY(fi_write(a.endpoint, a.words, 4096, NULL, 0, base, key, NULL));
}

CASE(progress_is_manual, "efa", NULL, NULL)
{
    size_t waited = 0;
    start();
    for (size_t round = 0; round < ROUNDS; round++) {
        b.words[0] = 0;
        a.words[0] = 1;
        put(0, 8, 0);
        a.words[0] = 2;
        for (int i = 0; round % 2 && i < SETTLE; i++)
            turn(&b);
        uint64_t seen = b.words[0];
        for (int i = 0; i < SETTLE; i++)
            turn(&a);
        CHECK(b.words[0] == seen && (seen || a.completions == round));
        settle();
        CHECK(b.words[0] && a.completions == round + 1);
        waited += round % 2 && !seen && b.words[0] == 2; /* and its source was read late */
    }
    CHECK(waited > ROUNDS / 8 && waited < ROUNDS / 2);
}

CASE(refusals, "efa", NULL, NULL)
{
    start();
    for (int i = 0; i < SETTLE; i++)
        CHECK(fi_inject(a.endpoint, a.words, 8, 0) == -FI_EAGAIN);
    tell(0);
    size_t sends = 0, receives = 0;
    for (size_t i = 0; i < CQ_SIZE; i++) {
        receives += expect(i);
        sends += fi_inject(a.endpoint, a.words, 8, 0) == -FI_EAGAIN;
        turn(&a);
    }
    CHECK(sends && sends < CQ_SIZE / 4 && receives);
}

static size_t misplaced_messages(void)
{
    start();
    for (size_t i = 0; i < ROUNDS; i++)
        expect(i);
    for (size_t i = 0; i < ROUNDS; i++)
        tell(i);
    await(&b, ROUNDS);
    size_t misplaced = 0, overtaken = 0;
    for (size_t i = 0; i < ROUNDS; i++) {
        misplaced += b.words[i] != i;
        overtaken += b.completed[i] != &contexts[i];
    }
    CHECK(overtaken);
    return misplaced;
}

CASE(messages_overtake, "efa", NULL, NULL)
{
    CHECK(misplaced_messages());
}

CASE(only_completions_overtake, "efa", NULL, NULL)
{
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    CHECK(!misplaced_messages());
}

CASE(later_traffic_overtakes_writes, "cxi", NULL, NULL)
{
    size_t by_sends = 0, by_writes = 0;
    start();
    for (size_t round = 1; round <= ROUNDS; round++) {
        a.words[0] = a.words[1] = round;
        expect(2);
        put(0, 8, 0);
        put(1, 8, 0);
        tell(0);
        await(&b, round);
        by_sends += b.words[0] != round;
        by_writes += b.words[0] != round && b.words[1] == round;
        settle();
    }
    CHECK(by_sends && by_writes);
}

static size_t early_completions(uint64_t flags)
{
    size_t early = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        a.words[0] = ++a.words[7];
        put(0, 64, flags);
        await(&a, a.words[0]);
        early += memcmp(a.words, b.words, 64) != 0;
        while (memcmp(a.words, b.words, 64) != 0)
            turn(&b);
    }
    return early;
}

CASE(completion_precedes_delivery, "efa-direct", NULL, NULL)
{
    start();
    CHECK(!early_completions(FI_DELIVERY_COMPLETE));
    CHECK(early_completions(0));
}

CASE(large_read, "opx", NULL, NULL)
{
    enum { SIZE = 4 << 20 };
    static char from[SIZE], to[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        from[i] = (char)(i % 251);
    start();
    CHECK(!fi_mr_reg(domain, from, SIZE, FI_REMOTE_READ, 0, 3, 0, &b.region, NULL));
    RETRY(fi_read(a.endpoint, to, SIZE, NULL, 0, 0, 3, contexts));
    await(&a, 1);
    CHECK(!memcmp(from, to, SIZE));
}

CASE(atomics, "efa", NULL, NULL)
{
    hints->caps |= FI_ATOMIC;
    start();
    int64_t operand = -5, compare = -5, old = 1;
    RETRY(fi_fetch_atomic(a.endpoint, &operand, 1, NULL, &old, NULL, 0, base, key, FI_INT64, FI_MIN,
                          NULL));
    await(&a, 1);
    CHECK(old == 0 && b.words[0] == (uint64_t)-5);
    for (operand = 7; operand <= 8; operand++) {
        RETRY(fi_compare_atomic(a.endpoint, &operand, 1, NULL, &compare, NULL, &old, NULL, 0, base,
                                key, FI_INT64, FI_CSWAP, NULL));
        await(&a, a.completions + 1);
        CHECK(old == (operand == 7 ? -5 : 7) && b.words[0] == 7);
    }
}

CASE(wait_descriptor, "cxi", NULL, NULL)
{
    struct pollfd bell = {.events = POLLIN};
    start();
    struct fid *queue = &b.cq->fid;
    CHECK(!fi_control(queue, FI_GETWAIT, &bell.fd));
    for (size_t round = 1; round <= 2; round++) {
        expect(0);
        tell(0);
        for (int i = 0; i < SETTLE; i++)
            turn(&a);
        CHECK(poll(&bell, 1, 0) == 0);
        CHECK(!fi_trywait(fabric, &queue, 1) && poll(&bell, 1, 0) == 1);
        await(&b, round);
    }
    CHECK(!fi_trywait(fabric, &queue, 1) && poll(&bell, 1, 0) == 0);
    CHECK(fi_inject(b.endpoint, b.words, 8, 0) == -FI_EAGAIN);
    CHECK(poll(&bell, 1, 0) == 1 && fi_trywait(fabric, &queue, 1) == -FI_EAGAIN);
}

CASE(dead_peer, "efa", NULL, NULL)
{
    start();
    put(0, 8, 0);
    for (int i = 0; i < SETTLE; i++)
        turn(&a);
    CHECK(!fi_close(&b.endpoint->fid));
    for (size_t word = 0; word < 2; word++) {
        struct fi_cq_msg_entry entry;
        struct fi_cq_err_entry error = {0};
        while (fi_cq_read(a.cq, &entry, 1) == -FI_EAGAIN)
            continue;
        CHECK(fi_cq_readerr(a.cq, &error, 0) == 1);
        CHECK(error.err == FI_EHOSTUNREACH && error.op_context == &contexts[word]);
        put(word + 1, 8, 0);
    }
}

CASE(silent_peer, "efa", "STRICT_SILENT_AFTER=1", NULL)
{
    start();
    put_and_settle();
    a.words[1] = 1;
    put(1, 8, 0);
    settle();
    CHECK(!b.words[1] && a.completions < 2);
}
