/* Host lists as typed: entries of the form [user@]name[:slots][:key=value]... */
#pragma once

#include "job/hosts.h"

/* Adds the entries of `list`, which commas or spaces separate. Each gets the `settings`
 * (key=value words), which may be NULL. An error quotes the word at fault. */
int hostlist_parse(struct hosts *hosts, const char *list, const struct strv *settings,
                   struct error *err);
