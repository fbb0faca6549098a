/* Turns what ssh printed into a cause and a remedy. */
#pragma once

#include <stdbool.h>

enum ssh_fault {
    SSH_FAULT_FINAL,
    SSH_FAULT_LOGIN,     /* it might still work over a connection that the user keeps open */
    SSH_FAULT_LOOKUP,    /* the name server did not answer */
    SSH_FAULT_THROTTLED, /* the server hung up early, as sshd does beyond MaxStartups */
};

struct ssh_diagnosis {
    const char *sign;
    enum ssh_fault fault;
    const char *message; /* names no host, so that hosts with one fault are listed together */
};

/* NULL unless ssh itself has failed, in a known way. */
const struct ssh_diagnosis *ssh_diagnose(const char *stderr_tail, int wait_status);
/* Whether the jump host has failed in a way that holds for every host behind it. */
bool ssh_failed_at_jump(const struct ssh_diagnosis *diagnosis, const char *stderr_tail);
/* The diagnosis's message, which names the jump host if the fault is there. The caller frees the
 * text. */
char *ssh_describe(const struct ssh_diagnosis *diagnosis, const char *stderr_tail);
/* Whether ssh has warned of a changed host key. Some configurations log in all the same. */
bool ssh_saw_changed_key(const char *stderr_tail);
