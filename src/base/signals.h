/* Names and numbers of signals and of ways to end. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* Slurm is asked to send this signal when the time limit is near. Processes ignore it by
 * default. */
#define SIGNAL_TIME_IS_SHORT SIGURG

/* Each of these stops a job in good order. So does SIGHUP, unless it was ignored at the start. */
#define STOPPING_SIGNALS SIGINT, SIGTERM, SIGQUIT, SIGALRM, SIGXCPU, SIGPWR

struct signal_text {
    char text[48];
};

/* "SIGTERM", or "signal 40". */
struct signal_text signal_name(int number);
/* "exited with status 3" or "was killed by SIGKILL", for a status from waitpid. */
struct signal_text signal_describe_end(int wait_status);
