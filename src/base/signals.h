/* Names and numbers of signals and of ways to end. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* Slurm sends this one, which harms nobody, when the time limit is near. */
#define SIGNAL_TIME_IS_SHORT SIGURG

struct signal_text {
    char text[48];
};

/* "SIGTERM", or "signal 40". */
struct signal_text signal_name(int number);
/* "exited with status 3" or "was killed by SIGKILL", for a status from waitpid. */
struct signal_text signal_describe_end(int wait_status);
