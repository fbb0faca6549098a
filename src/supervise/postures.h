/* Where each rank of a launch stands, and which is the odd one. */
#pragma once

#include "link/message.h"

/* In the order in which they are suspected. */
enum bearing { BEARING_UNHEARD, BEARING_STOPPED, BEARING_ALIVE, BEARING_ENDED };

struct posture {
    enum bearing bearing;
    struct rank_view view;
    struct strv frames;
    char *words; /* ranks with the same are grouped; set by postures_describe */
};

struct posture_group {
    const struct posture *first;
    struct numbers ranks;
};

/* "running", "sleeping" and so on. */
const char *postures_name_state(const struct posture *posture);
void postures_describe(struct posture *postures, size_t count);
void postures_free(struct posture *postures, size_t count);

/* These take described postures. The smallest group comes first. */
size_t postures_group(const struct posture *postures, size_t count, struct posture_group **groups);
void posture_groups_free(struct posture_group *groups, size_t count);
/* A rank, or SIZE_MAX if none stands out. */
size_t postures_find_suspect(const struct posture *postures, size_t count);
