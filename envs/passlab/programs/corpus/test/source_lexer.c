/* A lexer for a C-like language with keywords, numbers, strings, comments and operators.
 * Checks the token kinds, line count and sum of the integer literals of several snippets. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind {
    END = 0, KEYWORD = 'k', NAME = 'n', INTEGER = 'i', REAL = 'r',
    STRING = 's', OPERATOR = 'o', PUNCTUATION = 'p', INVALID = '?'
};

struct lexer {
    const char *p;
    int line;
    unsigned long value;
};

static int compare_word(const void *word, const void *entry)
{
    return strcmp(word, *(const char *const *)entry);
}

static enum kind scan_word(struct lexer *lx)
{
    static const char *const keywords[] = {"break", "else", "for", "if", "int", "return", "while"};
    char word[16];
    size_t n = 0;
    for (; isalnum((unsigned char)*lx->p) || *lx->p == '_'; lx->p++)
        if (n < sizeof word - 1)
            word[n++] = *lx->p;
    word[n] = '\0';
    return bsearch(word, keywords, 7, sizeof keywords[0], compare_word) ? KEYWORD : NAME;
}

static int digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 99;
}

static enum kind scan_number(struct lexer *lx)
{
    int base = *lx->p == '0' ? 8 : 10, digit;
    if (base == 8 && (lx->p[1] == 'x' || lx->p[1] == 'X')) {
        base = 16;
        lx->p += 2;
    }
    for (lx->value = 0; (digit = digit_value(*lx->p)) < base; lx->p++)
        lx->value = lx->value * base + digit;
    if (*lx->p != '.' || base == 16)
        return INTEGER;
    do
        lx->p++;
    while (digit_value(*lx->p) < 10);
    return REAL;
}

static int follows(struct lexer *lx, char c)
{
    return *lx->p == c ? (lx->p++, 1) : 0;
}

enum kind next_token(struct lexer *lx)
{
    char c;
again:
    c = *lx->p;
    if (c == '\0')
        return END;
    if (isalpha((unsigned char)c) || c == '_')
        return scan_word(lx);
    if (digit_value(c) < 10)
        return scan_number(lx);
    lx->p++;
    switch (c) {
    case '\n':
        lx->line++;
        /* fall through */
    case ' ': case '\t':
        goto again;
    case '/':
        if (follows(lx, '/')) {
            lx->p += strcspn(lx->p, "\n");
            goto again;
        }
        if (follows(lx, '*')) {
            while ((c = *lx->p) != '\0') {
                lx->p++;
                lx->line += c == '\n';
                if (c == '*' && follows(lx, '/'))
                    goto again;
            }
            return INVALID;
        }
        /* fall through */
    case '*': case '%': case '^': case '!': case '=':
        follows(lx, '=');
        return OPERATOR;
    case '<': case '>':
        follows(lx, c);
        follows(lx, '=');
        return OPERATOR;
    case '+': case '-': case '&': case '|':
        if (!follows(lx, c) && !follows(lx, '=') && c == '-')
            follows(lx, '>');
        return OPERATOR;
    case '"': case '\'':
        for (; !follows(lx, c); lx->p++) {
            follows(lx, '\\');
            if (*lx->p == '\0' || *lx->p == '\n')
                return INVALID;
        }
        return STRING;
    case '(': case ')': case '{': case '}': case '[': case ']': case ',': case ';':
        return PUNCTUATION;
    default:
        return INVALID;
    }
}

static int check(const char *source, const char *kinds, int lines, unsigned long sum)
{
    struct lexer lx = {source, 1, 0};
    enum kind kind;
    do {
        kind = next_token(&lx);
        if ((char)kind != *kinds++)
            return 0;
        if (kind == INTEGER)
            sum -= lx.value;
    } while (kind != END);
    return lx.line == lines && sum == 0;
}

int main(void)
{
    int passed = check("int x = 0x1F + 017 * 9;", "knoioioip", 1, 55);
    passed += check("while (p->n <<= 2) // shift\n\tiffy++;", "kpnonoipnop", 2, 2);
    passed += check("/* a\n * b */ return \"q\\\"\", 'c', 3.25 / y;", "kspspronp", 2, 0);
    passed += check("a+++b @ \"open", "noon??", 1, 0);
    passed += check("1 /* never closed", "i?", 1, 1);
    printf("lexer: %d of 5 snippets\n", passed);
    return passed != 5;
}
