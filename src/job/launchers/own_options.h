/* Reads rankrun's own options from a command line, without applying them. */
#pragma once

#include "job/options.h"

/* The option that a word with a leading dash spells, or NULL. Sets *value_start to where a value
 * begins within the word, as in --ranks=2 and -n2, or else to 0. */
const struct option *own_option_find(const char *word, size_t *value_start);
/* Adds the option at that index to `settings`, as NAME=VALUE or NAME. NAME is the option's shortest
 * spelling, with its dashes. Returns the index after the option, or `at` if the program or -m
 * stands there. */
size_t own_option_read(const struct strv *words, size_t at, struct strv *settings);
/* The same for all options from that index on. */
size_t own_options_read(const struct strv *words, size_t at, struct strv *settings);
