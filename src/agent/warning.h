/* Warnings that the controller shows under this host's name. */
#pragma once

#include "link/channel.h"

PRINTF_LIKE(2) void warning_send(struct channel *channel, const char *format, ...);
