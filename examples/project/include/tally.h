/* Counts the words of a file, and prints the commonest. */
#pragma once
#include <stdio.h>

enum { LONGEST = 32, SLOTS = 1024 };

struct entry {
    char word[LONGEST];
    int count;
};

int read_word(FILE *file, char *word);
int count_word(struct entry *table, const char *word);
int rank(struct entry *table);
