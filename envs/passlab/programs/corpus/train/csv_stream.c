/* A push parser and a writer for CSV with quoted fields.
 * Checks a round trip of awkward fields and the rejection of misplaced quotes. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef void field_handler(void *context, int row, int column, const char *text);

struct csv {
    enum { FIELD_START, BARE, QUOTED, AFTER_QUOTE } state;
    int row, column;
    size_t length;
    char field[32];
    field_handler *on_field;
    void *context;
};

static bool append(struct csv *p, char c)
{
    if (p->length + 1 >= sizeof p->field)
        return false;
    p->field[p->length++] = c;
    return true;
}

static void end_field(struct csv *p, bool ends_row)
{
    p->field[p->length] = '\0';
    if (p->on_field)
        p->on_field(p->context, p->row, p->column, p->field);
    p->column = ends_row ? 0 : p->column + 1;
    p->row += ends_row;
    p->length = 0;
    p->state = FIELD_START;
}

bool csv_push(struct csv *p, char c)
{
    if (p->state == QUOTED) {
        if (c != '"')
            return append(p, c);
        p->state = AFTER_QUOTE;
        return true;
    }
    switch (c) {
    case '\r':
        return true;
    case ',':
    case '\n':
        end_field(p, c == '\n');
        return true;
    case '"':
        if (p->state == BARE || (p->state == AFTER_QUOTE && !append(p, c)))
            return false;
        p->state = QUOTED;
        return true;
    default:
        if (p->state == AFTER_QUOTE)
            return false;
        p->state = BARE;
        return append(p, c);
    }
}

/* Returns the number of rows, or -1 for malformed text. */
int csv_parse(const char *text, field_handler *on_field, void *context)
{
    struct csv p = {.on_field = on_field, .context = context};
    while (*text)
        if (!csv_push(&p, *text++))
            return -1;
    if (p.state == QUOTED)
        return -1;
    if (p.state != FIELD_START || p.column)
        end_field(&p, true);
    return p.row;
}

static char *write_field(char *out, const char *text)
{
    bool quote = strpbrk(text, ",\"\r\n") != NULL;
    if (quote)
        *out++ = '"';
    for (; *text; text++) {
        if (*text == '"')
            *out++ = '"';
        *out++ = *text;
    }
    if (quote)
        *out++ = '"';
    return out;
}

static const char *const sheet[4][3] = {
    {"part", "note", "count"},
    {"bolt, hex", "3/8\" thread", "40"},
    {"", "two\r\nlines", "\"\""},
    {" padded ", ",", ""},
};

static void compare_field(void *context, int row, int column, const char *text)
{
    int *matches = context;
    *matches += row < 4 && column < 3 && !strcmp(text, sheet[row][column]) ? 1 : -100;
}

int main(void)
{
    char text[256] = {0}, *out = text;
    int matches = 0;

    for (int row = 0; row < 4; row++) {
        for (int column = 0; column < 3; column++) {
            out = write_field(out, sheet[row][column]);
            if (column == 2 && row % 2)
                *out++ = '\r';
            *out++ = column == 2 ? '\n' : ',';
        }
    }
    int rows = csv_parse(text, compare_field, &matches);
    printf("csv: %d bytes, %d rows, %d fields\n", (int)(out - text), rows, matches);
    return !(rows == 4 && matches == 12 && csv_parse("a,b\nc,", NULL, NULL) == 2 &&
             csv_parse("a\"b", NULL, NULL) < 0 && csv_parse("\"a\"b", NULL, NULL) < 0 &&
             csv_parse("\"open", NULL, NULL) < 0);
}
