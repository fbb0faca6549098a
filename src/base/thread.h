#pragma once

#include <pthread.h>
#include <stdbool.h>

/* With a small stack, and with every signal blocked: a signal must not stop or end the process
 * through it. */
bool thread_start(pthread_t *thread, void *(*work)(void *context), void *context);
