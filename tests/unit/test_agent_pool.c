/* The pool, with an engine whose agents are the far ends of socket pairs. */
#include "unit.h"

#include "base/loop.h"
#include "control/agent_pool.h"

#include <sys/socket.h>
#include <unistd.h>

static struct {
    int far_ends[8];
    size_t agent_count;
    unsigned starts;
    unsigned destroyed;
    struct buffer heard;
} fake;

static void *fake_start(const struct engine_request *request, struct error *err)
{
    (void)err;
    fake.starts++;
    for (size_t i = 0; i < request->hosts->count; i++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        fake.far_ends[fake.agent_count++] = ends[1];
        request->events.linked(request->events.context, i,
                               (struct agent_link){ends[0], NULL, false});
        request->events.finished(request->events.context, i);
    }
    return &fake;
}

static char *fake_explain(void *state, size_t agent)
{
    (void)state;
    return str_format("the engine's agent %zu", agent);
}

static void fake_destroy(void *state)
{
    (void)state;
    fake.destroyed++;
}

static struct engine engine = {
    .start = fake_start, .explain = fake_explain, .destroy = fake_destroy};
static const struct job job = {.lost_timeout = HOUR};
static struct host hosts[] = {{.label = "a"}, {.label = "b"}, {.label = "c"}};

static void on_linked(void *context, size_t agent, bool can_be_cut)
{
    (void)context;
    (void)can_be_cut;
    buffer_printf(&fake.heard, "linked %zu; ", agent);
}

static void on_lost(void *context, size_t agent, const char *reason, bool fell_silent)
{
    (void)context;
    (void)fell_silent;
    buffer_printf(&fake.heard, "lost %zu: %s", agent, reason);
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    (void)context;
    (void)interrupt;
    return false;
}

static bool has_heard(void *context)
{
    (void)context;
    return fake.heard.length > 0;
}

static void add(struct agent_group *group, size_t first, size_t count)
{
    struct hosts some = {.items = hosts + first, .count = count};
    assert_int_equal(agent_group_add(group, &engine,
                                     (struct engine_request){.job = &job, .hosts = &some},
                                     &(struct error){0}),
                     0);
}

static struct agent_group *create_group(struct agent_pool *pool)
{
    return agent_group_create(pool, (struct agent_handlers){on_linked, NULL, on_lost, NULL, true});
}

static void finish(struct agent_pool *pool)
{
    agent_pool_destroy(pool);
    assert_int_equal(fake.destroyed, fake.starts);
    while (fake.agent_count)
        close(fake.far_ends[--fake.agent_count]);
    buffer_free(&fake.heard);
    fake.starts = fake.destroyed = 0;
}

TEST(a_host_can_come_to_a_group_at_work_and_go_again)
{
    struct agent_pool *pool = agent_pool_create(on_interrupt, NULL);
    struct agent_group *group = create_group(pool);
    add(group, 0, 2);
    add(group, 2, 1);
    assert_text(buffer_take(&fake.heard), "linked 0; linked 1; linked 2; ");
    shutdown(fake.far_ends[2], SHUT_RDWR);
    assert_true(loop_run(has_heard, NULL, MINUTE));
    assert_text(buffer_take(&fake.heard), "lost 2: the engine's agent 0");
    agent_group_release(group, true);
    finish(pool);
}

TEST(idle_agents_serve_again_only_on_the_same_hosts)
{
    struct agent_pool *pool = agent_pool_create(on_interrupt, NULL);
    static const size_t first_hosts[] = {0, 0, 1};
    static const uint64_t ids[] = {1, 1, 3};
    for (size_t attempt = 0; attempt < COUNT_OF(ids); attempt++) {
        struct agent_group *group = create_group(pool);
        add(group, first_hosts[attempt], 2);
        assert_text(buffer_take(&fake.heard), "linked 0; linked 1; ");
        assert_int_equal(agent_id(group, 0), ids[attempt]);
        agent_ignore_loss(group, 0);
        agent_ignore_loss(group, 1);
        agent_group_release(group, true);
    }
    assert_int_equal(fake.starts, 2);
    finish(pool);
}

TEST(over_ssh_only_the_new_host_gets_a_new_agent)
{
    struct agent_pool *pool = agent_pool_create(on_interrupt, NULL);
    engine.logs_in = true;
    for (size_t first_host = 0; first_host < 2; first_host++) {
        struct agent_group *group = create_group(pool);
        add(group, first_host, 2);
        assert_text(buffer_take(&fake.heard), "linked 0; linked 1; ");
        for (size_t i = 0; i < 2; i++) {
            assert_int_equal(agent_id(group, i), first_host + i + 1);
            agent_ignore_loss(group, i);
        }
        agent_group_release(group, true);
    }
    assert_int_equal(fake.agent_count, 3);
    engine.logs_in = false;
    finish(pool);
}

RUN_TESTS(cmocka_unit_test(over_ssh_only_the_new_host_gets_a_new_agent),
          cmocka_unit_test(a_host_can_come_to_a_group_at_work_and_go_again),
          cmocka_unit_test(idle_agents_serve_again_only_on_the_same_hosts))
