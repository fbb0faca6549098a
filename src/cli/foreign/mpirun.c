/* Translates a line of mpirun and mpiexec. */
#include "base/env.h"
#include "base/text.h"
#include "cli/foreign/translation.h"
#include "job/bounds.h"
#include "job/hostfile.h"

#include <stdlib.h>
#include <strings.h>

struct mapping {
    bool is_by_node;
    bool oversubscribes;
};

/* As in "slot", "node:OVERSUBSCRIBE" or "ppr:2:socket:PE=4". Within a host, rankrun always keeps
 * neighbouring ranks together. */
static int read_mapping(struct translation *translation, struct mapping *mapping)
{
    static const char needless[] =
        "slot core hwthread l3cache socket package numa nooversubscribe hwtcpus span";
    struct strv parts = {0};
    strv_add_split(&parts, env_text(&translation->settings, "map-by"), ':');
    bool is_valid = true;
    size_t at = 0;
    if (parts.count > 2 && strcasecmp(parts.items[0], "ppr") == 0) {
        bool is_of_node = strcasecmp(parts.items[2], "node") == 0;
        is_valid = dialect_is_choice(parts.items[2], "node socket package");
        env_set(&translation->settings, is_of_node ? "ppn" : "npersocket", parts.items[1]);
        at = 3;
    }
    for (; at < parts.count && is_valid; at++) {
        const char *part = parts.items[at];
        if (strncasecmp(part, "pe=", 3) == 0)
            env_set(&translation->settings, "cpus-per-rank", part + 3);
        else if (strcasecmp(part, "node") == 0)
            mapping->is_by_node = true;
        else if (strcasecmp(part, "oversubscribe") == 0)
            mapping->oversubscribes = true;
        else
            is_valid = !*part || dialect_is_choice(part, needless);
    }
    strv_free(&parts);
    return is_valid ? 0
                    : fail(translation->err,
                           "-map-by %.80s cannot be honoured: give slot, node, ppr:N:node or "
                           "ppr:N:socket, with :PE=N if you like",
                           translation_get(translation, "map-by"));
}

static int add_binding(struct translation *translation)
{
    const char *binding = translation_get(translation, "bind-to");
    translation_pass(translation, "cpus-per-rank", "--cpus-per-rank");
    if (translation_get(translation, "cpus-per-rank"))
        return 0;
    if (!binding)
        translation_add_default(translation, "--bind", "none");
    else if (strcasecmp(binding, "none") == 0)
        translation_add(translation, "--bind", "none");
    else if (strncasecmp(binding, "core", 4) == 0 ||
             dialect_is_choice(binding, "hwthread thread depth"))
        translation_add(translation, "--bind", "cores");
    else if (!dialect_is_choice(binding, "socket package numa"))
        return fail(translation->err,
                    "-bind-to %.80s cannot be honoured: give none, core, socket or numa", binding);
    return 0;
}

static int read_hosts(const struct translation *translation, struct hosts *hosts)
{
    const char *path = translation_get(translation, "hostfile");
    const char *list = translation_get(translation, "host");
    if (list && path)
        return fail(translation->err,
                    "-host cannot be honoured beside a hostfile; keep one of the two");
    struct buffer text = {0};
    buffer_add_text(&text, list ? list : "");
    int result = list   ? hostfile_parse(hosts, "-host", &text, translation->err)
                 : path ? hostfile_read(hosts, path, translation->err)
                        : 0;
    buffer_free(&text);
    return result < 0 ? -1 : hosts_finish(hosts, translation->err);
}

/* Deals the ranks to the hosts in turn. A host takes more than its slots only once all are full. */
static void add_in_turns(struct translation *translation, const struct hosts *hosts, uint32_t ranks)
{
    uint32_t *shares = mem_array(hosts->count, sizeof *shares);
    for (bool is_full = false; ranks;) {
        uint32_t before = ranks;
        for (size_t i = 0; i < hosts->count && ranks; i++) {
            bool takes = is_full || shares[i] < hosts->items[i].slots;
            shares[i] += takes;
            ranks -= takes;
        }
        is_full = is_full || ranks == before;
    }
    struct buffer list = {0};
    for (size_t i = 0; i < hosts->count && shares[i]; i++) {
        const struct host *host = &hosts->items[i];
        buffer_printf(&list, "%s%s%s%s:%u", i ? "," : "", host->user ? host->user : "",
                      host->user ? "@" : "", host->name, shares[i]);
        if (host->port)
            buffer_printf(&list, ":port=%u", host->port);
    }
    translation_add(translation, "-H", buffer_text(&list));
    buffer_free(&list);
    free(shares);
}

/* Slurm states a number of tasks only if it was asked for one. */
static bool allocation_counts_ranks(const struct translation *translation)
{
    return translation_is_allocated(translation) && (!env_get(translation->env, "SLURM_JOB_ID") ||
                                                     env_get(translation->env, "SLURM_NTASKS"));
}

static int add_hosts(struct translation *translation, struct mapping mapping, uint32_t ranks)
{
    if (translation_names_hosts(translation))
        return 0;
    struct hosts hosts = {0};
    int result = read_hosts(translation, &hosts);
    bool has_list = translation_get(translation, "host") != NULL;
    bool has_slots = hosts.count > 0;
    size_t slots = 0;
    for (size_t i = 0; i < hosts.count; i++) {
        slots += hosts.items[i].slots;
        has_slots = has_slots && hosts.items[i].slots;
    }
    bool is_per_host =
        translation_get(translation, "ppn") || translation_get(translation, "npersocket");
    if (result == 0 && !ranks && !is_per_host && !has_list && !has_slots &&
        (hosts.count || !allocation_counts_ranks(translation)))
        result = fail(translation->err, "mpirun needs -np, the number of ranks: without it, Open "
                                        "MPI starts a rank on each core, and MPICH on each host");
    if (has_slots && ranks && !is_per_host &&
        (ranks > slots ? mapping.oversubscribes : mapping.is_by_node))
        add_in_turns(translation, &hosts, ranks);
    else
        translation_pass(translation, has_list ? "host" : "hostfile",
                         has_list ? "-H" : "--hostfile");
    hosts_free(&hosts);
    return result;
}

/* rankrun sets MASTER_ADDR and MASTER_PORT itself, so their values become its options. Where
 * rankrun chooses the hosts, the line's address is not the first host's. */
static bool add_master(struct translation *translation, const char *entry)
{
    bool is_address = text_starts_with(entry, "MASTER_ADDR=");
    if (!is_address && !text_starts_with(entry, "MASTER_PORT="))
        return false;
    const char *value = strchr(entry, '=') + 1;
    if (*value && !(is_address && translation->chooses_hosts))
        translation_derive(translation, "x", is_address ? "--master-addr" : "--master-port", value);
    return true;
}

/* mpirun only warns of a variable that is not set. A final * matches any ending. */
static void pass_variable(struct translation *translation, const char *name)
{
    for (size_t i = 0; i < translation->env->count; i++) {
        const char *entry = translation->env->items[i];
        if (!env_name_matches(entry, (const char *const[]){name, NULL}) ||
            add_master(translation, entry))
            continue;
        strv_add(&translation->words, "-e");
        strv_add_owned(&translation->words, str_slice(entry, env_name_length(entry)));
    }
}

static void add_variables(struct translation *translation)
{
    struct strv entries = {0};
    env_list(&translation->settings, "x", &entries);
    if (translation_get(translation, "genvlist"))
        strv_add_split(&entries, translation_get(translation, "genvlist"), ',');
    for (size_t i = 0; i < entries.count; i++) {
        if (!strchr(entries.items[i], '='))
            pass_variable(translation, entries.items[i]);
        else if (!add_master(translation, entries.items[i]))
            translation_add(translation, "-e", entries.items[i]);
    }
    strv_free(&entries);
}

/* rankrun makes the logins, so these become its own options. */
static int add_ssh_arguments(struct translation *translation, const char *line)
{
    struct strv words = {0};
    strv_add_words(&words, line);
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++) {
        const char *word = words.items[i];
        if (text_is_among(word, (const char *const[]){"-q", "-x", "-T", NULL}))
            continue;
        bool is_known = word[0] == '-' && word[1] && strchr("poil", word[1]);
        const char *value = !is_known ? NULL : word[2] ? word + 2 : words.items[++i];
        if (!value)
            result = fail(translation->err,
                          "%.80s among the arguments for ssh cannot be honoured: give -p, -o, -i "
                          "or -l with a value",
                          word);
        else if (word[1] == 'p' || word[1] == 'o')
            translation_add(translation, word[1] == 'p' ? "--ssh-port" : "--ssh-option", value);
        else
            strv_printf(&translation->words, "--ssh-option=%s=%s",
                        word[1] == 'i' ? "IdentityFile" : "User", value);
    }
    strv_free(&words);
    return result;
}

/* The MPI library reads its parameters from a rank's variables, on every engine. mpirun's daemons
 * get none, because rankrun starts and connects the daemons in its own way. */
static int add_parameters(struct translation *translation, const char *key, const char *prefix)
{
    static const char *const of_ssh[] = {"plm_rsh_args", "plm_ssh_args", NULL};
    struct strv entries = {0};
    env_list(&translation->settings, key, &entries);
    int result = 0;
    for (size_t i = 0; i < entries.count && result == 0; i++) {
        const char *entry = entries.items[i];
        if (env_name_matches(entry, of_ssh)) {
            result = add_ssh_arguments(translation, strchr(entry, '=') + 1);
        } else {
            strv_add(&translation->words, "-e");
            strv_printf(&translation->words, "%s%s", prefix, entry);
        }
    }
    strv_free(&entries);
    return result;
}

static void add_installation(struct translation *translation)
{
    const char *prefix = translation_get(translation, "prefix");
    if (!prefix)
        return;
    strv_printf(&translation->words, "--prepend=PATH=%s/bin", prefix);
    strv_printf(&translation->words, "--prepend=LD_LIBRARY_PATH=%s/lib", prefix);
}

static void add_output(struct translation *translation)
{
    static const char *const switches[][2] = {
        {"timestamp-output", "--timestamps"}, {"verbose", "-v"}, {"quiet", "-q"}};
    translation_add_default(translation, "--label",
                            translation_get(translation, "tag-output") ? "rank" : "none");
    translation_pass_log_directory(translation, "output-filename");
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (translation_get(translation, switches[i][0]))
            strv_add(&translation->words, switches[i][1]);
}

static int translate(struct translation *translation)
{
    struct mapping mapping = {.oversubscribes =
                                  translation_get(translation, "oversubscribe") != NULL};
    uint32_t ranks = 0;
    if (strv_contains(&translation->operands, ":"))
        return fail(translation->err,
                    "the ':' in the line cannot be honoured: " MPIRUN_SEVERAL_PROGRAMS);
    if (read_mapping(translation, &mapping) < 0 ||
        translation_get_number(translation, "np", 1, &ranks) < 0)
        return -1;
    if (ranks > MAX_RANKS)
        return fail(translation->err, "-np %u is more than rankrun can start; check the number",
                    ranks);
    strv_add(&translation->words, "--mpi");
    translation_pass(translation, "np", "-n");
    translation_pass(translation, "ppn", "--ranks-per-node");
    translation_pass(translation, "npersocket", "--ranks-per-socket");
    translation_add_default(translation, "--overcommit", NULL);
    translation_add_default(translation, "--accelerator", "none");
    if (add_hosts(translation, mapping, ranks) < 0 || add_binding(translation) < 0)
        return -1;
    add_variables(translation);
    if (add_parameters(translation, "mca", "OMPI_MCA_") < 0 ||
        add_parameters(translation, "prtemca", "PRTE_MCA_") < 0 ||
        add_parameters(translation, "pmixmca", "PMIX_MCA_") < 0)
        return -1;
    add_installation(translation);
    translation_pass(translation, "iface", "--iface");
    translation_pass(translation, "wdir", "--chdir");
    add_output(translation);
    return translation_add_program(translation, false, false);
}

const struct dialect dialect_mpirun = {
    .name = "mpirun",
    .programs = "mpirun mpiexec mpiexec.hydra mpirun.openmpi mpiexec.openmpi mpirun.mpich "
                "mpiexec.mpich orterun",
    .modules = "",
    .flags = &mpirun_flags,
    .translate = translate};
