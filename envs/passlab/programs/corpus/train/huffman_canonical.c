/* Canonical Huffman coding: code lengths from two queues, then a bit-level encoder and decoder.
 * Checks Kraft's equality, the predicted size and a round trip. */
#include <stdio.h>
#include <stdlib.h>

#define SYMBOLS 40
#define MAX_BITS 24
#define COUNT 3000

struct node {
    long weight;
    int symbol, parent;
};

struct code {
    int length[SYMBOLS], per_length[MAX_BITS + 1], sorted[SYMBOLS];
    unsigned long word[SYMBOLS];
};

static int by_weight(const void *left, const void *right)
{
    const struct node *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight < b->weight ? -1 : 1;
    return a->symbol - b->symbol;
}

/* Returns the encoded size in bits. */
static long find_lengths(const long *frequency, int *length)
{
    struct node tree[2 * SYMBOLS];
    int leaves = 0;
    long cost = 0;

    for (int s = 0; s < SYMBOLS; s++)
        if (frequency[s])
            tree[leaves++] = (struct node){frequency[s], s, 0};
    qsort(tree, leaves, sizeof tree[0], by_weight);
    for (int leaf = 0, inner = leaves, next = leaves; next < 2 * leaves - 1; next++) {
        tree[next] = (struct node){0, -1, 0};
        for (int k = 0; k < 2; k++) {
            int use_leaf = leaf < leaves &&
                           (inner == next || tree[leaf].weight <= tree[inner].weight);
            struct node *n = &tree[use_leaf ? leaf++ : inner++];
            n->parent = next;
            tree[next].weight += n->weight;
        }
        cost += tree[next].weight;
    }
    for (int i = 0; i < leaves; i++)
        for (int n = i; tree[n].parent; n = tree[n].parent)
            length[tree[i].symbol]++;
    return cost;
}

/* Returns whether the code is complete. */
static int assign_words(struct code *c)
{
    unsigned long next = 0;
    int rank = 0;
    for (int bits = 1; bits <= MAX_BITS; bits++) {
        next <<= 1;
        for (int s = 0; s < SYMBOLS; s++) {
            if (c->length[s] != bits)
                continue;
            c->word[s] = next++;
            c->sorted[rank++] = s;
            c->per_length[bits]++;
        }
    }
    return next == 1ul << MAX_BITS;
}

static unsigned char stream[COUNT];
static long cursor;

void encode_symbol(const struct code *c, int s)
{
    for (int bit = c->length[s] - 1; bit >= 0; bit--, cursor++)
        stream[cursor / 8] |= (c->word[s] >> bit & 1) << cursor % 8;
}

int decode_symbol(const struct code *c)
{
    int offset = 0, rank = 0;
    for (int bits = 1; bits <= MAX_BITS; bits++) {
        offset = 2 * offset + (stream[cursor / 8] >> cursor % 8 & 1);
        cursor++;
        if (offset < c->per_length[bits])
            return c->sorted[rank + offset];
        offset -= c->per_length[bits];
        rank += c->per_length[bits];
    }
    return -1;
}

int main(void)
{
    static struct code code;
    unsigned char message[COUNT];
    long frequency[SYMBOLS] = {0};
    unsigned r = 3;

    for (int i = 0; i < COUNT; i++) {
        r = r * 214013u + 2531011u;
        message[i] = (unsigned char)((r >> 24) * (r >> 16 & 255) * SYMBOLS >> 16);
        frequency[message[i]]++;
    }
    long predicted = find_lengths(frequency, code.length);
    if (!assign_words(&code))
        return 1;
    for (int i = 0; i < COUNT; i++)
        encode_symbol(&code, message[i]);
    printf("huffman: %d symbols in %ld bits\n", COUNT, cursor);
    if (cursor != predicted)
        return 2;
    cursor = 0;
    for (int i = 0; i < COUNT; i++)
        if (decode_symbol(&code) != message[i])
            return 3;
    return 0;
}
