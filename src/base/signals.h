/* Names and numbers of signals and of ways to end. */
#pragma once

#include <stdint.h>

struct signal_text {
    char text[48];
};

/* "SIGTERM", or "signal 40". */
struct signal_text signal_name(int number);
/* "exited with status 3" or "was killed by SIGKILL", for a status from waitpid. */
struct signal_text signal_describe_end(int wait_status);
