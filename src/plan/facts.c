#include "plan/facts.h"

#include "base/address.h"
#include "base/text.h"

#include <stdlib.h>

bool interface_fits(const struct interface *interface, const char *wanted)
{
    struct subnet subnet;
    return subnet_parse(wanted, &subnet) ? subnet_contains(&subnet, interface->address)
                                         : text_equal(interface->name, wanted);
}

const struct interface *interfaces_find(const struct interfaces *interfaces, const char *wanted)
{
    for (size_t i = 0; i < interfaces->count; i++)
        if (interface_fits(&interfaces->items[i], wanted))
            return &interfaces->items[i];
    return NULL;
}

void interfaces_free(struct interfaces *interfaces)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        free(interfaces->items[i].name);
        free(interfaces->items[i].address);
    }
    free(interfaces->items);
    strv_free(&interfaces->unusable);
    *interfaces = (struct interfaces){0};
}

void host_facts_free(struct host_facts *facts)
{
    hardware_free(&facts->hardware);
    interfaces_free(&facts->interfaces);
    free(facts->machine_id);
    free(facts->health);
    free(facts->host_name);
    free(facts->directory);
    free(facts->program);
    free(facts->mpi_sign);
    free(facts->mpi_library);
    free(facts->image_id);
    free(facts->host_limits.program_digest);
    strv_free(&facts->argv_start);
    strv_free(&facts->variables);
    *facts = (struct host_facts){0};
}
