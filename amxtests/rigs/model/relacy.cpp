/* Runs a model check's scenarios under the Relacy checker, and then their mutants. See model.h.
 *
 * Relacy chooses the schedules and the stale values that loads return, and keeps the vector clocks.
 * It owns operator new while a scenario runs, so the state of a run is in static arrays. */
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#define RL_DO_ASSERT 1
#include <relacy/relacy.hpp>

#include "model.h"

#define CALLER __builtin_return_address(0)

namespace
{

enum { MAX_THREADS = 3, RANDOM_SCHEDULES = 20000, MAX_STEPS = 2000 };

const model_scenario *scenario;
bool threads_running; /* if not, accesses go straight to memory */

[[noreturn]] void give_up(const char *reason)
{
    fprintf(stderr, "FAILED: %s\n", reason);
    exit(2);
}

/* Places in the code under test */

struct place {
    const void *code;
    char function[100], line[300];
};

const place &place_of(const void *code)
{
    static place known[1000];
    place *entry = known;
    while (entry->code && entry->code != code)
        if (++entry == std::end(known))
            give_up("too many places in the code");
    if (!entry->code) {
        char command[100];
        snprintf(command, sizeof command, "addr2line -fe /proc/%d/exe %p", getpid(),
                 static_cast<const void *>(static_cast<const char *>(code) - 1));
        FILE *answer = popen(command, "r");
        if (!answer || fscanf(answer, "%99s %299[^\n(]", entry->function, entry->line) != 2)
            give_up("addr2line gave no answer. Install binutils.");
        pclose(answer);
        char *last = strchr(entry->line, 0) - 1;
        if (*last == ' ')
            *last = 0;
        entry->code = code;
    }
    return *entry;
}

/* Adds a step to the history that is printed for a failure. */
void note(const void *code, const char *what, const volatile void *address, uint64_t value)
{
    if (!rl::ctx().collecting_history())
        return;
    char text[500];
    snprintf(text, sizeof text, "%s %p: %#lx", what, const_cast<void *>(address), value);
    const place &where = place_of(code);
    rl::ctx().exec_log_msg(rl::debug_info(where.function, where.line, 0), text);
}

/* Mutants */

struct site {
    const void *code;
    const char *operation;
    bool weakened;
} sites[200];

/* Remembers a site that orders something, and returns whether it is now to order nothing. */
bool is_weakened(const void *code, const char *operation)
{
    site *entry = sites;
    while (entry->code && entry->code != code)
        if (++entry == std::end(sites))
            give_up("too many sites that order accesses");
    if (!entry->code)
        *entry = {code, operation, false};
    return entry->weakened;
}

int order_at(const void *code, const char *operation, int order)
{
    return order == __ATOMIC_RELAXED || is_weakened(code, operation) ? __ATOMIC_RELAXED : order;
}

/* Threads */

void **thread_local_address, *thread_local_first;

/* Runs a step during which other threads may run. */
template <typename step_type> void switch_threads(step_type step)
{
    void *mine = thread_local_address ? *thread_local_address : nullptr;
    step();
    if (thread_local_address)
        *thread_local_address = mine;
}

void allow_preemption()
{
    switch_threads([] { rl::ctx().sched(); });
}

/* Data races. Relacy's own variables are either atomic or plain, but a word of a ring is both. */

enum { WRITES = 1, PLAIN = 2 };

struct access {
    uint8_t bytes, kind, thread;
    rl::timestamp_t time;
    const void *code;
};

struct word {
    uint64_t run;
    uintptr_t address;
    unsigned count;
    access latest[24]; /* one for each set of bytes, kind and thread */
} words[2039];

uint64_t run_number;

word &word_at(uintptr_t address)
{
    for (size_t probe = 0; probe < std::size(words); probe++) {
        word &entry = words[(address / 8 + probe) % std::size(words)];
        if (entry.run != run_number) {
            entry.run = run_number;
            entry.address = address;
            entry.count = 0;
        }
        if (entry.address == address)
            return entry;
    }
    give_up("a scenario touches too much memory");
}

void check_for_race(word &target, uint8_t bytes, uint8_t kind, const void *code)
{
    rl::thread_info_base &self = *rl::ctx().threadx_;
    access *mine = nullptr;
    for (access *other = target.latest; other < target.latest + target.count; other++) {
        if (other->thread == self.index_ && other->bytes == bytes && other->kind == kind)
            mine = other;
        if ((other->bytes & bytes) && (other->kind | kind) == (WRITES | PLAIN) &&
            other->time > self.acq_rel_order_[other->thread]) {
            void *address = reinterpret_cast<void *>(target.address);
            note(other->code, "earlier access, by the thread given, to", address, other->thread);
            note(code, "races with this access, by the thread given, to", address, self.index_);
            rl::ctx().fail_test("", rl::test_result_data_race, RL_INFO);
        }
    }
    if (!mine && target.count == std::size(target.latest))
        give_up("a word is accessed in too many ways");
    if (!mine)
        mine = &target.latest[target.count++];
    *mine = {bytes, kind, static_cast<uint8_t>(self.index_), ++self.own_acq_rel_order_, code};
}

void check_for_races(const volatile void *address, size_t size, uint8_t kind, const void *code)
{
    uintptr_t at = reinterpret_cast<uintptr_t>(address), end = at + size;
    for (uintptr_t base = at & ~uintptr_t{7}; base < end; at = base += 8) {
        unsigned count = std::min(end, base + 8) - at;
        check_for_race(word_at(base), ((1 << count) - 1) << (at - base), kind, code);
    }
}

/* Atomic objects. Memory always has the latest value, and these have the earlier ones. */

struct object {
    const volatile char *address;
    size_t size;
    rl::atomic_data *stores;
    uint64_t values[rl::atomic_history_size];
} objects[100];

size_t object_count;

template <typename action_type> void with_latest_store(object &target, action_type action)
{
    auto apply = [&](auto *stores) {
        action(stores->history_[stores->current_index_ % rl::atomic_history_size]);
    };
    if (scenario->threads == 2)
        apply(static_cast<rl::atomic_data_impl<2> *>(target.stores));
    else
        apply(static_cast<rl::atomic_data_impl<3> *>(target.stores));
}

uint64_t value_in_memory(const volatile void *address, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, const_cast<void *>(address), size); /* little-endian */
    return value;
}

/* The first value was there at the start, or came from a plain write. An access that such a write
 * does not happen before is a data race, so the value counts as known to every thread. */
object &object_at(const volatile void *address, size_t size)
{
    for (size_t i = 0; i < object_count; i++)
        if (objects[i].address == address)
            return objects[i];
    if (object_count == std::size(objects))
        give_up("a scenario has too many atomic objects");
    object &made = objects[object_count++];
    made = {static_cast<const volatile char *>(address), size, rl::ctx().atomic_ctor(&made), {}};
    made.values[rl::ctx().threadx_->atomic_init(made.stores)] = value_in_memory(address, size);
    with_latest_store(made, [](auto &store) {
        std::fill(std::begin(store.first_seen_order_), std::end(store.first_seen_order_), -1);
    });
    return made;
}

void forget_object(size_t index)
{
    rl::ctx().atomic_dtor(objects[index].stores);
    objects[index] = objects[--object_count];
}

void plain_access(const void *address, size_t size, uint8_t kind, const void *code)
{
    if (!threads_running || address == thread_local_address)
        return;
    check_for_races(address, size, kind | PLAIN, code);
    const char *start = static_cast<const char *>(address);
    for (size_t i = object_count; kind == WRITES && i--;)
        if (objects[i].address < start + size && start < objects[i].address + objects[i].size)
            forget_object(i);
}

uint64_t load(const volatile void *address, size_t size, int order, const void *code)
{
    if (!threads_running)
        return value_in_memory(address, size);
    allow_preemption();
    check_for_races(address, size, 0, code);
    rl::thread_info_base &self = *rl::ctx().threadx_;
    object &source = object_at(address, size);
    order = order_at(code, "load", order);
    uint64_t value =
        source.values[order == __ATOMIC_RELAXED   ? self.atomic_load_relaxed(source.stores)
                      : order == __ATOMIC_SEQ_CST ? self.atomic_load_seq_cst(source.stores)
                                                  : self.atomic_load_acquire(source.stores)];
    note(code, value == value_in_memory(address, size) ? "load" : "stale load", address, value);
    return value;
}

void store(volatile void *address, size_t size, uint64_t value, int order, const void *code)
{
    if (threads_running) {
        allow_preemption();
        check_for_races(address, size, WRITES, code);
        rl::thread_info_base &self = *rl::ctx().threadx_;
        object &target = object_at(address, size);
        order = order_at(code, "store", order);
        /* Relacy lets a thread's later stores continue its release sequence. C++20 and Arm do not,
         * so the earlier store is hidden meanwhile. */
        with_latest_store(target, [&](auto &earlier) {
            earlier.busy_ = false;
            target.values[order == __ATOMIC_RELAXED   ? self.atomic_store_relaxed(target.stores)
                          : order == __ATOMIC_SEQ_CST ? self.atomic_store_seq_cst(target.stores)
                                                      : self.atomic_store_release(target.stores)] =
                value;
            earlier.busy_ = true;
        });
        note(code, "store", address, value);
    }
    memcpy(const_cast<void *>(address), &value, size);
}

/* The two halves of a read-modify-write, in one step. Returns the old value. */
uint64_t replace(volatile void *address, size_t size, uint64_t value, int order)
{
    uint64_t old = value_in_memory(address, size);
    if (threads_running) {
        rl::thread_info_base &self = *rl::ctx().threadx_;
        object &target = object_at(address, size);
        bool aba;
        target.values[order == __ATOMIC_RELAXED   ? self.atomic_rmw_relaxed(target.stores, aba)
                      : order == __ATOMIC_ACQUIRE ? self.atomic_rmw_acquire(target.stores, aba)
                      : order == __ATOMIC_RELEASE ? self.atomic_rmw_release(target.stores, aba)
                      : order == __ATOMIC_ACQ_REL ? self.atomic_rmw_acq_rel(target.stores, aba)
                                                  : self.atomic_rmw_seq_cst(target.stores, aba)] =
            value;
    }
    memcpy(const_cast<void *>(address), &value, size);
    return old;
}

uint64_t exchange(volatile void *address, size_t size, uint64_t value, int order, const void *code)
{
    if (threads_running) {
        allow_preemption();
        check_for_races(address, size, WRITES, code);
        order = order_at(code, "exchange", order);
        note(code, "exchange", address, value);
    }
    return replace(address, size, value, order);
}

/* A failure is taken as relaxed, whatever the code asks for. */
bool compare_exchange(volatile void *address, size_t size, void *expected, uint64_t value,
                      int order, bool weak, const void *code)
{
    if (threads_running)
        allow_preemption();
    bool succeeds = value_in_memory(address, size) == value_in_memory(expected, size);
    if (threads_running) {
        if (weak && rl::ctx().is_random_sched() && rl::ctx().rand(4, rl::sched_type_cas_fail) == 0)
            succeeds = false;
        check_for_races(address, size, succeeds ? WRITES : 0, code);
        order = order_at(code, "compare-exchange", order);
        note(code, succeeds ? "compare-exchange" : "failed compare-exchange", address, value);
        if (!succeeds)
            rl::ctx().threadx_->atomic_load_relaxed_rmw(object_at(address, size).stores);
    }
    if (succeeds)
        replace(address, size, value, order);
    else
        memcpy(expected, const_cast<void *>(address), size);
    return succeeds;
}

/* Asymmetric fences. Of a compiler fence and a membarrier, what precedes the earlier happens before
 * what follows the later. Two compiler fences order nothing, so each thread has a word of its own.
 */

uint64_t fence_words[MAX_THREADS];

void compiler_fence(const void *code)
{
    if (!threads_running || is_weakened(code, "compiler fence"))
        return;
    allow_preemption();
    note(code, "compiler fence", nullptr, 0);
    replace(&fence_words[rl::ctx().current_thread()], sizeof *fence_words, 0, __ATOMIC_ACQ_REL);
}

void membarrier(const void *code)
{
    if (!threads_running || is_weakened(code, "membarrier"))
        return;
    allow_preemption();
    note(code, "membarrier", nullptr, 0);
    for (unsigned thread = 0; thread < scenario->threads; thread++)
        replace(&fence_words[thread], sizeof *fence_words, 0, __ATOMIC_RELEASE);
    rl::ctx().atomic_thread_fence_acquire();
}

/* No sleeper wakes by itself, so that a lost wake-up is a deadlock. */
void wait_or_wake(uint32_t *address, int operation, uint32_t value, const void *code)
{
    if (!threads_running)
        return;
    allow_preemption();
    rl::thread_info_base &self = *rl::ctx().threadx_;
    rl::atomic_data *stores = object_at(address, sizeof *address).stores;
    note(code, operation == FUTEX_WAKE ? "futex wake" : "futex wait", address, value);
    if (operation == FUTEX_WAKE && !is_weakened(code, "wake-up"))
        self.atomic_wake(stores, value, RL_INFO);
    else if (operation == FUTEX_WAIT && *address == value)
        switch_threads([&] { self.atomic_wait(stores, false, false, RL_INFO); });
}

/* Running */

template <rl::thread_id_t threads> struct suite : rl::test_suite<suite<threads>, threads> {
    void before()
    {
        run_number++;
        object_count = 0;
        threads_running = false;
        scenario->start();
        thread_local_first = thread_local_address ? *thread_local_address : nullptr;
        threads_running = true;
    }

    void thread(unsigned index)
    {
        if (thread_local_address)
            *thread_local_address = thread_local_first;
        scenario->thread(index);
    }

    void after()
    {
        threads_running = false;
        if (scenario->end)
            scenario->end();
        while (object_count)
            forget_object(0);
    }
};

/* A mutant is expected to fail, so its history is not wanted. */
rl::test_params search(const model_scenario *chosen, rl::scheduler_type_e scheduler, bool mutant)
{
    static std::ostream nowhere(nullptr);
    rl::ostringstream report;
    rl::test_params params;
    params.search_type = scheduler;
    params.iteration_count = RANDOM_SCHEDULES;
    params.context_bound = chosen->preemptions;
    params.execution_depth_limit = MAX_STEPS;
    params.output_stream = &report;
    params.progress_stream = &nowhere;
    params.output_history = mutant; /* stops Relacy from repeating the run to collect one */
    scenario = chosen;
    if (chosen->threads != 2 && chosen->threads != MAX_THREADS)
        give_up("a scenario must have 2 or 3 threads");
    bool passed =
        chosen->threads == 2 ? rl::simulate<suite<2>>(params) : rl::simulate<suite<3>>(params);
    if (!passed && !mutant) {
        printf("%sFAILED: %s: %s\n", report.str().c_str(), chosen->name,
               rl::test_result_str(params.test_result));
        exit(1);
    }
    return params;
}

bool mutant_fails()
{
    for (auto scheduler : {rl::sched_random, rl::sched_bound})
        for (const model_scenario *each = model_scenarios; each->name; each++) {
            rl::test_result_e result = search(each, scheduler, true).test_result;
            if (result != rl::test_result_success) {
                printf("%s in \"%s\"\n", rl::test_result_str(result), each->name);
                return true;
            }
        }
    printf("no scenario fails\n");
    return false;
}

/* Inlining gives one line several sites. The checks' own lines are left alone. */
std::map<std::string, std::vector<site *>> sites_by_line()
{
    std::map<std::string, std::vector<site *>> lines;
    for (site *each = sites; each->code; each++) {
        const place &where = place_of(each->code);
        if (!strstr(where.line, "/tests/model_"))
            lines[std::string(basename(where.line)) + " " + each->operation].push_back(each);
    }
    return lines;
}

const model_spare_order *spare_order_at(const site &one)
{
    for (const model_spare_order *each = model_spare_orders; each->function; each++)
        if (!strcmp(each->function, place_of(one.code).function) &&
            !strcmp(each->operation, one.operation))
            return each;
    return nullptr;
}

} // namespace

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (const model_scenario *each = model_scenarios; each->name; each++) {
        unsigned long random = search(each, rl::sched_random, false).stop_iteration;
        unsigned long bounded = search(each, rl::sched_bound, false).stop_iteration;
        printf("%s: %lu random runs, and all %lu with up to %u preemptions\n", each->name, random,
               bounded, each->preemptions);
    }

    unsigned caught = 0, missed = 0;
    for (auto &[line, group] : sites_by_line()) {
        printf("weaker %s in %s: ", line.c_str(), place_of(group[0]->code).function);
        if (const model_spare_order *spare = spare_order_at(*group[0])) {
            printf("not tried: %s\n", spare->reason);
            continue;
        }
        for (site *each : group)
            each->weakened = true;
        ++(mutant_fails() ? caught : missed);
        for (site *each : group)
            each->weakened = false;
    }
    bool passed = caught && !missed;
    printf("%s: %u of %u mutants caught\n", passed ? "PASSED" : "FAILED", caught, caught + missed);
    return !passed;
}

extern "C" {

void model_fail(const char *message)
{
    note(CALLER, "failed check", nullptr, 0);
    rl::ctx().fail_test(message, rl::test_result_user_assert_failed, RL_INFO);
}

void model_yield(void)
{
    switch_threads([] { rl::ctx().yield(1, RL_INFO); });
}

void model_thread_local(void *pointer_address)
{
    thread_local_address = static_cast<void **>(pointer_address);
}

long model_syscall(long number, ...)
{
    va_list arguments;
    va_start(arguments, number);
    if (number == SYS_futex) {
        uint32_t *address = va_arg(arguments, uint32_t *);
        int operation = va_arg(arguments, int) & FUTEX_CMD_MASK;
        uint32_t value = va_arg(arguments, uint32_t);
        if (operation != FUTEX_WAKE && (operation != FUTEX_WAIT || va_arg(arguments, void *)))
            give_up("this use of futex(2) has no model");
        wait_or_wake(address, operation, value, CALLER);
    } else if (number != SYS_membarrier) {
        give_up("this system call has no model");
    } else if (va_arg(arguments, int) == MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        membarrier(CALLER);
    }
    va_end(arguments);
    return 0;
}

/* The compiler's hooks. Code that needs one which is missing here fails to link. */
// clang-format off
void __tsan_init(void) {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit(void) {}
void __tsan_atomic_signal_fence(int) { compiler_fence(CALLER); }
void __tsan_read_range(void *at, size_t size) { plain_access(at, size, 0, CALLER); }
void __tsan_write_range(void *at, size_t size) { plain_access(at, size, WRITES, CALLER); }

#define PLAIN_HOOKS(size) \
    void __tsan_read##size(void *at) { plain_access(at, size, 0, CALLER); } \
    void __tsan_write##size(void *at) { plain_access(at, size, WRITES, CALLER); }
PLAIN_HOOKS(1) PLAIN_HOOKS(2) PLAIN_HOOKS(4) PLAIN_HOOKS(8) PLAIN_HOOKS(16)

#define ATOMIC_HOOKS(bits, type) \
    type __tsan_atomic##bits##_load(const volatile type *at, int order) \
        { return load(at, sizeof *at, order, CALLER); } \
    void __tsan_atomic##bits##_store(volatile type *at, type value, int order) \
        { store(at, sizeof *at, value, order, CALLER); } \
    type __tsan_atomic##bits##_exchange(volatile type *at, type value, int order) \
        { return exchange(at, sizeof *at, value, order, CALLER); } \
    int __tsan_atomic##bits##_compare_exchange_strong(volatile type *at, type *expected, type value, int order, int) \
        { return compare_exchange(at, sizeof *at, expected, value, order, false, CALLER); } \
    int __tsan_atomic##bits##_compare_exchange_weak(volatile type *at, type *expected, type value, int order, int) \
        { return compare_exchange(at, sizeof *at, expected, value, order, true, CALLER); }
ATOMIC_HOOKS(8, uint8_t) ATOMIC_HOOKS(32, uint32_t) ATOMIC_HOOKS(64, uint64_t)
// clang-format on
}
