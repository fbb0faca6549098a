/* Seeded properties of placement, over random machines with random cores withheld. */
#include "unit.h"

#include "base/text.h"
#include "plan/health.h"
#include "plan/placement.h"

enum { ROUNDS = 20000, MOST_RANKS = 40, MOST_CORES = 256 };

/* Of a whole machine. Domains are numbered throughout it. */
struct shape {
    uint32_t sockets, numas, caches, cores;
};

static void add_cores(struct hardware *hardware, struct shape shape)
{
    uint32_t siblings = 1 + below(2);
    uint32_t one_in = below(2) ? 0 : 2 + below(4);
    uint32_t absent_numa = below(4) ? UINT32_MAX : below(shape.numas);
    for (uint32_t i = 0; i < shape.cores; i++) {
        struct core core = {{0},
                            i * shape.sockets / shape.cores,
                            i * shape.numas / shape.cores,
                            i * shape.caches / shape.cores};
        bool withheld = core.numa == absent_numa || (one_in && below(one_in) == 0);
        if (withheld && (hardware->core_count || i + 1 < shape.cores))
            continue;
        for (uint32_t sibling = 0; sibling < siblings; sibling++)
            numbers_add(&core.cpus, i + (sibling * shape.cores));
        hardware->cores = mem_grow(hardware->cores, hardware->core_count, sizeof core);
        hardware->cores[hardware->core_count++] = core;
    }
}

static void add_devices(struct hardware *hardware, struct shape shape, size_t count)
{
    bool on_caches = below(2);
    uint32_t caches = (uint32_t)max_size(shape.caches, 1);
    hardware->devices = mem_array(count, sizeof *hardware->devices);
    hardware->device_count = count;
    for (uint32_t number = 0; number < count; number++) {
        uint32_t cache = below(shape.caches);
        struct locality place = {.numa = cache * shape.numas / caches,
                                 .package = cache * shape.sockets / caches};
        for (uint32_t i = 0; i < hardware->core_count; i++)
            if ((on_caches ? hardware->cores[i].cache == cache
                           : hardware->cores[i].numa == place.numa) &&
                place.core_count++ == 0)
                place.first_core = i;
        hardware->devices[number] = (struct device){DEVICE_CUDA, number, number, NULL, place, {0}};
    }
}

struct trial {
    struct job job;
    struct host_facts facts;
    struct host_plan host;
    struct rank_plan ranks[MOST_RANKS];
};

static void make_machine(struct trial *trial, size_t devices)
{
    struct shape shape = {.sockets = 1 + below(2)};
    shape.numas = shape.sockets * (1 + below(4));
    shape.caches = shape.numas * (1 + below(3));
    shape.cores = shape.caches * (1 + below(8));
    *trial = (struct trial){.job = {.accelerator = ACCELERATOR_AUTO, .bind = BIND_AUTO}};
    add_cores(&trial->facts.hardware, shape);
    add_devices(&trial->facts.hardware, shape, devices);
}

static void place(struct trial *trial, size_t rank_count)
{
    struct error err = {0};
    trial->host.rank_count = (uint32_t)rank_count;
    devices_list(&trial->job, &trial->facts, &trial->host.devices, &err);
    placement_plan(&trial->job, &trial->facts, &trial->host, trial->ranks, &err);
    assert_string_equal(err.text, "");
}

static void clear(struct trial *trial)
{
    for (size_t rank = 0; rank < MOST_RANKS; rank++)
        numbers_free(&trial->ranks[rank].cores);
    devices_free(&trial->host.devices);
    host_facts_free(&trial->facts);
}

/* Fills in each core's rank plus one. */
static void assert_disjoint_and_allowed(const struct trial *trial, size_t *owners)
{
    for (size_t rank = 0; rank < trial->host.rank_count; rank++) {
        const struct numbers *cores = &trial->ranks[rank].cores;
        assert_true(cores->count > 0);
        assert_int_equal(trial->ranks[rank].threads, cores->count);
        if (trial->job.cpus_per_rank)
            assert_int_equal(cores->count, trial->job.cpus_per_rank);
        for (size_t i = 0; i < cores->count; i++) {
            assert_true(cores->items[i] < trial->facts.hardware.core_count);
            assert_int_equal(owners[cores->items[i]], 0);
            owners[cores->items[i]] = rank + 1;
        }
    }
}

static uint32_t domain_of(const struct core *core, int level)
{
    const uint32_t domains[] = {core->package, core->numa, core->cache};
    return domains[level];
}

/* A rank that reaches into two domains has both to itself. */
static void assert_borders_kept(const struct hardware *hardware, const size_t *owners, int level)
{
    for (size_t a = 0; a + 1 < hardware->core_count; a++) {
        uint32_t first = domain_of(&hardware->cores[a], level);
        uint32_t second = domain_of(&hardware->cores[a + 1], level);
        for (size_t i = 0;
             owners[a] && owners[a] == owners[a + 1] && first != second && i < hardware->core_count;
             i++)
            if (domain_of(&hardware->cores[i], level) == first ||
                domain_of(&hardware->cores[i], level) == second)
                assert_int_equal(owners[i], owners[a]);
    }
}

TEST(cpu_ranks_get_disjoint_cores_along_the_borders)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct trial trial;
        size_t owners[MOST_CORES] = {0};
        make_machine(&trial, 0);
        size_t cores = trial.facts.hardware.core_count;
        size_t ranks = 1 + below(min_size(cores, MOST_RANKS));
        trial.job.bind = ranks == 1 ? BIND_CORES : BIND_AUTO;
        trial.job.cpus_per_rank = below(3) ? 0 : 1 + below(cores / ranks);
        place(&trial, ranks);
        assert_disjoint_and_allowed(&trial, owners);
        for (int level = 0; level < 3 && !trial.job.cpus_per_rank; level++)
            assert_borders_kept(&trial.facts.hardware, owners, level);
        clear(&trial);
    }
}

static const struct device *device_of(const struct trial *trial, size_t rank)
{
    return trial->host.devices.items[rank].device;
}

static size_t cores_on(const struct hardware *hardware, uint32_t numa)
{
    size_t count = 0;
    for (size_t i = 0; i < hardware->core_count; i++)
        count += hardware->cores[i].numa == numa;
    return count;
}

/* A local choice exists if the device's node has a core for every rank whose device is there. */
static void assert_local_where_possible(const struct trial *trial, size_t rank)
{
    const struct hardware *hardware = &trial->facts.hardware;
    const struct numbers *cores = &trial->ranks[rank].cores;
    uint32_t numa = device_of(trial, rank)->locality.numa;
    size_t rivals = 0;
    for (size_t other = 0; other < trial->host.rank_count; other++)
        rivals += device_of(trial, other)->locality.numa == numa;
    if (cores_on(hardware, numa) < (trial->host.binding == BINDING_OWN ? rivals : 1))
        return;
    assert_true(cores->count > 0);
    for (size_t i = 0; i < cores->count; i++)
        assert_int_equal(hardware->cores[cores->items[i]].numa, numa);
}

TEST(ranks_with_devices_sit_beside_them)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct trial trial;
        size_t owners[MOST_CORES] = {0};
        size_t devices = 2 + below(15);
        make_machine(&trial, devices);
        trial.job.bind = below(3) ? BIND_CORES : BIND_AUTO;
        place(&trial, 2 + below(devices - 1));
        if (trial.host.binding == BINDING_OWN)
            assert_disjoint_and_allowed(&trial, owners);
        for (size_t rank = 0; rank < trial.host.rank_count; rank++) {
            assert_local_where_possible(&trial, rank);
            for (size_t other = 0; other < rank; other++)
                assert_ptr_not_equal(device_of(&trial, rank), device_of(&trial, other));
        }
        clear(&trial);
    }
}

TEST(a_device_without_allowed_cores_is_the_last_resort)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct trial trial;
        make_machine(&trial, 8);
        size_t ranks = 1 + below(7);
        place(&trial, ranks);
        for (size_t used = 0; used < ranks; used++)
            for (size_t spare = ranks;
                 spare < 8 &&
                 !cores_on(&trial.facts.hardware, device_of(&trial, used)->locality.numa);
                 spare++)
                assert_int_equal(
                    cores_on(&trial.facts.hardware, device_of(&trial, spare)->locality.numa), 0);
        clear(&trial);
    }
}

TEST(several_devices_and_stated_cores_per_rank_stay_disjoint)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct trial trial;
        size_t owners[MOST_CORES] = {0};
        make_machine(&trial, 12);
        trial.job.bind = BIND_CORES;
        trial.job.devices_per_rank = 1 + below(4);
        size_t cores = trial.facts.hardware.core_count;
        size_t ranks = 1 + below(min_size(cores, 12 / trial.job.devices_per_rank));
        trial.job.cpus_per_rank = below(2) ? 0 : 1 + below(cores / ranks);
        place(&trial, ranks);
        assert_disjoint_and_allowed(&trial, owners);
        clear(&trial);
    }
}

TEST(the_health_gate_judges_the_gpu_that_the_plan_will_choose)
{
    /* The job's only core is near GPU 1, so a lone rank gets that GPU. */
    struct device gpus[] = {{DEVICE_CUDA, 0, 0, .locality = {.numa = 0, .package = 0}},
                            {DEVICE_CUDA, 1, 1, .locality = {0, 1, .numa = 1, .package = 1}}};
    for (int lost = 0; lost <= 1; lost++) {
        struct host_facts facts = {
            .hardware = {&(struct core){.package = 1, .numa = 1}, 1, .devices = gpus,
                         .device_count = 2},
            .health = str_format("{\"gpus\": [{\"number\": %d, \"is_lost\": true}]}", lost)};
        struct health_verdict verdict = health_judge(&(struct job){0}, &facts, NULL, 1);
        assert_int_equal(verdict.fault != NULL, lost == 1);
        free(verdict.fault);
        free(facts.health);
    }
}

RUN_TESTS(cmocka_unit_test(cpu_ranks_get_disjoint_cores_along_the_borders),
          cmocka_unit_test(ranks_with_devices_sit_beside_them),
          cmocka_unit_test(a_device_without_allowed_cores_is_the_last_resort),
          cmocka_unit_test(several_devices_and_stated_cores_per_rank_stay_disjoint),
          cmocka_unit_test(the_health_gate_judges_the_gpu_that_the_plan_will_choose))
