#include "mpi/ssh_shim.h"

#include "agent/mpi/socket_dir.h"
#include "base/env.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "link/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SOCKET_DIR_VARIABLE "RANKRUN_SHIM_DIR"

void ssh_shim_add_variables(const char *socket_dir, size_t host_count, struct strv *env)
{
    static const char *const fixed[] = {
        "OMPI_MCA_plm_rsh_no_tree_spawn=1",
        "OMPI_MCA_orte_keep_fqdn_hostnames=1",
        "PRTE_MCA_plm_ssh_no_tree_spawn=1",
        "PRTE_MCA_prte_keep_fqdn_hostnames=1",
        "HYDRA_LAUNCHER=ssh",
        "I_MPI_HYDRA_BOOTSTRAP=ssh",
    };
    char *value = path_join(socket_dir, SSH_SHIM_NAME);
    env_set(env, "HYDRA_LAUNCHER_EXEC", value);
    env_set(env, "I_MPI_HYDRA_BOOTSTRAP_EXEC", value);
    /* Open MPI's daemons insist on finding one of the list, though they call none. */
    str_replace(&value, str_format("%s : false", value));
    env_set(env, "OMPI_MCA_plm_rsh_agent", value);
    env_set(env, "PRTE_MCA_plm_ssh_agent", value);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        env_put(env, fixed[i]);
    str_replace(&value, str_format("%zu", host_count + 1));
    env_set(env, "I_MPI_HYDRA_BRANCH_COUNT", value);
    /* Open MPI refuses more daemons that stay attached than this, which is 128 by default. */
    env_set(env, "OMPI_MCA_plm_rsh_num_concurrent", value);
    env_set(env, "PRTE_MCA_plm_ssh_num_concurrent", value);
    env_set(env, SOCKET_DIR_VARIABLE, socket_dir);
    free(value);
}

bool ssh_shim_is_meant(const char *program)
{
    return program && text_equal(path_last_name(program), SSH_SHIM_NAME) &&
           getenv(SOCKET_DIR_VARIABLE);
}

/* ssh takes its flags both before and after the host. */
static char **skip_flags(char **words)
{
    while (*words && **words == '-') {
        const char *word = *words++;
        const char *valued = strpbrk(word, "BbcDEeFIiJLlmOopQRSWw");
        if (valued && !valued[1] && *words)
            words++;
    }
    return words;
}

static int note_result(void *context, const struct frame *frame, struct error *err)
{
    struct message message;
    if (message_decode(frame, &message, err) < 0)
        return -1;
    if (message.type == MSG_SHIM_COMMAND_DONE) {
        *(int *)context = (int)message.shim_command_done.status;
        fputs(message.shim_command_done.output, message.shim_command_done.status ? stderr : stdout);
    }
    message_free(&message);
    return 0;
}

static int deliver(int fd, struct shim_command shim_command)
{
    struct buffer bytes = {0};
    struct buffer partial = {0};
    /* If no result comes, the controller has died. The status is then 0, because after a failure
     * the launcher would shut down MPI under ranks that are saving their work. */
    int status = 0;
    message_encode(&(struct message){.type = MSG_SHIM_COMMAND, .shim_command = shim_command},
                   &bytes);
    fd_write_all(fd, bytes.data, bytes.length);
    bytes.length = 0;
    fd_read_all(fd, FRAME_MAX_PAYLOAD, &bytes);
    frame_feed(&partial, bytes.data, bytes.length, note_result, &status, &(struct error){0});
    buffer_free(&partial);
    buffer_free(&bytes);
    return status;
}

int ssh_shim_run(char **words)
{
    prctl(PR_SET_NAME, "rankrun-shim");
    char **host = skip_flags(words);
    int fd = *host ? socket_dir_connect(getenv(SOCKET_DIR_VARIABLE)) : -1;
    if (fd < 0) {
        fputs(
            "this ssh is rankrun's stand-in, which only runs commands on a starting job's hosts\n",
            stderr);
        return STATUS_SSH_FAILED;
    }
    struct strv command = {0};
    strv_add_array(&command, skip_flags(host + 1));
    char *at_sign = strrchr(*host, '@');
    struct shim_command shim_command = {0, at_sign ? at_sign + 1 : *host, strv_join(&command, " ")};
    int status = deliver(fd, shim_command);
    free(shim_command.command);
    strv_free(&command);
    close(fd);
    return status;
}
