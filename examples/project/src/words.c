#include "tally.h"

static int lower(int c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static int is_letter(int c)
{
    return lower(c) >= 'a' && lower(c) <= 'z';
}

/* The next word's length, or 0 at the end. A long word is cut short. */
int read_word(FILE *file, char *word)
{
    int c, length = 0;
    do
        c = getc(file);
    while (c != EOF && !is_letter(c));
    for (; is_letter(c) || c == '\''; c = getc(file))
        if (length < LONGEST - 1)
            word[length++] = (char)lower(c);
    word[length] = 0;
    return length;
}
