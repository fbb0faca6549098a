/* Finds out which machines share a directory. Each machine tries to make the same hidden link in
 * the directory, or in its nearest existing parent. Only the first succeeds, and the others read
 * that machine's name from the link. */
#pragma once

#include "prepare/remote_ops.h"

#define CLAIM_PREFIX ".rankrun-claim-"
#define CLAIMANT_HERE "this machine"

struct claim {
    char *link;  /* NULL unless this machine has made the link */
    char *owner; /* the machine that was first, if it was another; else NULL */
};

struct claim claim_make(const char *directory, const char *token, const char *name);
void claim_release(const char *link);
/* Returns a text that identifies the directory, for one that is read-only and cannot be claimed.
 * The caller frees the text. */
char *claim_identify(const char *directory);

/* Takes the caller's home, a directory, a token and the directory's identity there. Answers path,
 * identity, and link or owner. */
remote_op_fn claim_remote_op;
remote_op_fn claim_release_remote_op;
