#include "unit.h"

#include "engine/slurm/gpus.h"
#include "engine/slurm/request.h"
#include "job/allocation.h"
#include "job/hostlist.h"

/* `variables` are separated by semicolons. Hosts come out as NAME:SLOTS/CPUS. */
static char *read_allocation(const char *variables)
{
    struct strv env = {0};
    struct allocation allocation;
    struct error err;
    struct buffer out = {0};
    strv_add_split(&env, variables, ';');
    int result = allocation_read(&env, &allocation, &err);
    buffer_add_text(&out, result < 0 ? err.text : "");
    for (size_t i = 0; result == 0 && i < allocation.hosts.count; i++) {
        const struct host *host = &allocation.hosts.items[i];
        buffer_printf(&out, "%s%s:%u/%u", i ? " " : "", host->name, host->slots, host->cpus);
    }
    allocation_free(&allocation);
    strv_free(&env);
    return buffer_take(&out);
}

#define SLURM "SLURM_JOB_ID=1;SLURM_JOB_NODELIST=n[1-3];SLURM_JOB_CPUS_PER_NODE=16(x2),4;"

TEST(hosts_slots_and_cpus_are_read)
{
    static const char *const cases[][2] = {
        {SLURM "SLURM_NTASKS=5;SLURM_TASKS_PER_NODE=2(x2),1", "n1:2/16 n2:2/16 n3:1/4"},
        {SLURM "SLURM_NTASKS=3;SLURM_TASKS_PER_NODE=1(x3)", "n1:0/16 n2:0/16 n3:0/4"},
        {SLURM "SLURM_TASKS_PER_NODE=16(x2),4", "n1:0/16 n2:0/16 n3:0/4"},
        {SLURM "SLURM_NTASKS=2;SLURM_TASKS_PER_NODE=2", "n1:0/16 n2:0/16 n3:0/4"},
        {SLURM "SLURM_NTASKS=2;SLURM_TASKS_PER_NODE=2(x9)", "n1:0/16 n2:0/16 n3:0/4"},
        {"LSB_MCPU_HOSTS=a 4 b 2 ", "a:4/0 b:2/0"},
        {"LSB_HOSTS=a a b", "a:2/0 b:1/0"},
        {"SLURM_JOB_ID=;SLURM_JOB_NODELIST=", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(read_allocation(cases[i][0]), cases[i][1]);
}

TEST(a_broken_variable_is_named)
{
    static const char *const cases[][2] = {
        {"SLURM_JOB_ID=1;SLURM_JOB_NODELIST=n[3-", "SLURM_JOB_NODELIST"},
        {SLURM "SLURM_HET_SIZE=2", "heterogeneous"},
        {"LSB_MCPU_HOSTS=a 4 b", "LSB_MCPU_HOSTS: expected pairs"},
        {"PBS_NODEFILE=/no/such", "/no/such"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = read_allocation(cases[i][0]);
        assert_holds(text, cases[i][1]);
        free(text);
    }
}

TEST(a_node_with_more_gpus_than_the_least_gets_its_own_step)
{
    struct hosts hosts = {0};
    hostlist_parse(&hosts, "n[1-3]", NULL, &(struct error){""});
    gpus_read_job("JobId=70 JobName=other\n  Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:8(IDX:0-7)\n"
                  "JobId=7 JobName=ours\n"
                  "  Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:0-1),gpumem(CNT:16)\n"
                  "  Nodes=n3 CPU_IDs=0-2 Mem=0 GRES=gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)\n"
                  "  TresPerTask=gres:gpu:1\n",
                  "7", &hosts);
    assert_string_equal(hosts.items[0].gpu_request, "--gpus-per-node=2");
    assert_false(gpus_need_own_step(&hosts.items[1]));
    assert_string_equal(hosts.items[2].gpu_request, "--gpus=3");
    hosts_free(&hosts);
}

static void expect_request(struct job job, const char *expected)
{
    struct strv argv = {0};
    job.engine = job.accelerator = "auto";
    job.grace = 30 * SECOND;
    assert_int_equal(request_add_flags(&job, true, &argv, &(struct error){""}), 0);
    char *line = strv_join(&argv, " ");
    assert_string_equal(line + strlen("--job-name=rankrun --no-kill "), expected);
    free(line);
    strv_free(&argv);
}

TEST(a_request_follows_the_jobs_size_and_time)
{
    expect_request((struct job){.ranks = 3}, "--ntasks=3");
    expect_request((struct job){.ranks = 3, .nodes = 2}, "--nodes=2 --ntasks-per-node=2");
    expect_request((struct job){.ranks = 8, .ranks_per_node = 4, .devices_per_rank = 2},
                   "--nodes=2 --ntasks-per-node=4 --gpus-per-node=8");
    expect_request((struct job){.nodes = 1, .devices = "3,1"}, "--nodes=1 --gpus-per-node=4");
    struct job roles[] = {{.ranks = 8, .accelerator = "cpu"},
                          {.ranks = 8, .ranks_per_node = 2, .accelerator = "cpu"}};
    expect_request((struct job){.roles = roles, .role_count = 2}, "--nodes=4 --ntasks-per-node=4");
    expect_request((struct job){.time = 2 * HOUR}, "--time=120 --signal=B:URG@35");
    expect_request((struct job){.time = 90 * SECOND}, "--time=2");
}

RUN_TESTS(cmocka_unit_test(hosts_slots_and_cpus_are_read),
          cmocka_unit_test(a_broken_variable_is_named),
          cmocka_unit_test(a_node_with_more_gpus_than_the_least_gets_its_own_step),
          cmocka_unit_test(a_request_follows_the_jobs_size_and_time))
