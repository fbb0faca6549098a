#include "machine/linkage.h"

#include "base/file.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 64, MOST_ENTRIES = 256 };

struct image {
    int fd;
    Elf64_Phdr segments[MOST_SEGMENTS];
    size_t segment_count;
};

/* Returns how many whole items were read. */
static size_t read_items(int fd, void *items, size_t size, size_t most, Elf64_Off offset)
{
    ssize_t got = offset > INT64_MAX ? -1 : pread(fd, items, size * most, (off_t)offset);
    return got > 0 ? (size_t)got / size : 0;
}

static Elf64_Off offset_of(const struct image *image, Elf64_Addr address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return address - segment->p_vaddr + segment->p_offset;
    }
    return INT64_MAX;
}

static void add_needed(const struct image *image, const Elf64_Phdr *dynamic, struct strv *libraries)
{
    Elf64_Dyn entries[MOST_ENTRIES];
    size_t count =
        read_items(image->fd, entries, sizeof *entries,
                   min_size(dynamic->p_filesz / sizeof *entries, MOST_ENTRIES), dynamic->p_offset);
    Elf64_Off strings = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == DT_STRTAB)
            strings = offset_of(image, entries[i].d_un.d_ptr);
    for (size_t i = 0; i < count; i++) {
        char name[NAME_MAX + 1] = "";
        if (entries[i].d_tag == DT_NEEDED &&
            read_items(image->fd, name, 1, NAME_MAX, strings + entries[i].d_un.d_val))
            strv_add(libraries, name);
    }
}

void linkage_list(const char *path, struct strv *libraries)
{
    struct image image = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    Elf64_Ehdr header;
    if (read_items(image.fd, &header, sizeof header, 1, 0) &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64)
        image.segment_count = read_items(image.fd, image.segments, sizeof *image.segments,
                                         min_size(header.e_phnum, MOST_SEGMENTS), header.e_phoff);
    for (size_t i = 0; i < image.segment_count; i++)
        if (image.segments[i].p_type == PT_DYNAMIC)
            add_needed(&image, &image.segments[i], libraries);
    fd_close(&image.fd);
}
