/* Checks of the values that options take. An error says what was expected, and the caller names the
 * option. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

int value_check_one_line(const char *value, struct error *err);
int value_check_ssh_option(const char *value, struct error *err);
int value_check_interface(const char *value, struct error *err);
int value_check_variable(const char *value, struct error *err);
int value_check_variable_name(const char *value, struct error *err);
int value_check_modules(const char *value, struct error *err);
int value_check_prepend(const char *value, struct error *err);
int value_check_device_list(const char *value, struct error *err);
int value_check_rank_list(const char *value, struct error *err);
int value_check_age(const char *value, struct error *err);
int value_check_address(const char *value, struct error *err);
int value_check_assignment(const char *value, struct error *err);
int value_check_whole_number(const char *value, struct error *err);
int value_check_percentage(const char *value, struct error *err);
int value_check_mount(const char *value, struct error *err);
int value_check_pattern(const char *value, struct error *err);
int value_check_command(const char *value, struct error *err);

/* Reads "0,4-7", "all" or "none" into one flag per rank. `chosen` may be NULL. */
int value_read_rank_list(const char *list, uint32_t world_size, bool *chosen, struct error *err);
