#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void xwrite(int file, const char *text) {
    if (write(file, text, strlen(text)) < 0) _exit(1); // wrapper
}

static void commit(int log, const char *record) {
    xwrite(log, record); // commits
}

int main(void) {
    int log = open("log", O_WRONLY | O_APPEND);
    commit(log, "a=1\n"); // calls
    puts("ok");
    commit(log, "b=2\n");
    puts("ok");
}
