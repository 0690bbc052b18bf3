/* Makes the calls that its arguments name, and passes over those that fail. Each is "KIND PATH OTHER OFFSET LENGTH". */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define IS(name) (strcmp(kind, name) == 0)

static char data[1 << 16] __attribute__((aligned(4096)));

int main(int count, char **calls) {
    for (int at = 1; at < count; at++) {
        char kind[16], path[64], other[64];
        long offset, length;
        sscanf(calls[at], "%15s %63s %63s %ld %ld", kind, path, other, &offset, &length);
        memset(data, 'A' + at % 50, sizeof data);
        int flags = IS("create") || IS("rewrite") || IS("append") ? O_CREAT : 0;
        flags |= IS("rewrite") ? O_TRUNC : IS("append") ? O_APPEND : IS("dsync") ? O_DSYNC : IS("direct") ? O_DIRECT : 0;
        int file = open(path, flags | (IS("fsync") || IS("fdatasync") ? O_RDONLY : O_RDWR), 0644);

        if (IS("write") || IS("append") || IS("dsync")) pwrite(file, data, length, offset);
        if (IS("rewrite")) write(file, data, length);
        if (IS("direct")) pwrite(file, data, (length | 4095) + 1, offset & ~4095);
        if (IS("truncate")) ftruncate(file, offset);
        if (IS("allocate")) fallocate(file, 0, offset, length);
        if (IS("punch")) fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
        if (IS("store") && offset < lseek(file, 0, SEEK_END)) {
            char *mapped = mmap(NULL, offset + 1, PROT_WRITE, MAP_SHARED, file, 0);
            mapped[offset] = data[0];
            if (length % 2) msync(mapped, offset + 1, MS_SYNC);
            munmap(mapped, offset + 1);
        }
        if (IS("chmod")) chmod(path, 0600 | length % 64);
        if (IS("setxattr")) setxattr(path, "user.note", data, 4, 0);
        if (IS("rename")) rename(path, other);
        if (IS("exchange")) renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
        if (IS("link")) link(path, other);
        if (IS("symlink")) symlink("nowhere", path);
        if (IS("remove")) remove(path);
        if (IS("mkdir")) mkdir(path, 0755);
        if (IS("fsync")) fsync(file);
        if (IS("fdatasync")) fdatasync(file);
        if (IS("sync")) sync();
        close(file);
        /* A tree must be a state of the model at that very call. */
        dprintf(1, "%d\n", at);
    }
}
