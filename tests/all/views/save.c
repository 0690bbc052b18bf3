/* Replaces f, and never syncs the new file. It has no start files, so its stack is all its own. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void save(void) {
    int file = open("t", O_WRONLY | O_CREAT, 0644);
    write(file, "new\n", 4);
    close(file);
    rename("t", "f");
    sync();
}

void _start(void) {
    save();
    _exit(0);
}
