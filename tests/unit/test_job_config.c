/* How a site profile, a job file and flags make one job. */
#include "unit.h"

#include "job/config/compose.h"
#include "job/config/keys.h"
#include "job/identity.h"

static struct job_config config;
static struct job job;
static struct command_flags flags;
static struct error err;

static void forget(void)
{
    job_free(&job);
    job_config_free(&config);
    command_flags_free(&flags);
}

/* `assignment` is as for --set, or NULL. The caller calls `forget`. */
static int compose(enum verb verb, const char *site, const char *file, const char *assignment)
{
    config = (struct job_config){.files = {str_copy("site.yaml"), str_copy("job.yaml")},
                                 .directory = str_copy("/")};
    buffer_add_text(&config.texts[LAYER_SITE], site);
    buffer_add_text(&config.texts[LAYER_JOB], file);
    job_init(&job, verb, "id");
    command_flags_init(&flags);
    if (keys_read(&config, LAYER_JOB, &err) < 0 || keys_read(&config, LAYER_SITE, &err) < 0 ||
        (assignment && job_config_add_assignment(&config, assignment, &err) < 0))
        return -1;
    return compose_job(&config, &(struct strv){0}, false, &job, &flags, &err);
}

TEST(flags_beat_the_file_and_the_file_beats_the_site)
{
    assert_int_equal(compose(VERB_RUN, "ranks: 1\ngrace: 1s\nbind: none",
                             "command: x\nranks: 2\ngrace: 2s", "ranks=3"),
                     0);
    assert_int_equal(job.ranks, 3);
    assert_int_equal(job.grace, 2 * SECOND);
    assert_int_equal(job.bind, BIND_NONE);
    forget();
}

TEST(parameters_fill_formulas_and_choose_conditions)
{
    static const char file[] = "params: {size: 2}\ncommand: train --batch ${size * 8}\nwhen:\n  - "
                               "if: {size: 4}\n    restarts: 5\n";
    assert_int_equal(compose(VERB_RUN, "{}", file, NULL), 0);
    assert_text(strv_join(&job.command, " "), "train --batch 16");
    assert_int_equal(job.restarts, 0);
    forget();
    assert_int_equal(compose(VERB_RUN, "{}", file, "size=4"), 0);
    assert_text(strv_join(&job.command, " "), "train --batch 32");
    assert_int_equal(job.restarts, 5);
    forget();
}

TEST(a_role_inherits_the_top_and_gets_a_port_of_its_own)
{
    assert_int_equal(
        compose(
            VERB_RUN, "{}",
            "ranks: 2\nmaster-port: 4000\nroles:\n  a: {command: x}\n  b: {command: y, ranks: 3}\n",
            NULL),
        0);
    assert_int_equal(job.role_count, 2);
    assert_true(job.roles[0].ranks == 2 && job.roles[0].master_port == 4000);
    assert_true(job.roles[1].ranks == 3 && job.roles[1].master_port == 4001);
    forget();
}

TEST(a_commands_own_key_is_accepted_everywhere_and_counts_only_for_that_command)
{
    static const enum verb verbs[] = {VERB_RUN, VERB_TRUST};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        assert_int_equal(compose(verbs[i], "{}", "command: x\nhosts: a\nundo: true", NULL), 0);
        assert_int_equal(flags.trust.undo, verbs[i] == VERB_TRUST);
        forget();
    }
}

TEST(a_contradiction_names_the_place_of_each_option)
{
    assert_int_equal(compose(VERB_RUN, "{}", "quiet: true\nverbose: true\ncommand: x", NULL), -1);
    assert_string_equal(err.text, "-q and -v contradict each other; keep one\n  --quiet is from "
                                  "job.yaml:1\n  --verbose is from job.yaml:2");
    assert_string_equal(err.remedy, "keep one");
    assert_int_equal(err.origin.line, 2);
    forget();
}

TEST(a_bad_value_has_its_origin)
{
    assert_int_equal(compose(VERB_RUN, "{}", "command: x\n\nengine: warp", NULL), -1);
    assert_string_equal(err.origin.file, "job.yaml");
    assert_int_equal(err.origin.line, 3);
    assert_holds(err.text, "expected one of auto|local|");
    forget();
}

TEST(each_list_of_words_ends_with_its_enum)
{
    assert_string_equal(choice_word(VERB_WORDS, VERB_REPORT).text, "report");
    assert_string_equal(choice_word(ENGINE_WORDS, ENGINE_JOIN).text, "join");
    assert_string_equal(choice_word(ACCELERATOR_WORDS, ACCELERATOR_IPU).text, "ipu");
    assert_string_equal(choice_word(BIND_WORDS, BIND_NONE).text, "none");
    assert_string_equal(choice_word(FRAMEWORK_WORDS, FRAMEWORK_MPI4PY - 1).text, "mpi4py");
    assert_string_equal(choice_word(LABEL_WORDS, LABEL_NONE - 1).text, "none");
}

TEST(an_inherited_port_passes_over_the_port_that_a_role_states)
{
    static const char file[] =
        "master-port: 4000\ncommand: x\nroles: {a: {}, b: {}, c: {master-port: 4001}}";
    assert_int_equal(compose(VERB_RUN, "{}", file, NULL), 0);
    assert_int_equal(job.roles[0].master_port, 4000);
    assert_int_equal(job.roles[1].master_port, 4002);
    assert_int_equal(job.roles[2].master_port, 4001);
    forget();
}

TEST(an_unknown_name_gets_only_advice_that_would_work)
{
    static const char *const cases[][3] = {
        {"command: x", "world_size=4", "'world_size'; the name is reserved"},
        {"command: x", "command=y", "'command'; the name is reserved"},
        {"command: x", "rank=4", "did you mean ranks?"},
        {"command: x", "env.A=1", "write --env NAME=VALUE"},
        {"command: x ${wrld_size}", NULL, "did you mean world_size?"},
        {"command: x ${stacks}", NULL, "'stacks'; declare it"},
        {"when: [{if: {mpi: true}, params: {time: 3}}]", NULL, "'time'; declare it"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(compose(VERB_RUN, "{}", cases[i][0], cases[i][1]), -1);
        assert_holds(err.text, cases[i][2]);
        forget();
    }
}

TEST(a_condition_may_test_that_a_choice_is_not_given)
{
    static const char file[] = "command: x\nparams: {size: {choices: [s, l]}}\nwhen: [{if: "
                               "{framework: '', size: ''}, restarts: 5}]";
    assert_int_equal(compose(VERB_RUN, "{}", file, NULL), 0);
    assert_int_equal(job.restarts, 5);
    forget();
    assert_int_equal(compose(VERB_RUN, "{}", "command: x\nwhen: [{if: {bind: ''}}]", NULL), -1);
    assert_holds(err.text, "bind is never ''");
    forget();
}

TEST(another_quality_of_service_makes_no_other_job)
{
    static const char *const assignments[] = {NULL, "qos=long", "mem=1G"};
    char *digests[COUNT_OF(assignments)];
    for (size_t i = 0; i < COUNT_OF(assignments); i++) {
        assert_int_equal(compose(VERB_RUN, "{}", "command: x", assignments[i]), 0);
        digests[i] = identity_digest(&job);
        forget();
    }
    assert_string_not_equal(digests[2], digests[0]);
    assert_text(digests[1], digests[0]);
    free(digests[0]);
    free(digests[2]);
}

TEST(an_empty_list_of_hosts_replaces_the_sites)
{
    assert_int_equal(compose(VERB_RUN, "hosts: [a, b]", "command: x\nhosts: []", NULL), 0);
    assert_int_equal(job.host_lists.count, 0);
    forget();
}

RUN_TESTS(
    cmocka_unit_test(an_empty_list_of_hosts_replaces_the_sites),

    cmocka_unit_test(flags_beat_the_file_and_the_file_beats_the_site),
    cmocka_unit_test(parameters_fill_formulas_and_choose_conditions),
    cmocka_unit_test(a_role_inherits_the_top_and_gets_a_port_of_its_own),
    cmocka_unit_test(a_commands_own_key_is_accepted_everywhere_and_counts_only_for_that_command),
    cmocka_unit_test(a_contradiction_names_the_place_of_each_option),
    cmocka_unit_test(a_bad_value_has_its_origin),
    cmocka_unit_test(each_list_of_words_ends_with_its_enum),
    cmocka_unit_test(an_inherited_port_passes_over_the_port_that_a_role_states),
    cmocka_unit_test(an_unknown_name_gets_only_advice_that_would_work),
    cmocka_unit_test(a_condition_may_test_that_a_choice_is_not_given),
    cmocka_unit_test(another_quality_of_service_makes_no_other_job))
