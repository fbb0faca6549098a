/* Lists the code that a job would run on this host, with a digest of each file.
 *
 * It starts from the job's words, and follows the names that each file mentions. Data, results and
 * scripts that the job never names are thus left out. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* The first word is the time, in seconds, at which the first listing was made. The others are:
 *   directory=  where the job runs      word=     one of its words, or lines of its setup
 *   root=       a search path's entry   library=  a site-packages directory
 *   file=       a compiled file or an image
 *   chdir=      where the role runs whose words follow
 *   program=    the file that it executes
 * It answers with a code_entry for each file. */
int listing_remote_op(char **words, struct strv *answer, struct error *err);
/* The same without the first word, and without reading the installed packages. */
int listing_without_packages(char **words, struct strv *answer, struct error *err);
