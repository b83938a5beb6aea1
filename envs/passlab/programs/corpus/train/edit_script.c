/* Levenshtein distance with traceback to an edit script.
 * Checks known distances, a one-row variant and that each script rebuilds its target. */
#include <stdio.h>
#include <string.h>

#define LIMIT 40

struct edit {
    enum { KEEP, REPLACE, INSERT, DELETE } op;
    char letter;
};

static int min3(int a, int b, int c)
{
    int m = a < b ? a : b;
    return m < c ? m : c;
}

/* cost[i][j] covers the suffixes a + i and b + j, so the script comes out in order. */
int diff(const char *a, const char *b, struct edit *script, int *steps)
{
    static short cost[LIMIT + 1][LIMIT + 1];
    int n = (int)strlen(a), m = (int)strlen(b), i, j;

    for (i = n; i >= 0; i--) {
        for (j = m; j >= 0; j--) {
            if (i == n || j == m)
                cost[i][j] = (short)(n - i + m - j);
            else
                cost[i][j] = (short)min3(cost[i + 1][j] + 1, cost[i][j + 1] + 1,
                                         cost[i + 1][j + 1] + (a[i] != b[j]));
        }
    }
    for (i = j = *steps = 0; i < n || j < m;) {
        struct edit *e = &script[(*steps)++];
        e->letter = b[j];
        if (i < n && j < m && cost[i][j] == cost[i + 1][j + 1] + (a[i] != b[j])) {
            e->op = a[i++] == b[j++] ? KEEP : REPLACE;
        } else if (j < m && cost[i][j] == cost[i][j + 1] + 1) {
            e->op = INSERT;
            j++;
        } else {
            e->op = DELETE;
            i++;
        }
    }
    return cost[0][0];
}

static int patch(const char *source, const struct edit *script, int steps, char *out)
{
    int changes = 0;
    for (; steps--; script++) {
        changes += script->op != KEEP;
        switch (script->op) {
        case KEEP: *out++ = *source++; break;
        case REPLACE: source++; /* fall through */
        case INSERT: *out++ = script->letter; break;
        case DELETE: source++; break;
        }
    }
    *out = '\0';
    return changes;
}

static int one_row_distance(const char *a, const char *b)
{
    int row[LIMIT + 1], m = (int)strlen(b);
    for (int j = 0; j <= m; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= m; j++) {
            int above = row[j];
            row[j] = min3(above + 1, row[j - 1] + 1, diagonal + (*a != b[j - 1]));
            diagonal = above;
        }
    }
    return row[m];
}

int main(void)
{
    const char *words[] = {"kitten", "sitting", "intention", "execution", "",
                           "GATTACAGATTACCAGT", "GCATGCTAGATTCAGGT"};
    int sum = 0, bad = one_row_distance(words[0], words[1]) != 3 ||
                       one_row_distance(words[2], words[3]) != 5;
    for (int i = 0; i < 7; i++) {
        for (int j = 0; j < 7; j++) {
            struct edit script[2 * LIMIT];
            char rebuilt[LIMIT + 1];
            int steps, d = diff(words[i], words[j], script, &steps);
            if (patch(words[i], script, steps, rebuilt) != d || strcmp(rebuilt, words[j]) ||
                one_row_distance(words[j], words[i]) != d)
                bad++;
            sum += d;
        }
    }
    printf("distance sum %d, bad %d\n", sum, bad);
    return bad != 0;
}
