#include "unit.h"

#include "plan/container_runtimes.h"

TEST(a_mistaken_path_is_not_looked_up_in_a_registry)
{
    static const char *const paths[] = {"image",     "images/a", "./a:1",      "/a/b:1",
                                        "a.b/c.sif", "a:1.sqsh", "a.b/c.sqfs", "a.b/c.squashfs"};
    static const char *const names[] = {
        "a:1", "docker://a", "example.org/a", "example.org#a/b", "localhost/a", "oci:a"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_false(image_is_named(paths[i]));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_true(image_is_named(names[i]));
}

TEST(each_runtime_gets_its_own_spelling_of_a_name)
{
    static const char *const names[] = {"example.org/a/b:1", "example.org#a/b:1",
                                        "docker://example.org/a/b:1"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_text(image_spell(names[i], RUNTIME_APPTAINER), "docker://example.org/a/b:1");
        assert_text(image_spell(names[i], RUNTIME_ENROOT), "docker://example.org#a/b:1");
        assert_text(image_spell(names[i], RUNTIME_PYXIS), "example.org#a/b:1");
        assert_text(image_spell(names[i], RUNTIME_PODMAN), "example.org/a/b:1");
    }
    assert_text(image_spell("team/a:1.2", RUNTIME_ENROOT), "docker://team/a:1.2");
    assert_text(image_spell("library://a/b", RUNTIME_APPTAINER), "library://a/b");
}

TEST(podman_is_given_the_hosts_devices)
{
    const struct runtime_kind *kind = runtime_kinds;
    while (kind->id != RUNTIME_PODMAN)
        kind++;
    struct strv devices = {0};
    struct strv argv = {0};
    strv_add(&devices, "/dev/kfd");
    runtime_add_holder_command(kind,
                               &(struct holder_request){"podman", "a:1", "run", &(struct strv){0},
                                                        &devices, &(struct strv){0}, true, 0},
                               &argv);
    assert_true(strv_contains(&argv, "--device=nvidia.com/gpu=all"));
    assert_true(strv_contains(&argv, "--device=/dev/kfd"));
    strv_free(&argv);
    strv_free(&devices);
}

RUN_TESTS(cmocka_unit_test(a_mistaken_path_is_not_looked_up_in_a_registry),
          cmocka_unit_test(each_runtime_gets_its_own_spelling_of_a_name),
          cmocka_unit_test(podman_is_given_the_hosts_devices))
