/* The variables that a rank is given. */
#include "two_hosts.h"

#include "base/env.h"
#include "plan/framework_env.h"
#include "plan/rank_env.h"

/* `names` are between spaces. An unset variable shows as "-". */
static void assert_values(const struct two_hosts *site, uint32_t rank, const char *names,
                          const char *expected)
{
    struct strv env = {0};
    struct strv words = {0};
    rank_env_add(site->plan, rank, &env);
    strv_add_words(&words, names);
    for (size_t i = 0; i < words.count; i++)
        str_replace(&words.items[i],
                    str_copy(env_get(&env, words.items[i]) ? env_get(&env, words.items[i]) : "-"));
    assert_text(strv_join(&words, " "), expected);
    strv_free(&words);
    strv_free(&env);
}

TEST(ranks_know_their_places_also_on_uneven_hosts)
{
    static const char names[] =
        "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK RANKRUN_HOST";
    struct two_hosts *site = two_hosts_create(3);
    two_hosts_plan(site, 0);
    assert_values(site, 1, names, "1 3 1 2 0 a");
    assert_values(site, 2, names, "2 3 0 1 1 b");
    assert_values(site, 2, "MASTER_ADDR MASTER_PORT", "10.0.0.1 4000");
    two_hosts_destroy(site);
}

TEST(a_restart_is_counted_as_torchrun_counts_it)
{
    struct two_hosts *site = two_hosts_create(2);
    site->job.restarts = 5;
    two_hosts_plan(site, 2);
    assert_values(site, 0, "RANKRUN_ATTEMPT TORCHELASTIC_RESTART_COUNT TORCHELASTIC_MAX_RESTARTS",
                  "2 2 5");
    two_hosts_destroy(site);
}

TEST(a_derived_variable_gives_way_to_the_hosts_own)
{
    struct two_hosts *site = two_hosts_create(4);
    strv_add_each(&site->facts[1].variables, "OMP_NUM_THREADS=7", "GLOO_SOCKET_IFNAME=ib0");
    two_hosts_plan(site, 0);
    assert_values(site, 0, "OMP_NUM_THREADS GLOO_SOCKET_IFNAME", "2 eth1");
    assert_values(site, 2, "OMP_NUM_THREADS GLOO_SOCKET_IFNAME", "- -");
    two_hosts_destroy(site);
}

TEST(a_framework_gets_its_own_variables_only_when_it_is_named)
{
    for (int is_named = 0; is_named <= 1; is_named++) {
        struct two_hosts *site = two_hosts_create(4);
        site->job.framework = is_named ? FRAMEWORK_DEEPSPEED : FRAMEWORK_UNSET;
        two_hosts_plan(site, 0);
        assert_values(site, 3, "LOCAL_SIZE CROSS_RANK CROSS_SIZE", is_named ? "2 1 2" : "- - -");
        two_hosts_destroy(site);
    }
}

TEST(an_empty_interface_variable_is_filled_in_without_a_warning)
{
    struct two_hosts *site = two_hosts_create(2);
    site->facts[0].interfaces =
        (struct interfaces){&(struct interface){.name = "eth1", .address = "10.0.0.1"}, 1, {0}};
    strv_add(&site->facts[0].variables, "GLOO_SOCKET_IFNAME=");
    two_hosts_plan(site, 0);
    assert_values(site, 0, "GLOO_SOCKET_IFNAME", "eth1");
    assert_int_equal(site->plan->warnings.count, 0);
    two_hosts_destroy(site);
}

TEST(lightning_sees_torchrun_where_mig_makes_every_local_rank_zero)
{
    struct two_hosts *site = two_hosts_create(4);
    site->job.framework = FRAMEWORK_LIGHTNING;
    two_hosts_plan(site, 0);
    site->plan->input.by_srun = true;
    assert_true(framework_env_hides_torchrun(site->plan));
    struct job_devices planned = site->plan->hosts[1].devices;
    site->plan->hosts[1].devices = (struct job_devices){
        .kind = DEVICE_CUDA, .items = &(struct job_device){.id = "MIG-1"}, .count = 1};
    assert_false(framework_env_hides_torchrun(site->plan));
    site->plan->hosts[1].devices = planned;
    two_hosts_destroy(site);
}

RUN_TESTS(cmocka_unit_test(lightning_sees_torchrun_where_mig_makes_every_local_rank_zero),
          cmocka_unit_test(ranks_know_their_places_also_on_uneven_hosts),
          cmocka_unit_test(a_restart_is_counted_as_torchrun_counts_it),
          cmocka_unit_test(a_derived_variable_gives_way_to_the_hosts_own),
          cmocka_unit_test(a_framework_gets_its_own_variables_only_when_it_is_named),
          cmocka_unit_test(an_empty_interface_variable_is_filled_in_without_a_warning))
