/* Adds a line to f in one step. Exits 1 if f is as it was, and 2 if it has the line and may lose it. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    char text[99];
    int size = read(open("f", O_RDONLY), text, 50);
    if (size < 0) return 1;
    size += sprintf(text + size, "%s\n", words[1]);
    int t = creat("t", 0644);
    if (write(t, text, size) < size || fsync(t) || rename("t", "f")) return 1;
    return fsync(open(".", O_RDONLY)) ? 2 : 0;
}
