#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread with a small stack. Every signal is blocked in the thread, so that signals reach
 * only the event loop. */
bool thread_start(pthread_t *thread, void *(*work)(void *context), void *context);
