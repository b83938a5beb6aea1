/* Compiles regular expressions with classes, anchors and repeats, then matches by backtracking.
 * Checks the position and length of each match against a table. */
#include <stdio.h>
#include <string.h>

#define MAX_ATOMS 16
#define UNBOUNDED 1000

struct atom {
    unsigned char set[32];
    int min, max;
};

struct regex {
    struct atom atoms[MAX_ATOMS];
    int count;
    unsigned at_start : 1, at_end : 1;
};

static void add_range(struct atom *a, int low, int high)
{
    for (int c = low; c <= high; c++)
        a->set[c >> 3] |= 1 << (c & 7);
}

static const unsigned char *compile_class(struct atom *a, const unsigned char *p)
{
    int negate = *p == '^';
    for (p += negate; *p != ']'; p++) {
        if (!*p)
            return NULL;
        if (p[1] == '-' && p[2] && p[2] != ']') {
            add_range(a, p[0], p[2]);
            p += 2;
        } else {
            add_range(a, *p, *p);
        }
    }
    if (negate)
        for (int i = 0; i < 32; i++)
            a->set[i] ^= 0xff;
    return p + 1;
}

int regex_compile(struct regex *re, const char *pattern)
{
    const unsigned char *p = (const unsigned char *)pattern;
    memset(re, 0, sizeof *re);
    re->at_start = *p == '^';
    for (p += re->at_start; *p;) {
        int c = *p++;
        if (c == '$' && !*p) {
            re->at_end = 1;
            break;
        }
        if (re->count == MAX_ATOMS)
            return -1;
        struct atom *a = &re->atoms[re->count++];
        switch (c) {
        case '*': case '+': case '?':
            return -1;
        case '.':
            add_range(a, 1, 255);
            break;
        case '[':
            if (!(p = compile_class(a, p)))
                return -1;
            break;
        case '\\':
            if (!(c = *p++))
                return -1;
            add_range(a, c == 'd' ? '0' : c, c == 'd' ? '9' : c);
            break;
        default:
            add_range(a, c, c);
        }
        a->min = *p != '*' && *p != '?';
        a->max = *p == '*' || *p == '+' ? UNBOUNDED : 1;
        if (a->min != a->max)
            p++;
    }
    return 0;
}

static int accepts(const struct atom *a, unsigned char c)
{
    return c && (a->set[c >> 3] >> (c & 7) & 1);
}

static const char *match_from(const struct regex *re, int index, const char *s)
{
    if (index == re->count)
        return re->at_end && *s ? NULL : s;
    const struct atom *a = &re->atoms[index];
    int n = 0;
    while (n < a->max && accepts(a, (unsigned char)s[n]))
        n++;
    for (; n >= a->min; n--) {
        const char *end = match_from(re, index + 1, s + n);
        if (end)
            return end;
    }
    return NULL;
}

int regex_search(const struct regex *re, const char *text, int *length)
{
    const char *s = text;
    do {
        const char *end = match_from(re, 0, s);
        if (end) {
            *length = (int)(end - s);
            return (int)(s - text);
        }
    } while (!re->at_start && *s++);
    return -1;
}

static const struct { const char *pattern, *text; int start, length; } cases[] = {
    {"ab*c", "xxabbbcy", 2, 5},     {"^\\d+\\.\\d*$", "31.25", 0, 5},
    {"colou?r", "a color", 2, 5},   {"[^a-z ]+", "abc XY9 d", 4, 3},
    {"a.*b", "_a_b_b_", 1, 5},      {"^b", "ab", -1, 0},
    {"x*$", "abc", 3, 0},           {"a*a*a*b", "aaaaaaaaaa", -1, 0},
    {"[a-", "a", -2, 0},            {"+a", "a", -2, 0},
};

int main(void)
{
    int wrong = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct regex re;
        int start = -2, length = 0;
        if (regex_compile(&re, cases[i].pattern) == 0)
            start = regex_search(&re, cases[i].text, &length);
        wrong += start != cases[i].start || length != cases[i].length;
    }
    printf("regex: %d wrong\n", wrong);
    return wrong != 0;
}
