/* Where a file system keeps its files. */
#pragma once

enum storage {
    STORAGE_DISK, /* or unknown */
    STORAGE_MEMORY,
    STORAGE_CLUSTER, /* a cluster mounts it on all of its nodes */
    STORAGE_REMOTE,  /* on a server too, or behind FUSE, but perhaps for this host alone */
};

/* An absolute path that does not exist has the storage of the nearest directory that does. */
enum storage storage_of(const char *path);
