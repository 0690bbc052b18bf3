// Two threads each add one to a counter, a million times. No system call lies inside the race, so it takes the VM.
// With the argument "atomic" or "mutex" they get it right, and with "spin" the first waits for the second in a loop.
//
//   gcc -g -pthread -o counter counter.c
//   tearline race --vm -- ./counter

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int is_atomic, takes_turns, spins;
static volatile long n, is_done;
static long rounds = 1000000;

static void *count(void *is_first) {
    while (spins && is_first && !is_done) {}
    if (takes_turns) pthread_mutex_lock(&lock);
    for (long round = 0; round < rounds; round++) {
        if (is_atomic) __atomic_add_fetch(&n, 1, __ATOMIC_SEQ_CST);
        else n = n + 1;
    }
    if (takes_turns) pthread_mutex_unlock(&lock);
    is_done = 1;
    return NULL;
}

int main(int length, char **arguments) {
    const char *way = length > 1 ? arguments[1] : "";
    is_atomic = !strcmp(way, "atomic"), takes_turns = !strcmp(way, "mutex"), spins = !strcmp(way, "spin");
    pthread_t first, second;
    pthread_create(&first, NULL, count, &first);
    pthread_create(&second, NULL, count, NULL);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("%ld of %ld\n", n, 2 * rounds);
    return n == 2 * rounds ? 0 : 1;
}
