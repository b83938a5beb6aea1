/* Counts the lines, words and bytes of each file that it is given, or of standard input. */
#include <ctype.h>
#include <stdio.h>

static int count(FILE *file, const char *name)
{
    long lines = 0, words = 0, bytes = 0;
    if (!file) {
        perror(name);
        return 1;
    }
    for (int c, before = ' '; (c = getc(file)) != EOF; before = c) {
        lines += c == '\n';
        words += isspace(before) && !isspace(c);
        bytes++;
    }
    printf("%ld %ld %ld %s\n", lines, words, bytes, name);
    return 0;
}

int main(int argc, char **argv)
{
    int status = argc > 1 ? 0 : count(stdin, "-");
    for (int i = 1; i < argc; i++)
        status |= count(fopen(argv[i], "r"), argv[i]);
    return status;
}
