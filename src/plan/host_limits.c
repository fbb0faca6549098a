#include "plan/host_limits.h"

#include "base/text.h"

#include <stddef.h>
#include <stdlib.h>

struct need {
    struct check_id check;
    size_t offset; /* in struct host_limits */
    uint32_t least;
    const char *words; /* that follow the amount */
};

static const struct need shm = {{"shm", true,
                                 "NCCL, MPI and data loaders need more: delete stale files there, "
                                 "or enlarge it, as with docker run --shm-size=8g"},
                                offsetof(struct host_limits, shm_free),
                                128,
                                "free in /dev/shm"};
static const struct need disk = {
    {"disk", true, "make room, or choose another directory with --chdir"},
    offsetof(struct host_limits, disk_free),
    100,
    "free on the disk of the job's directory"};
static const struct need tmp = {{"disk", true, "make room, or choose another with -e TMPDIR=DIR"},
                                offsetof(struct host_limits, tmp_free),
                                100,
                                "free in the temporary directory"};
static const struct need locking = {
    {"locked-memory", true,
     "have memlock set to unlimited in /etc/security/limits.conf, or in slurmd's unit"},
    offsetof(struct host_limits, lockable),
    1000,
    "of memory may be locked, which is too little for RDMA"};
static const struct need files = {
    {"open-files", false,
     "raise it with --setup 'ulimit -n 4096', or in /etc/security/limits.conf"},
    offsetof(struct host_limits, open_files),
    1024,
    "files may be open, and data loaders need more"};

static void judge_need(const struct need *need, const struct host_facts *facts, char **texts,
                       struct findings *findings)
{
    for (size_t i = 0; i < findings->hosts->count; i++) {
        uint32_t amount = 0;
        memcpy(&amount, (const char *)&facts[i].host_limits + need->offset, sizeof amount);
        if (!facts[i].program || amount >= need->least || (need == &locking && !facts[i].has_rdma))
            continue;
        texts[i] = need == &files ? str_format("only %u %s", amount, need->words)
                                  : str_format("only %u MB %s", amount, need->words);
    }
    findings_add_each(findings, need->check, texts);
}

void host_limits_compare_programs(const struct host_facts *facts, struct findings *findings)
{
    char **texts = findings_make_texts(findings);
    for (size_t i = 0; i < findings->hosts->count; i++)
        if (facts[i].host_limits.program_digest &&
            !text_equal(facts[i].host_limits.program_digest, HOST_LIMITS_NO_PROGRAM))
            texts[i] = str_copy(facts[i].host_limits.program_digest);
    findings_compare(
        findings, (struct check_id){"program", true, "copy it again with --sync or 'rankrun sync'"},
        "the program", texts);
    free(texts);
}

void host_limits_compare_images(const struct host_facts *facts, struct findings *findings)
{
    char **texts = findings_make_texts(findings);
    for (size_t i = 0; i < findings->hosts->count; i++)
        texts[i] = str_copy_or_null(facts[i].image_id);
    findings_compare(
        findings,
        (struct check_id){"program", true,
                          "name it by its digest, or under podman run 'podman pull' on every host"},
        "the container's image", texts);
    free(texts);
}

void host_limits_judge(const struct host_facts *facts, bool checks_shm, struct findings *findings)
{
    static const struct need *const needs[] = {&shm, &disk, &tmp, &locking, &files};
    char **texts = findings_make_texts(findings);
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (checks_shm || needs[i] != &shm)
            judge_need(needs[i], facts, texts, findings);
    for (size_t i = 0; i < findings->hosts->count; i++)
        if (text_equal(facts[i].host_limits.program_digest, HOST_LIMITS_NO_PROGRAM))
            texts[i] = str_copy("the script is missing or unreadable");
    findings_add_each(findings,
                      (struct check_id){"program", true, "check its path, or copy it with --sync"},
                      texts);
    host_limits_compare_programs(facts, findings);
    host_limits_compare_images(facts, findings);
    free(texts);
}
