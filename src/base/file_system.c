#include "base/file_system.h"

#include "base/mem.h"

#include <libgen.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/statfs.h>

static const struct {
    uint32_t type;
    enum storage storage;
} file_systems[] = {
    {0x6969, STORAGE_CLUSTER},     /* NFS */
    {0x0bd00bd0, STORAGE_CLUSTER}, /* Lustre */
    {0x47504653, STORAGE_CLUSTER}, /* GPFS */
    {0x19830326, STORAGE_CLUSTER}, /* BeeGFS */
    {0xc36400, STORAGE_CLUSTER},   /* CephFS */
    {0xaad7aaea, STORAGE_CLUSTER}, /* PanFS */
    {0x18031977, STORAGE_CLUSTER}, /* Weka */
    {0x65735546, STORAGE_REMOTE},  /* FUSE */
    {0xff534d42, STORAGE_REMOTE},  /* CIFS */
    {0xfe534d42, STORAGE_REMOTE},  /* SMB2 */
    {0x01021997, STORAGE_REMOTE},  /* 9P */
    {0x5346414f, STORAGE_REMOTE},  /* OpenAFS */
    {0x6b414653, STORAGE_REMOTE},  /* the kernel's AFS */
    {0x01021994, STORAGE_MEMORY},  /* tmpfs */
    {0x858458f6, STORAGE_MEMORY},  /* ramfs */
};

enum storage storage_of(const char *path)
{
    struct statfs info = {0};
    char *copy = str_copy(path);
    char *nearest = copy;
    while (statfs(nearest, &info) < 0 && *nearest == '/' && nearest[1])
        nearest = dirname(nearest);
    free(copy);
    for (size_t i = 0; i < COUNT_OF(file_systems); i++)
        if ((uint32_t)info.f_type == file_systems[i].type)
            return file_systems[i].storage;
    return STORAGE_DISK;
}
