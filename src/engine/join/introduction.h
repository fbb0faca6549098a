/* What a host says of itself as it calls the first host, and whether that fits the job. No I/O. */
#pragma once

#include "job/job.h"
#include "link/message.h"

#define NO_NODE_RANK UINT32_MAX

/* A caller sends this word in place of an introduction to stop the job. */
#define INTRODUCTION_OF_STOP "stop"

struct introduction {
    bool is_same_release; /* if not, nothing else is known */
    uint32_t nodes;
    struct node_range range;
    uint32_t node_rank;
    uint32_t slots;
    struct job_standing standing;
    char *name;
};

uint32_t introduction_node_rank(const struct job *job);
/* The caller frees it. */
char *introduction_write(const struct job *job, const struct job_standing *standing,
                         const char *name);
struct introduction introduction_read(const char *text);
void introduction_free(struct introduction *introduction);
/* Why that host cannot be part of the job, or NULL. The caller frees it. */
char *introduction_find_mismatch(const struct introduction *introduction, const struct job *job);
