/* AVL tree with recursive insertion and deletion.
 * Checks order, balance and membership against a flag array during random updates. */
#include <stdio.h>
#include <stdlib.h>

#define KEYS 256

typedef struct node {
    struct node *link[2];
    int key, height;
} node;

static int height(const node *n)
{
    return n ? n->height : 0;
}

static void refresh(node *n)
{
    int l = height(n->link[0]), r = height(n->link[1]);
    n->height = 1 + (l > r ? l : r);
}

static node *lift(node *n, int side)
{
    node *top = n->link[side];
    n->link[side] = top->link[!side];
    top->link[!side] = n;
    refresh(n);
    refresh(top);
    return top;
}

static node *rebalance(node *n)
{
    int skew = height(n->link[1]) - height(n->link[0]), side = skew > 0;
    if (abs(skew) < 2) {
        refresh(n);
        return n;
    }
    node *heavy = n->link[side];
    if (height(heavy->link[!side]) > height(heavy->link[side]))
        n->link[side] = lift(heavy, !side);
    return lift(n, side);
}

node *avl_insert(node *n, int key)
{
    if (!n) {
        if (!(n = malloc(sizeof *n)))
            exit(2);
        *n = (node){{NULL, NULL}, key, 1};
    } else if (key != n->key) {
        n->link[key > n->key] = avl_insert(n->link[key > n->key], key);
    }
    return rebalance(n);
}

node *avl_erase(node *n, int key)
{
    if (!n)
        return NULL;
    if (key != n->key) {
        n->link[key > n->key] = avl_erase(n->link[key > n->key], key);
    } else if (n->link[0] && n->link[1]) {
        node *successor = n->link[1];
        while (successor->link[0])
            successor = successor->link[0];
        n->key = successor->key;
        n->link[1] = avl_erase(n->link[1], n->key);
    } else {
        node *only = n->link[n->link[0] == NULL];
        free(n);
        return only;
    }
    return rebalance(n);
}

static char present[KEYS];
static int violations;

static int audit(const node *n, int low, int high, int *count)
{
    if (!n)
        return 0;
    int l = audit(n->link[0], low, n->key, count);
    int r = audit(n->link[1], n->key, high, count);
    if (n->key <= low || n->key >= high || !present[n->key] || abs(l - r) > 1)
        violations++;
    ++*count;
    return 1 + (l > r ? l : r);
}

int main(void)
{
    node *root = NULL;
    unsigned long long x = 99;
    int size = 0;

    for (int step = 0; step < 3000; step++) {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        int key = (int)(x >> 20 & (KEYS - 1)), add = x % 5 < 3, count = 0;
        root = add ? avl_insert(root, key) : avl_erase(root, key);
        size += add - present[key];
        present[key] = (char)add;
        if (step % 25 == 0 && (audit(root, -1, KEYS, &count) != height(root) || count != size))
            violations++;
    }
    printf("avl: %d keys, height %d, %d violations\n", size, height(root), violations);
    while (root)
        root = avl_erase(root, root->key);
    return violations != 0;
}
