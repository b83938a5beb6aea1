/* Parses JSON with integer numbers into a tree and prints it in compact form.
 * Checks the compact text of valid documents and the rejection of broken ones. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

typedef enum { J_NULL, J_BOOL, J_INT, J_STRING, J_ARRAY, J_OBJECT } Kind;

typedef struct Value {
    Kind kind;
    struct Value *next;
    union {
        long integer;
        struct { const char *start; int length; } text;
        struct Value *first; /* objects alternate keys and values */
    } as;
} Value;

typedef struct {
    const char *at;
    int used;
    Value pool[64];
} Parser;

static char peek(Parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    return *p->at;
}

static int take(Parser *p, const char *word)
{
    size_t n = strlen(word);
    if (!peek(p) || strncmp(p->at, word, n) != 0)
        return 0;
    p->at += n;
    return 1;
}

static Value *parse_value(Parser *p);

static Value *parse_members(Parser *p, Value *v, const char *close)
{
    Value **tail = &v->as.first;
    *tail = NULL;
    if (take(p, close))
        return v;
    do {
        if (v->kind == J_OBJECT) {
            if (peek(p) != '"' || !(*tail = parse_value(p)) || !take(p, ":"))
                return NULL;
            tail = &(*tail)->next;
        }
        if (!(*tail = parse_value(p)))
            return NULL;
        tail = &(*tail)->next;
    } while (take(p, ","));
    return take(p, close) ? v : NULL;
}

static Value *parse_value(Parser *p)
{
    if (p->used == 64)
        return NULL;
    Value *v = &p->pool[p->used++];
    char c = peek(p);
    v->next = NULL;
    switch (c) {
    case '[':
    case '{':
        p->at++;
        v->kind = c == '[' ? J_ARRAY : J_OBJECT;
        return parse_members(p, v, c == '[' ? "]" : "}");
    case '"':
        v->kind = J_STRING;
        for (v->as.text.start = ++p->at; *p->at != '"'; p->at++) {
            if ((unsigned char)*p->at < ' ')
                return NULL;
            if (*p->at == '\\' && (!*++p->at || !strchr("\"\\/bfnrt", *p->at)))
                return NULL;
        }
        v->as.text.length = (int)(p->at++ - v->as.text.start);
        return v;
    case 't':
    case 'f':
        v->kind = J_BOOL;
        v->as.integer = c == 't';
        return take(p, c == 't' ? "true" : "false") ? v : NULL;
    case 'n':
        v->kind = J_NULL;
        return take(p, "null") ? v : NULL;
    default: {
        int digits = 0;
        long n = 0;
        for (p->at += c == '-'; digits < 9 && isdigit((unsigned char)*p->at); digits++)
            n = n * 10 + (*p->at++ - '0');
        v->kind = J_INT;
        v->as.integer = c == '-' ? -n : n;
        return digits ? v : NULL;
    }
    }
}

char *json_write(char *out, const Value *v)
{
    int object = v->kind == J_OBJECT, index = 0;
    switch (v->kind) {
    case J_NULL:
        return out + sprintf(out, "null");
    case J_BOOL:
        return out + sprintf(out, "%s", v->as.integer ? "true" : "false");
    case J_INT:
        return out + sprintf(out, "%ld", v->as.integer);
    case J_STRING:
        return out + sprintf(out, "\"%.*s\"", v->as.text.length, v->as.text.start);
    default:
        *out++ = object ? '{' : '[';
        for (const Value *item = v->as.first; item; item = item->next) {
            out = json_write(out, item);
            if (item->next)
                *out++ = object && index++ % 2 == 0 ? ':' : ',';
        }
        return out + sprintf(out, "%c", object ? '}' : ']');
    }
}

int main(void)
{
    static const char *const cases[][2] = {
        {" [ 1, -20 ,\n300 ] ", "[1,-20,300]"},
        {"{ \"a\" : [ true, null ], \"b\": { } }", "{\"a\":[true,null],\"b\":{}}"},
        {"[ [ [ ] ], false, \"x \\\" y\" ]", "[[[]],false,\"x \\\" y\"]"},
        {"[1,]", "error"}, {"{1:2}", "error"}, {"\"open", "error"},
        {"nul", "error"}, {"1 2", "error"}, {"\"\\q\"", "error"}, {"", "error"},
    };
    int passed = 0, total = sizeof cases / sizeof cases[0];
    for (int i = 0; i < total; i++) {
        Parser p = {.at = cases[i][0]};
        char text[128] = "error";
        Value *root = parse_value(&p);
        if (root && !peek(&p))
            json_write(text, root);
        passed += strcmp(text, cases[i][1]) == 0;
    }
    printf("json: %d of %d\n", passed, total);
    return passed != total;
}
