#include "engine/slurm/gres.h"

#include "base/text.h"
#include "engine/slurm/scontrol.h"

#include <stdlib.h>

char *gres_read_gpu_type(const char *gpus)
{
    gpus += text_starts_with(gpus, "gpu:") ? strlen("gpu:") : 0;
    size_t length = strcspn(gpus, ":,(=");
    bool is_count = strspn(gpus, "0123456789") == length;
    return str_slice(gpus, is_count || text_starts_with(gpus, "gpu") ? 0 : length);
}

/* Older releases of Slurm write gres:gpu for gres/gpu. */
static bool follows_prefix(const char *list, const char *at)
{
    size_t length = strlen("gres:");
    return (size_t)(at - list) >= length && text_starts_with(at - length, "gres:");
}

const char *gres_find_gpu(const char *list, const char *from)
{
    for (const char *at = from; (at = strstr(at, "gpu")); at++)
        if ((at == list || strchr(",/=", at[-1]) || follows_prefix(list, at)) &&
            strchr(":,(=", at[strlen("gpu")]))
            return at;
    return NULL;
}

uint64_t gres_count_node_gpus(const char *node, const char *wanted_type)
{
    char *list = scontrol_field(node, "Gres");
    uint64_t count = 0;
    bool has_type = !*wanted_type;
    for (const char *at = list; (at = gres_find_gpu(list, at)); at++) {
        char *entry = str_slice(at, strcspn(at, ",("));
        char *type = gres_read_gpu_type(entry);
        count += strchr(entry, ':') ? strtoull(strrchr(entry, ':') + 1, NULL, 10) : 1;
        has_type = has_type || text_equal(type, wanted_type);
        free(type);
        free(entry);
    }
    free(list);
    return has_type ? count : 0;
}
