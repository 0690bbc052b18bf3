// Two threads append to a log, and skip their fsync if another has returned meanwhile. That one may have been
// called before their write. With the argument "always" nothing is skipped.
//
//   gcc -g -pthread -o group-commit group-commit.c
//   tearline race --setup 'touch log' --check '"$TEARLINE_ROOT"/check-log.sh' -- ./group-commit

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static atomic_int syncs;
static int always, log_file;

static void *commit(void *record) {
    int before = syncs;
    dprintf(log_file, "%s\n", (char *)record);
    if (always || syncs == before) {
        fsync(log_file);
        syncs++;
    }
    dprintf(STDOUT_FILENO, "committed %s\n", (char *)record);
    return NULL;
}

int main(int count, char **arguments) {
    always = count > 1 && strcmp(arguments[1], "always") == 0;
    log_file = open("log", O_WRONLY | O_APPEND);
    pthread_t first, second;
    pthread_create(&first, NULL, commit, "apples");
    pthread_create(&second, NULL, commit, "pears");
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    return 0;
}
