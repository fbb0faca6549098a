/* Lays out one screen of top. It uses no colour, and does no I/O. */
#pragma once

#include "base/json.h"

struct top_view {
    const char *heading;
    const char *remark;  /* why the run has ended or waits, or does not answer; may be "" */
    const json_t *state; /* the controller's answer to ASK_TOP, or what the run has stored */
    uint32_t attempts;
    unsigned columns;
    unsigned rows;
    bool has_unicode;
};

/* Adds at most `rows` lines of at most `columns` characters, which cannot steer a terminal. */
void top_screen_compose(const struct top_view *view, struct strv *lines);
