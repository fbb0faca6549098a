/* Where a file system keeps its files. */
#pragma once

enum storage {
    STORAGE_DISK, /* or unknown */
    STORAGE_MEMORY,
    STORAGE_CLUSTER, /* a kind that clusters mount on all their nodes */
    STORAGE_REMOTE,  /* on a server or behind FUSE, but perhaps mounted only here */
};

/* An absolute path that does not exist has the storage of the nearest directory that does. */
enum storage storage_of(const char *path);
