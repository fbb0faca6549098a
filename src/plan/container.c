#include "plan/container.h"

#include "base/env.h"

#include <string.h>

void container_add_command(struct strv *argv, const char *runtime, const struct strv *arguments,
                           const struct strv *mounts, const char *directory, const char *image)
{
    strv_add(argv, runtime);
    /* Without --no-eval, a shell would expand whatever is in the variables. */
    strv_add_each(argv, "--quiet", "exec", "--no-eval", "--pwd");
    strv_add(argv, directory);
    for (size_t i = 0; i < mounts->count; i++)
        strv_printf(argv, "--bind=%s", mounts->items[i]);
    strv_add_all(argv, arguments);
    strv_add(argv, image);
}

void container_force_variables(const char *prefix, const struct strv *entries, struct strv *forced)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];
        /* A shell script sets the variables, and a shell accepts no other names. */
        if (strcspn(entry, ".-%") >= env_name_length(entry))
            strv_printf(forced, "%s%s", prefix, entry);
    }
}

bool container_takes_device_flag(const struct strv *argv, size_t place)
{
    return place == 2 && strcmp(argv->items[place], "exec") == 0;
}

void container_add_device_flag(struct strv *argv, enum device_kind kind)
{
    if (kind == DEVICE_CUDA || kind == DEVICE_ROCM)
        strv_add(argv, kind == DEVICE_CUDA ? "--nv" : "--rocm");
}
