#include "prepare/trust/mesh.h"

#include "base/env.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_loopback(const char *name)
{
    return text_starts_with(name, "127.") || text_equal(name, "::1") ||
           text_equal(name, "localhost");
}

/* Several hosts may have one address, as on docker0. */
static bool is_on_other_peer(const struct peer *peers, size_t count, size_t peer,
                             const char *address)
{
    for (size_t i = 0; i < count; i++)
        if (i != peer && interfaces_find(peers[i].interfaces, address))
            return true;
    return false;
}

/* As known_hosts spells it. */
static void add_name(struct strv *names, const char *name, const char *port)
{
    char *spelt = text_equal(port, "22") ? str_copy(name) : str_format("[%s]:%s", name, port);
    for (char *at = spelt; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (*name && !is_loopback(name) && !strv_contains(names, spelt))
        strv_add(names, spelt);
    free(spelt);
}

void mesh_add_names(const struct peer *peers, size_t count, size_t peer, const char *port,
                    struct strv *names)
{
    const struct peer *own = &peers[peer];
    add_name(names, env_text(own->settings, "hostname"), env_text(own->settings, "port"));
    add_name(names, own->typed_name, env_text(own->settings, "port"));
    add_name(names, env_text(own->description, "address"), port);
    for (size_t i = 0; i < own->interfaces->count; i++) {
        const struct interface *interface = &own->interfaces->items[i];
        if (!text_starts_with(interface->name, "docker") &&
            !is_on_other_peer(peers, count, peer, interface->address))
            add_name(names, interface->address, port);
    }
}

void mesh_add_host_keys(const struct peer *peers, size_t count, size_t peer, struct strv *entries)
{
    const struct peer *own = &peers[peer];
    struct strv names = {0};
    struct strv keys = {0};
    mesh_add_names(peers, count, peer, env_text(own->description, "port"), &names);
    env_list(own->description, "host_key", &keys);
    for (size_t i = 0; i < names.count * keys.count; i++)
        strv_printf(entries, "%s %s %s", own->label, names.items[i / keys.count],
                    keys.items[i % keys.count]);
    strv_free(&keys);
    strv_free(&names);
}

static void add_login(const struct peer *peer, const char *name, const char *port,
                      struct strv *words)
{
    if (!*name || is_loopback(name))
        return;
    strv_add(words, env_text(peer->description, "user"));
    strv_add(words, name);
    strv_add(words, port);
}

void mesh_add_logins(const struct peer *peer, struct strv *words)
{
    const char *name = env_text(peer->settings, "hostname");
    const char *address = env_text(peer->description, "address");
    add_login(peer, name, env_text(peer->settings, "port"), words);
    if (!text_equal(name, address))
        add_login(peer, address, env_text(peer->description, "port"), words);
}
