#include "tally.h"

static struct entry table[SLOTS];

int main(int argc, char **argv)
{
    FILE *file = argc > 1 ? fopen(argv[1], "r") : stdin;
    char word[LONGEST];
    if (!file) {
        perror(argv[1]);
        return 2;
    }
    while (read_word(file, word))
        if (!count_word(table, word)) {
            fputs("too many different words\n", stderr);
            return 1;
        }
    int used = rank(table);
    for (int i = 0; i < used && i < 10; i++)
        printf("%d %s\n", table[i].count, table[i].word);
    return 0;
}
