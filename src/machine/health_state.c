#include "machine/health_state.h"

#include "base/file.h"
#include "base/json.h"
#include "machine/nvml.h"

#include <glob.h>
#include <stdlib.h>

#define CARDS "/sys/class/infiniband/"

static json_t *read_ports(void)
{
    enum { PORT_ACTIVE = 4 };
    json_t *ports = json_object();
    glob_t found = {0};
    glob(CARDS "*/ports/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *card = found.gl_pathv[i] + strlen(CARDS);
        char *name = str_format("%.*s/%s", (int)strcspn(card, "/"), card, path_last_name(card));
        uint64_t state = 0;
        if (file_read_number(found.gl_pathv[i], "state", "", &state))
            json_object_set_new(ports, name, json_boolean(state == PORT_ACTIVE));
        free(name);
    }
    globfree(&found);
    return ports;
}

void health_state_read(bool with_gpus, struct buffer *out)
{
    json_t *ports = read_ports();
    json_t *gpus = json_array();
    if (with_gpus)
        nvml_read_health(gpus);
    if (json_object_size(ports) || json_array_size(gpus))
        json_append(out, json_pack("{s:O, s:O}", "ports", ports, "gpus", gpus));
    json_decref(ports);
    json_decref(gpus);
}
