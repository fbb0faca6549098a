#include "job/recipe/late.h"

void late_add(struct job *job, enum late_use use, const struct setting *setting, struct need need)
{
    job->late = mem_grow(job->late, job->late_count, sizeof *job->late);
    job->late[job->late_count++] = (struct late_value){use, job->command.count, setting, need};
}

char *late_expand(const struct job *job, const struct late_value *late, const struct strv *planned,
                  struct error *err)
{
    struct need need = late->need;
    char *value = NULL;
    need.planned = planned;
    lookup_expand(job->view, late->setting, need, &value, err);
    return value;
}
