/* LU factorisation with partial pivoting, used for inverses and determinants.
 * Checks A * inverse(A) = I, a Vandermonde determinant and a singular matrix. */
#include <stdio.h>
#include <string.h>

#define DIM 12
#define ABS(x) ((x) < 0 ? -(x) : (x))

/* Returns the sign of the row permutation, or 0 when the matrix is singular. */
int lu_factor(int n, double a[n][n], int *perm)
{
    int sign = 1;
    for (int i = 0; i < n; i++)
        perm[i] = i;
    for (int k = 0; k < n; k++) {
        int best = k;
        for (int i = k + 1; i < n; i++)
            if (ABS(a[i][k]) > ABS(a[best][k]))
                best = i;
        if (ABS(a[best][k]) < 1e-12)
            return 0;
        if (best != k) {
            for (int j = 0; j < n; j++) {
                double t = a[k][j];
                a[k][j] = a[best][j];
                a[best][j] = t;
            }
            int p = perm[k];
            perm[k] = perm[best];
            perm[best] = p;
            sign = -sign;
        }
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++)
                a[i][j] -= a[i][k] * a[k][j];
        }
    }
    return sign;
}

void lu_solve(int n, double lu[n][n], const int *perm, const double *restrict b,
              double *restrict x)
{
    for (int i = 0; i < n; i++) {
        x[i] = b[perm[i]];
        for (int j = 0; j < i; j++)
            x[i] -= lu[i][j] * x[j];
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++)
            x[i] -= lu[i][j] * x[j];
        x[i] /= lu[i][i];
    }
}

static double determinant(int n, double a[n][n])
{
    int perm[n];
    double det = lu_factor(n, a, perm);
    for (int i = 0; i < n; i++)
        det *= a[i][i];
    return det;
}

static int inverse_holds(void)
{
    double a[DIM][DIM], lu[DIM][DIM], x[DIM];
    int perm[DIM];
    for (int i = 0; i < DIM; i++)
        for (int j = 0; j < DIM; j++)
            a[i][j] = (i * 7 + j * j * 3) % 11 - 5 + (j == (i + 5) % DIM ? 70 : 0);
    memcpy(lu, a, sizeof a);
    if (!lu_factor(DIM, lu, perm))
        return 0;
    for (int col = 0; col < DIM; col++) {
        double unit[DIM] = {0};
        unit[col] = 1;
        lu_solve(DIM, lu, perm, unit, x);
        for (int i = 0; i < DIM; i++) {
            double residual = -unit[i];
            for (int j = 0; j < DIM; j++)
                residual += a[i][j] * x[j];
            if (!(ABS(residual) < 1e-10))
                return 0;
        }
    }
    return 1;
}

int main(void)
{
    double vandermonde[5][5], singular[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
    for (int i = 0; i < 5; i++)
        for (int j = 0; j < 5; j++)
            vandermonde[i][j] = j ? vandermonde[i][j - 1] * (i + 1) : 1;
    double det = determinant(5, vandermonde);
    int ok = ABS(det - 288) < 1e-8 && determinant(3, singular) == 0 && inverse_holds();
    printf("determinant %.3f %s\n", det, ok ? "ok" : "FAILED");
    return !ok;
}
