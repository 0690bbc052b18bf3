// Looks at the files a, b and d/c in one way, and exits with a hash of what it saw.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned hash = 2166136261u;

static void see(long value) { hash = (hash ^ (unsigned)value) * 16777619u; }

static void see_bytes(const char *bytes, long length) {
    see(length);
    for (long at = 0; at < length; at++) see(bytes[at]);
}

static void by_read(const char *path) {
    char bytes[3];
    int file = open(path, O_RDONLY);
    lseek(file, 2, SEEK_SET);
    see_bytes(bytes, read(file, bytes, sizeof bytes));
}

// No call asks for the size, so only the mapping tells what was seen. An empty file ends the process.
static void by_mmap(const char *path) {
    char *bytes = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0);
    see_bytes(bytes, bytes == MAP_FAILED ? -1 : 16);
}

static void by_stat(const char *path) {
    struct stat status;
    see(stat(path, &status) ? -errno : status.st_size * 8 + (long)status.st_nlink);
}

static void by_readdir(const char *path) {
    struct dirent **entries;
    int count = scandir(strchr(path, '/') ? "d" : ".", &entries, NULL, alphasort);
    for (int at = 0; at < count; at++) see_bytes(entries[at]->d_name, strlen(entries[at]->d_name));
}

static void by_copy(const char *path) {
    char bytes[4];
    off_t from = 1;
    int copy = open("copy", O_RDWR | O_CREAT | O_TRUNC, 0600);
    see(copy_file_range(open(path, O_RDONLY), &from, copy, NULL, sizeof bytes, 0));
    see_bytes(bytes, pread(copy, bytes, sizeof bytes, 0));
}

static void by_link(const char *path) {
    see(link(path, "link"));
    unlink(path);
    by_read("link");
    unlink("link");
}

// Its own write and truncation hide some of what was there, and not the rest.
static void by_overwrite(const char *path) {
    int file = open(path, O_WRONLY);
    see(pwrite(file, "x", 1, 3));
    see(ftruncate(file, 5));
    by_read(path);
}

static void in_child(void (*look)(const char *), const char *path) {
    int status;
    if (fork() == 0) {
        look(path);
        _exit(hash % 251);
    }
    wait(&status);
    see(status & ~WCOREFLAG);
}

int main(int count, char **arguments) {
    if (count != 2) abort();
    const char *way = arguments[1], *paths[] = {"a", "b", "d/c"};
    if (!strcmp(way, "marks")) {
        char marks[64];
        see_bytes(marks, read(open(getenv("TEARLINE_MARKS"), O_RDONLY), marks, sizeof marks));
    }
    for (int at = 0; at < 3; at++) {
        const char *path = paths[at];
        if (!strcmp(way, "read")) by_read(path);
        else if (!strcmp(way, "mmap")) in_child(by_mmap, path);
        else if (!strcmp(way, "stat")) by_stat(path);
        else if (!strcmp(way, "readdir")) by_readdir(path);
        else if (!strcmp(way, "copy")) by_copy(path);
        else if (!strcmp(way, "link")) by_link(path);
        else if (!strcmp(way, "overwrite")) by_overwrite(path);
        else if (!strcmp(way, "child")) in_child(by_read, path);
        else if (!strcmp(way, "marks")) see(access(path, F_OK));
        else abort();
    }
    return hash % 120;
}
