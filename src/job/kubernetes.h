/* Adapts a job when rankrun runs in a Kubernetes pod. */
#pragma once

#include "job/job.h"

/* Kubeflow describes the job in torchrun's PET_ variables, and starts the same command in each pod.
 * Makes that a joined job, unless the options say where the job runs. */
int kubernetes_adopt_variables(struct job *job, const struct strv *env, struct error *err);
/* Whether SIGTERM means that this host is evicted and will be replaced, and not that the job is to
 * end. */
bool kubernetes_replaces_hosts(const struct job *job);
