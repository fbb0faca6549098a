#include "base/digest.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t digest_bytes(const void *bytes, size_t length)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    uint64_t digest = 0;
    crypto_generichash(hash, sizeof hash, bytes, length, NULL, 0);
    memcpy(&digest, hash, sizeof digest);
    return digest;
}

static bool read_part(int fd, off_t offset, size_t length, struct buffer *out)
{
    ssize_t got = pread(fd, buffer_reserve(out, length + 1), length, offset);
    out->length += got > 0 ? (size_t)got : 0;
    return got >= 0;
}

char *digest_file(const char *path, size_t most)
{
    struct stat info = {0};
    struct buffer bytes = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool was_read = fd >= 0 && fstat(fd, &info) == 0;
    size_t head = min_size((size_t)info.st_size, most / 2);
    size_t tail = min_size((size_t)info.st_size - head, most / 2);
    was_read = was_read && read_part(fd, 0, head, &bytes) &&
               read_part(fd, info.st_size - (off_t)tail, tail, &bytes);
    char *text =
        was_read ? str_format("%s, digest %012" PRIx64, text_size((uint64_t)info.st_size).text,
                              (digest_bytes(bytes.data, bytes.length) + (uint64_t)info.st_size) &
                                  0xffffffffffff)
                 : NULL;
    fd_close(&fd);
    buffer_free(&bytes);
    return text;
}
