#include "agent/host/mca_files.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

enum { LARGEST_FILE = 1 << 20 };

static void offer_line(const char *line, struct strv *variables)
{
    static const char *const meanings[][2] = {{"btl_tcp_if_exclude", "OMPI_MCA_btl_tcp_if_exclude"},
                                              {"oob_tcp_if_exclude", "OMPI_MCA_oob_tcp_if_exclude"},
                                              {"prte_if_exclude", "PRTE_MCA_prte_if_exclude"},
                                              {"orte_tmpdir_base", "OMPI_MCA_orte_tmpdir_base"}};
    const char *name = line + strspn(line, " \t");
    const char *equals = strchr(name, '=');
    for (size_t i = 0; equals && i < COUNT_OF(meanings); i++)
        if (text_starts_with(name, meanings[i][0]))
            env_offer(variables, meanings[i][1], equals + 1 + strspn(equals + 1, " \t"));
}

static void list_files(const struct strv *env, struct strv *paths)
{
    char *mpirun = env_find_program(env, "mpirun");
    char *bin = mpirun ? path_directory(mpirun) : NULL;
    strv_printf(paths, "%s/.openmpi/mca-params.conf", env_text(env, "HOME"));
    strv_printf(paths, "%s/.prte/mca-params.conf", env_text(env, "HOME"));
    if (text_equal(bin, "/usr/bin/") || text_equal(bin, "/bin/")) { /* as Debian lays it out */
        strv_add(paths, "/etc/openmpi/openmpi-mca-params.conf");
    } else if (bin) {
        strv_printf(paths, "%s../etc/openmpi-mca-params.conf", bin);
        strv_printf(paths, "%s../etc/prte-mca-params.conf", bin);
    }
    free(bin);
    free(mpirun);
}

void mca_files_offer_settings(const struct strv *env, struct strv *variables)
{
    struct strv paths = {0};
    list_files(env, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct buffer text = {0};
        file_read(paths.items[i], LARGEST_FILE, &text);
        for (char *lines = buffer_text(&text), *line; (line = strsep(&lines, "\n"));)
            offer_line(line, variables);
        buffer_free(&text);
    }
    strv_free(&paths);
}
