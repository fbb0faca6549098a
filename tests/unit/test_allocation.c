#include "unit.h"

#include "engine/slurm/gpu_share.h"
#include "engine/slurm/gpus.h"
#include "engine/slurm/request.h"
#include "engine/slurm/time_limit.h"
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
    hostlist_parse(&hosts, "n[1-3]", NULL, &(struct error){0});
    gpus_read_job("JobId=70 JobName=other\n  Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:8(IDX:0-7)\n"
                  "JobId=7 JobName=ours\n"
                  "  Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:0-1),gpumem(CNT:16)\n"
                  "  Nodes=n3 CPU_IDs=0-2 Mem=0 GRES=gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)\n"
                  "  TresPerTask=gres:gpu:1\n",
                  "7", 1, &hosts);
    assert_string_equal(hosts.items[0].gpu_request, "--gpus-per-node=2");
    assert_false(gpus_need_own_step(&hosts.items[1]));
    assert_string_equal(hosts.items[2].gpu_request, "--gpus=3");
    hosts_free(&hosts);
}

TEST(gpus_that_came_with_a_whole_node_are_named_only_when_needed)
{
    static const char job[] = "JobId=7 JobName=ours\n"
                              "  Nodes=n1 CPU_IDs=0-7 Mem=0 GRES=gpu:4(IDX:0-3)\n"
                              "  TresPerNode=gres/gpu:a100:2,gres/gpumem:8\n";
    struct hosts hosts = {0};
    hostlist_parse(&hosts, "n1", NULL, &(struct error){0});
    gpus_read_job(job, "7", 2, &hosts);
    assert_null(hosts.items[0].gpu_request);
    assert_int_equal(hosts.items[0].step_gpus, 2);
    gpus_read_job(job, "7", 3, &hosts);
    assert_string_equal(hosts.items[0].gpu_request, "--gpus-per-node=4");
    assert_int_equal(hosts.items[0].step_gpus, 4);
    hosts_free(&hosts);
}

TEST(whole_nodes_give_an_even_share_of_what_the_job_or_its_tasks_asked_for)
{
    static const struct {
        const char *asked;
        uint32_t needed;
        const char *request;
    } cases[] = {
        {"TresPerJob=gres/gpu:6", 1, "--gpus-per-node=3"},
        {"TresPerJob=gres/gpu:6", 0, "--gpus-per-node=4"},
        {"TresPerJob=gres/gpu:6", 4, "--gpus-per-node=4"},
        {"TresPerJob=gres/gpu:5", 1, "--gpus-per-node=4"},
        {"TresPerTask=cpu=2,gres/gpu=2", 1, "--gpus-per-node=2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hosts hosts = {0};
        hostlist_parse(&hosts, "n[1-2]", NULL, &(struct error){0});
        char *job = str_format("JobId=7 JobName=ours\n  NumNodes=2 NumCPUs=16 NumTasks=2\n"
                               "  Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:4(IDX:0-3)\n  %s\n",
                               cases[i].asked);
        gpus_read_job(job, "7", cases[i].needed, &hosts);
        assert_string_equal(hosts.items[1].gpu_request, cases[i].request);
        free(job);
        hosts_free(&hosts);
    }
}

TEST(gpus_on_more_sockets_than_the_cores_are_noticed)
{
    static const char node[] =
        "NodeName=n1 CoresPerSocket=2 Gres=gpu:4(S:0-1) Sockets=2 ThreadsPerCore=2";
    assert_true(gpus_span_more_sockets("Nodes=n1 CPU_IDs=0-1 GRES=gpu:4(IDX:0-3)", node));
    assert_true(gpus_span_more_sockets("Nodes=n1 CPU_IDs=4-7 GRES=gpu:2(IDX:1,2)", node));
    assert_false(gpus_span_more_sockets("Nodes=n1 CPU_IDs=0-1 GRES=gpu:2(IDX:0-1)", node));
    assert_false(gpus_span_more_sockets("Nodes=n1 CPU_IDs=0-1,4-5 GRES=gpu:4(IDX:0-3)", node));
    assert_false(gpus_span_more_sockets("Nodes=n1 CPU_IDs=0 GRES=gpu:4(IDX:0-3)",
                                        "NodeName=n1 CoresPerSocket=2 Gres=gpu:4"));
    assert_true(gpus_span_more_sockets(
        "Nodes=n1 CPU_IDs=0-1 GRES=gpu:4(IDX:0-3)",
        "NodeName=n1 CoresPerSocket=2 Gres=gpumem:no_consume:40G,gpu:4(S:0-1) ThreadsPerCore=2"));
}

#define COUNTS_MEMORY "SelectType     = select/cons_tres\nSelectTypeParameters = CR_CORE_MEMORY\n"
#define USUAL_SITE COUNTS_MEMORY "DefMemPerCPU   = 1000\n"

static char *choose_share(const char *line, const char *variables, const char *config)
{
    struct strv request = {0};
    struct strv env = {0};
    struct strv partitions = {0};
    struct strv nodes = {0};
    struct strv flags = {0};
    strv_add_words(&request, line);
    strv_add_words(&env, variables);
    strv_add_each(&partitions, "PartitionName=cpu Default=YES", "PartitionName=gpu Default=NO",
                  "PartitionName=whole OverSubscribe=EXCLUSIVE",
                  "PartitionName=small MaxCPUsPerNode=16 MaxMemPerCPU=2000",
                  "PartitionName=set JobDefaults=DefCpuPerGPU=4,DefMemPerGPU=9");
    strv_add_each(&nodes, "NodeName=c CPUTot=8 Gres=(null) RealMemory=9 Partitions=cpu",
                  "NodeName=a CPUEfctv=62 CPUTot=64 Gres=gpu:a100:4(S:0-1),gpumem:80 "
                  "RealMemory=404000 MemSpecLimit=4000 ThreadsPerCore=2 "
                  "Partitions=gpu,whole,small,set",
                  "NodeName=t CPUTot=32 Gres=gpu:t4:8 RealMemory=160000 Partitions=gpu");
    gpu_share_choose(&request, &env, (struct site_description){config, &partitions, &nodes},
                     &flags);
    char *chosen = strv_join(&flags, " ");
    strv_free(&flags);
    strv_free(&nodes);
    strv_free(&partitions);
    strv_free(&env);
    strv_free(&request);
    return chosen;
}

TEST(gpus_come_with_their_share_unless_the_user_or_the_site_says_otherwise)
{
    static const char *const cases[][4] = {
        {"salloc --partition=gpu --gres=gpu:a100:2", "", USUAL_SITE,
         "--cpus-per-gpu=14 --mem-per-gpu=100000M"},
        {"salloc -p gpu --tres-per-task=cpu=2,gres/gpu:a100=2", "", USUAL_SITE,
         "--mem-per-gpu=100000M"},
        {"salloc -p gpu --gpus-per-node=2", "", USUAL_SITE,
         "--cpus-per-gpu=4 --mem-per-gpu=20000M"},
        {"sbatch -G2", "", USUAL_SITE, "--cpus-per-gpu=4 --mem-per-gpu=20000M"},
        {"sbatch --gres gpu", "SBATCH_PARTITION=small", USUAL_SITE,
         "--cpus-per-gpu=4 --mem-per-gpu=8000M"},
        {"sbatch -pgpu --gres=gpu:1 -c 2", "", USUAL_SITE, "--mem-per-gpu=20000M"},
        {"sbatch -pgpu --gres=gpu:1 -c 30", "", USUAL_SITE, ""},
        {"sbatch -pgpu --gres=gpu:1 --mem=0", "", USUAL_SITE, "--cpus-per-gpu=4"},
        {"sbatch -pgpu --gres=gpu:1", "SBATCH_MEM_PER_NODE=1G", USUAL_SITE, "--cpus-per-gpu=4"},
        {"sbatch -pgpu --gres=gpu:1", "", COUNTS_MEMORY, "--cpus-per-gpu=4"},
        {"sbatch -pgpu --gres=gpu:1", "", "SelectType = select/cons_tres\nDefMemPerCPU = 1\n",
         "--cpus-per-gpu=4"},
        {"sbatch -pgpu --gres=gpu:1", "", "SelectType = select/linear\n", ""},
        {"sbatch -pgpu --gres=gpu:1 --exclusive", "", USUAL_SITE, ""},
        {"sbatch -pwhole --gres=gpu:1", "", USUAL_SITE, ""},
        {"sbatch -pset --gres=gpu:1", "", USUAL_SITE, ""},
        {"sbatch -pgpu --gres=gpumem:1", "", USUAL_SITE, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(choose_share(cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
}

TEST(ranks_are_stopped_ahead_of_the_allocations_end)
{
    static const struct {
        const char *answer;
        millis elapsed;
        millis delay;
    } cases[] = {
        {"JobState=RUNNING RunTime=00:00:00 TimeLimit=00:01:00", 0, 45 * SECOND},
        {"JobState=RUNNING RunTime=1-23:00:00 TimeLimit=2-00:00:00", DAY, HOUR - (35 * SECOND)},
        {"JobState=RUNNING RunTime=00:59:40 TimeLimit=01:00:00", 0, 15 * SECOND},
        {"JobState=RUNNING RunTime=00:59:40 TimeLimit=01:00:00", HOUR, 0},
        {"JobState=RUNNING RunTime=00:00:09 TimeLimit=UNLIMITED", 0, NEVER},
        {"OverTimeLimit = UNLIMITED\nJobState=RUNNING RunTime=00:00:09 TimeLimit=00:01:00", 0,
         NEVER},
        {"OverTimeLimit=1\nOverTimeLimit = UNLIMITED\nJobState=RUNNING RunTime=00:00:00 "
         "TimeLimit=00:01:00",
         0, 90 * SECOND},
    };
    millis delay = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(time_limit_read_stop(cases[i].answer, 30 * SECOND, cases[i].elapsed, &delay));
        assert_int_equal(delay, cases[i].delay);
    }
    assert_false(
        time_limit_read_stop("JobState=TIMEOUT RunTime=00:01:00 TimeLimit=00:01:00", 0, 0, &delay));
    assert_false(time_limit_read_stop("Unable to contact slurm controller", 0, 0, &delay));
}

static void expect_request(struct job job, const char *expected)
{
    struct strv argv = {0};
    job.accelerator = ACCELERATOR_AUTO;
    job.grace = 30 * SECOND;
    assert_int_equal(request_add_flags(&job, true, &argv, &(struct error){0}), 0);
    char *line = strv_join(&argv, " ");
    assert_string_equal(
        line + strlen(job.spares ? "--job-name=rankrun --no-kill " : "--job-name=rankrun "),
        expected);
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
    struct job roles[] = {{.ranks = 8, .accelerator = ACCELERATOR_CPU},
                          {.ranks = 8, .ranks_per_node = 2, .accelerator = ACCELERATOR_CPU}};
    expect_request((struct job){.roles = roles, .role_count = 2}, "--nodes=4 --ntasks-per-node=4");
    expect_request((struct job){.time = 2 * HOUR}, "--time=120 --signal=B:URG@35");
    expect_request((struct job){.time = 90 * SECOND}, "--time=2");
}

static void expect_gpus_beside(const char *arguments, const char *gpus)
{
    struct job job = {.nodes = 1, .ranks_per_node = 2, .devices_per_rank = 1};
    strv_add_words(&job.slurm_args, arguments);
    char *expected = str_format("--nodes=1 --ntasks-per-node=2 %s%s", gpus, arguments);
    expect_request(job, expected);
    free(expected);
    strv_free(&job.slurm_args);
}

TEST(gpus_are_requested_unless_an_argument_really_asks_for_some)
{
    static const char *const silent[] = {"--qos=gpu",          "-p gpu",
                                         "--constraint=gpu80", "--mem-per-gpu=32G",
                                         "--gres=gpumem:1",    "--gpu-bind=none"};
    static const char *const asking[] = {"--gres=nvme:1,gpu:a100:2",
                                         "--gres gpu",
                                         "--gres=gres:gpu:2",
                                         "--gpus-per-nod=2",
                                         "-G2",
                                         "--gpus-per-task 1",
                                         "--ntasks-per-gpu=2",
                                         "--tres-per-task=cpu=4,gres/gpu=1"};
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        expect_gpus_beside(silent[i], "--gpus-per-node=2 ");
    for (size_t i = 0; i < COUNT_OF(asking); i++)
        expect_gpus_beside(asking[i], "");
}

TEST(a_flag_of_one_letter_may_have_its_value_attached)
{
    struct strv words = {0};
    strv_add_words(&words, "-xnode1 -a 1-4 --exclusive -ifacex");
    assert_string_equal(job_find_argument(&words, "-x"), "node1");
    assert_string_equal(job_find_argument(&words, "-a"), "1-4");
    assert_null(job_find_argument(&words, "-e"));
    assert_null(job_find_argument(&words, "-iface"));
    strv_free(&words);
}

RUN_TESTS(cmocka_unit_test(a_flag_of_one_letter_may_have_its_value_attached),
          cmocka_unit_test(gpus_are_requested_unless_an_argument_really_asks_for_some),
          cmocka_unit_test(hosts_slots_and_cpus_are_read),
          cmocka_unit_test(a_broken_variable_is_named),
          cmocka_unit_test(a_node_with_more_gpus_than_the_least_gets_its_own_step),
          cmocka_unit_test(gpus_that_came_with_a_whole_node_are_named_only_when_needed),
          cmocka_unit_test(whole_nodes_give_an_even_share_of_what_the_job_or_its_tasks_asked_for),
          cmocka_unit_test(gpus_on_more_sockets_than_the_cores_are_noticed),
          cmocka_unit_test(gpus_come_with_their_share_unless_the_user_or_the_site_says_otherwise),
          cmocka_unit_test(ranks_are_stopped_ahead_of_the_allocations_end),
          cmocka_unit_test(a_request_follows_the_jobs_size_and_time))
