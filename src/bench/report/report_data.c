#include "bench/report/report_data.h"

#include "base/mem.h"

#include <stdlib.h>

struct report_data_case *report_data_add_case(struct report_data *data, char *name, char *family,
                                              char *family_name)
{
    data->cases = mem_grow(data->cases, data->count, sizeof *data->cases);
    data->cases[data->count] =
        (struct report_data_case){.name = name, .family = family, .family_name = family_name};
    return &data->cases[data->count++];
}

struct measured_run *report_data_add_run(struct report_data_case *owner, const char *path,
                                         struct metric metric)
{
    owner->runs = mem_grow(owner->runs, owner->run_count, sizeof *owner->runs);
    owner->runs[owner->run_count] = (struct measured_run){.path = str_copy(path), .metric = metric};
    return &owner->runs[owner->run_count++];
}

void report_data_free(struct report_data *data)
{
    for (struct report_data_case *own = data->cases; own < data->cases + data->count; own++) {
        for (size_t i = 0; i < own->run_count; i++) {
            free(own->runs[i].path);
            free(own->runs[i].lagging_host);
            metric_free(&own->runs[i].metric);
        }
        free(own->runs);
        free(own->name);
        free(own->family);
        free(own->family_name);
        strv_free(&own->params);
        strv_free(&own->flags);
    }
    free(data->cases);
    json_decref(data->sweeps);
    strv_free(&data->slowdowns);
}

bool report_data_is_resumed(const struct report_data *data)
{
    for (size_t i = 0; i < data->count; i++)
        if (data->cases[i].is_resumed)
            return true;
    return false;
}

uint32_t report_data_size(struct extent extent)
{
    if (extent.devices)
        return extent.devices;
    return extent.ranks ? extent.ranks : extent.nodes;
}

const char *report_data_size_noun(struct extent extent)
{
    if (extent.devices)
        return "device";
    return extent.ranks ? "rank" : "node";
}
