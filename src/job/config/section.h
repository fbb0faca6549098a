/* A part of a file that is being read: its top, a role, or an item of "when". */
#pragma once

#include "job/config/config.h"

struct section {
    struct job_config *config;
    enum layer layer;
    const char *role;
    size_t guard;
    bool is_when_item;
    struct error *err;
};

/* An empty value passes for an empty list or map. */
int section_expect(struct section section, const struct node *node, unsigned kind,
                   const char *name);
/* One text, or a list of them. */
int section_read_texts(struct section section, const struct node *node, const char *name,
                       struct strv *texts);
const struct node *section_find(const struct node *map, const char *key);
/* Whether the text is a letter followed by letters, digits and `symbols`. */
bool section_is_name(const char *text, const char *symbols);
void section_add(struct section section, struct setting setting, const struct node *value);
int section_read_parameters(struct section section, const struct node *map);
