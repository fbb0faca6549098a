#include "unit.h"

#include "job/launchers/inner.h"
#include "job/launchers/outer.h"
#include "job/launchers/replacement.h"
#include "job/launchers/shell_words.h"
#include "job/launchers/wrappers.h"

static struct job make_job(const char *command)
{
    struct job job;
    struct shell_command words;
    job_init(&job, VERB_RUN, "");
    assert_true(shell_read_command(command, &(size_t){0}, &words));
    strv_add_all(&job.command, &words.words);
    shell_command_free(&words);
    return job;
}

/* The line that a refusal offers, or "" if there is no refusal. */
static char *offered(const struct error *err)
{
    const char *line = strstr(err->text, "\n  rankrun run ");
    assert_true(line || !*err->text);
    line = line ? line + strlen("\n  rankrun run ") : "";
    return str_slice(line, strcspn(line, "\n"));
}

static void assert_offers(const char *command, const char *expected)
{
    struct job job = make_job(command);
    struct error err = {0};
    setenv("HF_HOME", "/dev/null", 1); /* so that the user's settings of Accelerate do not count */
    inner_launcher_check(&job, &(struct typed){"run", .has_command = true}, false, &err);
    assert_text(offered(&err), expected);
    job_free(&job);
}

TEST(a_launchers_flags_become_options)
{
    assert_offers("torchrun --standalone --nproc_per_node=8 a.py -n 1",
                  "--ranks-per-node 8 a.py -n 1");
    assert_offers("torchrun --nproc-per-node gpu --tee 3 -m a.b --module c", "-m a.b --module c");
    assert_offers("torchrun --no-python ./a", "./a");
    assert_offers("/on/the/hosts/bin/torchrun a.py", "/on/the/hosts/bin/python -u a.py");
    assert_offers("sh -c '$VENV/bin/torchrun a.py'", "sh -c 'python3 -u a.py'");
    assert_offers("torchrun --nnodes 2 --node_rank 1 --master_addr h --master_port 5 a.py",
                  "-N 2 --engine join --link-addr h --link-port 5 --node-rank 1 a.py");
    assert_offers("python3.11 -um torch.distributed.run a.py", "python3.11 -u a.py");
    assert_offers("python -m torch.distributed.launch a.py b",
                  "--local-rank-flag=--local-rank python -u a.py b");
    assert_offers("accelerate launch --multi_gpu --num_processes 2 --mixed_precision bf16 a.py",
                  "-n 2 -e ACCELERATE_MIXED_PRECISION=bf16 --framework accelerate a.py");
    assert_offers("deepspeed --num_gpus 2 a.py",
                  "--ranks-per-node 2 --framework deepspeed --local-rank-arg a.py");
    assert_offers("deepspeed --include=localhost:2,3 a.py",
                  "--devices 2,3 --framework deepspeed --local-rank-arg a.py");
    assert_offers("fabric run --num-nodes 2 --node-rank 1 --main-address h a.py",
                  "-N 2 --engine join --link-addr h --node-rank 1 --ranks-per-node 1 "
                  "--accelerator none --unset OMP_NUM_THREADS sh -c 'exec fabric run "
                  "--num-nodes 2 --node-rank 1 --main-address h --num-nodes $WORLD_SIZE "
                  "--node-rank $RANK --main-address $MASTER_ADDR --main-port $MASTER_PORT a.py'");
    assert_offers("horovodrun -np 4 -H a:2,b:2 --autotune python a.py",
                  "-n 4 -H a:2,b:2 --mpi python a.py");
    assert_offers("/opt/mpi/bin/mpiexec -np 2 -mca pml ob1 -x A=1 -x PATH --bind-to none ./a",
                  "-n 2 -e OMPI_MCA_pml=ob1 -e A=1 --mpi --prepend PATH=/opt/mpi/bin/ ./a");
    assert_offers("srun -n4 -l --mpi=pmix ./a", "-n 4 --mpi ./a");
    assert_offers("srun -n 2 torchrun --nproc_per_node 4 a.py", "--ranks-per-node 4 a.py");
    assert_offers("rankrun run -np 2 --mpi -m a", "-n 2 --mpi -m a");
    assert_offers("rankrun torchrun --nproc_per_node 2 a.py", "--ranks-per-node 2 a.py");
}

TEST(the_program_is_not_taken_for_a_flags_value)
{
    assert_offers("mpirun -np 2 --report-bindings ./a.out b", "-n 2 --mpi ./a.out b");
    assert_offers("mpiexec -n 2 --env A=1 -genv B 2 ./a b", "-n 2 -e A=1 -e B=2 --mpi ./a b");
    assert_offers("mpiexec -n2 -genvnone a b", "-n 2 --mpi a b");
    assert_offers("horovodrun -np 2 --gloo a b", "-n 2 --mpi a b");
    assert_offers("deepspeed --no_local_rank --no_python --save_pid a b",
                  "--framework deepspeed a b");
    assert_offers("srun -n 2 -v a b", "-n 2 a b");
    assert_offers("srun -n 2 -pgpu a b", "-n 2 --partition gpu a b");
    assert_offers("srun -n 2 --container c a b", "-n 2 a b");
    assert_offers("jsrun -n2 --nrs 4 a b", "-n 4 --mpi a b");
    assert_offers("torchrun --nproc 2 --log-dir python-logs a.py", "--ranks-per-node 2 a.py");
}

TEST(a_repeated_flag_counts_as_it_does_for_the_launcher)
{
    assert_offers("mpirun -H a -H b -np 2 -np 4 ./a", "-H a,b -n 4 --mpi ./a");
}

TEST(wrappers_stay_in_front)
{
    assert_offers("env -u B A=1 nice -n 5 time -p torchrun a.py",
                  "env -u B A=1 nice -n 5 time -p python3 -u a.py");
    assert_offers("uv run --with x -m torch.distributed.run a.py",
                  "uv run --with x python3 -u a.py");
    assert_offers("conda run -n e timeout 1h mpirun ./a", "--mpi conda run -n e timeout 1h ./a");
    assert_offers("poetry run python -X dev -m accelerate.commands.launch a.py",
                  "--framework accelerate poetry run python -u a.py");
    assert_offers(
        "bash -o pipefail -lc 'cd d && A=1 torchrun --nproc_per_node 2 a.py 2>&1 | tee l'",
        "--ranks-per-node 2 bash -o pipefail -lc 'cd d && A=1 python3 -u a.py 2>&1 | tee l'");
}

TEST(what_is_right_is_not_refused)
{
    static const char *const commands[] = {
        "a.py --launcher torchrun b.py",
        "env echo mpirun -np 2 a",
        "conda run -n deepspeed python a.py",
        "uv run --with deepspeed a.py b",
        "python deepspeed.py a",
        "python -c mpirun a",
        "./ds a",
        "accelerate env",
        "mpirun --version",
        "rankrun ps --all",
        "rankrun top llm",
        "rankrun attach llm",
        "rankrun --engine local a.py",
        "sh -c 'mpirun --version >log; echo \"; torchrun a.py\" $(srun hostname) # ; srun a'",
        "sh -c '[ $RANK = 0 ] && mpirun -np 2 ./a'",
        "sh -c 'torchrun --nnodes $WORLD_SIZE --node_rank $RANK --master_addr $MASTER_ADDR a.py'",
        "sh -c 'python prepare.py && mpirun -np 2 ./a'",
        "sh -c 'mpirun -np 1 hostname; python train.py'",
        "env",
        "timeout",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_offers(commands[i], "");
}

TEST(the_offered_line_holds_no_secret)
{
    assert_offers("mpirun -x HF_TOKEN=hunter22 ./a --api-key hunter22",
                  "-e HF_TOKEN --mpi ./a --api-key '***'");
    assert_offers("sh -c 'HF_TOKEN=hunter22 torchrun a.py --password hunter33'",
                  "sh -c 'HF_TOKEN=*** python3 -u a.py --password ***'");
}

TEST(a_line_that_is_cut_short_says_so)
{
    struct job job = make_job("torchrun a.py");
    struct error err = {0};
    for (unsigned i = 0; i < 1000; i++)
        strv_printf(&job.command, "--flag%u=value", i);
    inner_launcher_check(&job, &(struct typed){"run", .has_command = true}, false, &err);
    assert_non_null(strstr(err.text, "=value\nThat line is cut short; add the rest"));
    job_free(&job);
}

TEST(whatever_is_offered_is_not_refused_again)
{
    struct strv pieces = {0};
    strv_add_words(&pieces,
                   "torchrun mpirun srun deepspeed accelerate launch rankrun run env uv sh "
                   "python -m -c -- - -n2 --nnodes=2 --mca --x -e a.py 2 A=1 ' \" $( ) ; < \\");
    for (size_t round = 0; round < 20000; round++) {
        struct strv words = {0};
        for (size_t count = 1 + below(7); count; count--)
            strv_add(&words, pieces.items[below(pieces.count)]);
        struct job job = {.verb = VERB_RUN, .command = words};
        if (round % 2) {
            job.command = (struct strv){0};
            strv_add_each(&job.command, "sh", "-c");
            strv_add_owned(&job.command, strv_join(&words, " "));
            strv_free(&words);
        }
        struct replacement first;
        struct replacement second;
        replacement_make(&first, &job, false);
        replacement_make(&second, &(struct job){.verb = VERB_RUN, .command = first.command}, false);
        assert_string_equal(second.launcher ? job.command.items[job.command.count - 1] : "", "");
        replacement_free(&first);
        replacement_free(&second);
        strv_free(&job.command);
    }
    strv_free(&pieces);
}

static void assert_pod_is_offered(const char *variables, const char *hosts, const char *expected)
{
    struct job job = make_job("a.py");
    struct strv env = {0};
    struct error err = {0};
    strv_add_words(&env, variables);
    strv_add_words(&job.host_lists, hosts);
    outer_launcher_check(&job, &(struct typed){"run", .has_command = true}, &env, &err);
    assert_text(offered(&err), expected);
    strv_free(&env);
    job_free(&job);
}

TEST(one_of_several_copies_is_refused)
{
    assert_pod_is_offered("PET_NNODES=2:4 PET_RDZV_ENDPOINT=h:5 PET_NPROC_PER_NODE=8", "",
                          "--engine join -N 4 --link-addr \"${PET_RDZV_ENDPOINT%:*}\" "
                          "--ranks-per-node 8 a.py");
    assert_pod_is_offered("WORLD_SIZE=2 RANK=1 MASTER_ADDR=h", "a,b",
                          "--engine join -N \"$WORLD_SIZE\" --node-rank \"$RANK\" "
                          "--link-addr \"$MASTER_ADDR\" a.py");
    assert_pod_is_offered("WORLD_SIZE=2 NODE_RANK=0 MASTER_ADDR=h", "",
                          "--engine join -N \"$WORLD_SIZE\" --node-rank \"$NODE_RANK\" "
                          "--link-addr \"$MASTER_ADDR\" a.py");
    assert_pod_is_offered("TORCHELASTIC_RUN_ID=none WORLD_SIZE=2 RANK=0 MASTER_ADDR=h", "", "a.py");
}

TEST(a_copy_that_is_alone_or_starts_the_others_is_not)
{
    assert_pod_is_offered("PET_NNODES=1 WORLD_SIZE=1 RANK=0 MASTER_ADDR=h", "", "");
    assert_pod_is_offered("WORLD_SIZE=8 MASTER_ADDR=h", "", "");
    assert_pod_is_offered("WORLD_SIZE=8 NODE_RANK=0 MASTER_ADDR=localhost", "", "");
    assert_pod_is_offered("WORLD_SIZE=8 NNODES=1 NODE_RANK=0 RANK=0 MASTER_ADDR=h", "", "");
    assert_pod_is_offered("JOB_COMPLETION_INDEX=3", "", "");
    assert_pod_is_offered("PET_NNODES=2 PET_NODE_RANK=0", "a,b", "");
    assert_pod_is_offered("WORLD_SIZE=8 RANK=0 MASTER_ADDR=h SLURM_JOB_ID=1 SLURM_JOB_NODELIST=a",
                          "", "");
}

TEST(bundled_flags_are_named_as_left_out)
{
    struct job job = make_job("srun -un4 python a.py");
    struct error err = {0};
    inner_launcher_check(&job, &(struct typed){"run", .has_command = true}, false, &err);
    assert_non_null(strstr(err.text, "may serve: -un4"));
    job_free(&job);
}

TEST(a_python_is_known_by_the_names_of_its_builds)
{
    static const char *const pythons[] = {"python", "/v/bin/python3", "python3.13t",
                                          "python3.11-dbg", "platform-python3.6"};
    static const char *const others[] = {"python3.11-config", "python-lsp", "pythonw", "ipython"};
    for (size_t i = 0; i < COUNT_OF(pythons); i++)
        assert_true(wrappers_is_python(pythons[i]));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(wrappers_is_python(others[i]));
}

RUN_TESTS(cmocka_unit_test(bundled_flags_are_named_as_left_out),
          cmocka_unit_test(a_python_is_known_by_the_names_of_its_builds),
          cmocka_unit_test(a_launchers_flags_become_options),
          cmocka_unit_test(the_program_is_not_taken_for_a_flags_value),
          cmocka_unit_test(a_repeated_flag_counts_as_it_does_for_the_launcher),
          cmocka_unit_test(wrappers_stay_in_front), cmocka_unit_test(what_is_right_is_not_refused),
          cmocka_unit_test(the_offered_line_holds_no_secret),
          cmocka_unit_test(a_line_that_is_cut_short_says_so),
          cmocka_unit_test(whatever_is_offered_is_not_refused_again),
          cmocka_unit_test(one_of_several_copies_is_refused),
          cmocka_unit_test(a_copy_that_is_alone_or_starts_the_others_is_not))
