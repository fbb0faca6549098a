/* One line of a listing of code, as a host answers it and a sweep stores it. */
#pragma once

#include "base/strv.h"

#include <stdint.h>

enum code_kind {
    CODE_NONE = 0,
    CODE_SOURCE = 'S',
    CODE_SETTINGS = 'C',  /* or a compiled file: a run may write such a file, but seldom does */
    CODE_DATA = 'D',      /* a small file that may as well be a result */
    CODE_PACKAGE = 'P',   /* a whole installed package */
    CODE_DIRECTORY = 'F', /* a directory that was searched */
};

struct code_entry {
    enum code_kind kind;
    uint64_t digest;
    int64_t modified; /* in nanoseconds */
};

/* Adds "KIND DIGEST MODIFIED PATH". */
void code_entry_add(struct strv *answer, struct code_entry entry, const char *path);
/* The text may be NULL, and may lack the path. `path` may be NULL. */
struct code_entry code_entry_read(const char *text, const char **path);
