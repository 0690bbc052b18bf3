// Two tellers each deposit 100. With the argument "mutex" they take turns.
//
//   gcc -g -pthread -o tellers tellers.c
//   tearline race -- ./tellers
//   tearline race --schedules 1000 -- ./tellers mutex

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t counter = PTHREAD_MUTEX_INITIALIZER;
static int takes_turns, ledger;
static long balance;

static void *teller(void *name) {
    if (takes_turns) pthread_mutex_lock(&counter);
    long seen = balance;
    dprintf(ledger, "%s: %ld + 100\n", (char *)name, seen);
    balance = seen + 100;
    if (takes_turns) pthread_mutex_unlock(&counter);
    return NULL;
}

int main(int count, char **arguments) {
    takes_turns = count > 1 && strcmp(arguments[1], "mutex") == 0;
    ledger = open("ledger", O_WRONLY | O_CREAT | O_APPEND, 0644);
    pthread_t first, second;
    pthread_create(&first, NULL, teller, "first");
    pthread_create(&second, NULL, teller, "second");
    pthread_join(first, NULL);
    pthread_join(second, NULL);
    printf("balance %ld\n", balance);
    return balance == 200 ? 0 : 1;
}
