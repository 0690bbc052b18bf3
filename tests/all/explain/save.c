/* Replaces `file` three times. The tests add barriers after the lines that the advice names. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int directory = open(".", O_RDONLY);
    for (char version = '1'; version <= '3'; version++) {
        int file = open("tmp", O_WRONLY | O_CREAT | O_TRUNC, 0644);
        write(file, "version ", 8);
        write(file, &version, 1);
        rename("tmp", "file");
        dprintf(1, "saved %c\n", version);
        close(file);
    }
    return close(directory);
}
