"""Generates loop-heavy numeric C programs, which Csmith does not write. Each prints a checksum of its arrays.

Loops run over rectangles and triangles whose bounds are only known at run time, as in linear algebra and stencil codes.
Every index stays within its array, and integer arithmetic on data is unsigned, so no behaviour is undefined.
"""

import random
from pathlib import Path

_KERNELS = 3
_MAIN = """
static double a[N][N], b[N][N], v[N];
static unsigned p[N];
volatile int size = N;

int main(void) {
    for (int n = 1; n <= size; n += 3) {
        for (int i = 0; i < N; i++) {
            v[i] = (i * 7 % 5) - 1.5;
            p[i] = i * 2654435761u;
            for (int j = 0; j < N; j++) {
                a[i][j] = (i * 31 + j * 17) % 13 - 6.25;
                b[i][j] = (i * 5 + j * 23) % 11 / 4.0 + 0.5;
            }
        }
        CALLS
        double sum = 0;
        unsigned hash = 0;
        for (int i = 0; i < N; i++) {
            hash = hash * 33 + p[i];
            for (int j = 0; j < N; j++)
                sum += (a[i][j] + 2 * b[i][j] + v[j]) * (i + 3 * j + 1);
        }
        printf("%a %u\\n", sum == sum ? sum : 0.0, hash);
    }
    return 0;
}
"""


class _Writer:
    """Writes one kernel. `indices` are the variables in scope that lie between 0 and n - 1."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._variables = 0

    def _name(self, prefix: str) -> str:
        self._variables += 1
        return f"{prefix}{self._variables}"

    def _element(self, indices: list[str]) -> str:
        row, column = self._rng.choices(indices, k=2)
        return self._rng.choice([f"a[{row}][{column}]", f"a[{row}][{column}]", f"b[{row}][{column}]", f"v[{row}]"])

    def _value(self, indices: list[str]) -> str:
        first = self._element(indices)
        second = self._element(indices)
        return self._rng.choice(
            [
                f"{first} * {second} * 0.125",
                f"{first} - {second}",
                f"ABS({first})",
                f"{first} / (ABS({second}) + 1)",
                "s",
            ]
        )

    def _condition(self, indices: list[str]) -> str:
        first, second = self._rng.choices(indices, k=2)
        return self._rng.choice(
            [
                f"{first} != {second}",
                f"{first} + 1 < n",
                f"({first} & 1) == 0",
                f"{first} > 0 && {self._element(indices)} > 0",
                f"ABS({self._element(indices)}) > ABS({self._element(indices)})",
                "flag",
            ]
        )

    def _loop_header(self, index: str, indices: list[str]) -> str:
        outer = self._rng.choice(indices)
        start, test, step = self._rng.choice(
            [
                ("0", "< n", "++"),
                ("0", "< n", "++"),
                ("1", "< n - 1", "++"),
                (f"{outer} + 1", "< n", "++"),
                (f"{outer} + 1", "< n", "++"),
                (outer, "< n", " += 2"),
                ("0", f"< {outer}", "++"),
                ("n - 1", ">= 0", "--"),
                (f"{outer} - 1", ">= 0", "--"),
            ]
        )
        return f"for (int {index} = {start}; {index} {test}; {index}{step})"

    def _loop(self, indices: list[str], depth: int) -> str:
        index = self._name("i")
        return f"{self._loop_header(index, indices)} {{\n{self.block([*indices, index, index], depth + 1)}}}\n"

    def _pivot(self, indices: list[str], depth: int) -> str:
        best = self._name("best")
        index = self._name("i")
        column = self._rng.choice(indices)
        search = f"if (ABS(a[{index}][{column}]) > ABS(a[{best}][{column}])) {best} = {index};"
        text = f"int {best} = {column};\n{self._loop_header(index, indices)} {search}\n"
        return text + self.block([*indices, best], depth + 1)

    def _simple_statement(self, indices: list[str]) -> str:
        target = self._element(indices)
        other = self._element(indices)
        index = self._rng.choice(indices)
        return self._rng.choice(
            [
                f"{target} {self._rng.choice(['=', '+=', '-='])} {self._value(indices)};\n",
                f"{target} -= {self._value(indices)};\n",
                f"s += {self._value(indices)};\n",
                f"{{ double t = {target}; {target} = {other}; {other} = t; }}\n",
                f"p[{index}] = p[{self._rng.choice(indices)}] * 3 + {index} + flag;\n",
                f"flag = {self._rng.choice(['!flag', '0', '1'])};\n",
                f"if ({target} == 0.75) return -1;\n",
            ]
        )

    def block(self, indices: list[str], depth: int) -> str:
        statements = []
        for _ in range(self._rng.randint(1, 3)):
            draw = self._rng.random() + 0.28 * depth
            if draw < 0.75:
                statements.append(self._loop(indices, depth))
            elif draw < 0.9:
                statements.append(self._pivot(indices, depth))
            elif draw < 1.1:
                statements.append(f"if ({self._condition(indices)}) {{\n{self.block(indices, depth + 1)}}}\n")
            else:
                statements.append(self._simple_statement(indices))
        return "".join(statements)


def source(seed: int) -> str:
    rng = random.Random(seed)
    text = "#include <stdio.h>\n#define N 10\n#define ABS(x) ((x) < 0 ? -(x) : (x))\n"
    calls = ""
    for number in range(_KERNELS):
        body = _Writer(rng).block(["k"], 1)
        text += f"int kernel{number}(int n, double a[][N], double b[][N], double *v, unsigned *p) {{\n"
        text += f"double s = 0.5;\nint flag = 0;\nfor (int k = 0; k < n; k++) {{\n{body}}}\n"
        text += "v[0] += s;\nreturn flag;\n}\n"
        calls += f'printf("%d ", kernel{number}(n, a, b, v, p));\n'
    return text + _MAIN.replace("CALLS", calls)


def write(folder: Path, seeds: range) -> None:
    for seed in seeds:
        (folder / f"numeric-{seed}.c").write_text(source(seed))
