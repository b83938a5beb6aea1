"""States a definition as a SyGuS problem. Run as a script, it gives the problem on its input to cvc5.

The grammar has passlab's operations, and the constants of passlab's first attempt. cvc5 is spared LLVM's poison.
"""

import re
import sys
import time

ARITHMETIC = ("add", "sub", "and", "or", "xor", "mul", "shl", "lshr", "ashr", "udiv", "urem", "sdiv", "srem")
COMPARISONS = {"eq": "=", "ne": "distinct", "ult": "bvult", "ule": "bvule", "slt": "bvslt", "sle": "bvsle"}


def _sort(width):
    return f"(_ BitVec {width})"


def _expression(function):
    """The function's result in SMT-LIB, with a `let` for each node."""
    text = ""
    for index, (operation, width, operands, value) in enumerate(function.nodes):
        names = " ".join(f"n{operand}" for operand in operands)
        if operation == "argument":
            term = f"x{value}"
        elif operation == "constant":
            term = f"(_ bv{value} {width})"
        elif operation == "select":
            term = "(ite (= n{} #b1) n{} n{})".format(*operands)
        elif operation == "trunc":
            term = f"((_ extract {width - 1} 0) {names})"
        elif operation in ("zext", "sext"):
            extension = "zero_extend" if operation == "zext" else "sign_extend"
            term = f"((_ {extension} {width - function.nodes[operands[0]].width}) {names})"
        elif operation in COMPARISONS:
            term = f"(ite ({COMPARISONS[operation]} {names}) #b1 #b0)"
        else:
            term = f"(bv{operation} {names})"
        text += f"(let ((n{index} {term})) "
    return f"{text}n{len(function.nodes) - 1}{')' * len(function.nodes)}"


def sygus_problem(specification):
    """The parameters must all have one width, which the result has too unless it is a condition."""
    result = specification.result
    [width] = set(result.parameters)
    names = [f"x{index}" for index in range(len(result.parameters))]
    constants = [f"(_ bv{value} {width})" for value in (0, 1, width - 1, 2**width - 1)]
    words = [*names, *constants, *(f"(bv{operation} Word Word)" for operation in ARITHMETIC), "(ite Flag Word Word)"]
    flags = [f"({name} Word Word)" for name in ("=", "bvult", "bvule", "bvslt", "bvsle")]
    flags += ["(not Flag)", "(and Flag Flag)", "(or Flag Flag)", "(xor Flag Flag)"]
    symbols = [("Word", _sort(width), words), ("Flag", "Bool", flags)]
    expected = _expression(result)
    if result.width == 1:
        symbols.reverse()
        expected = f"(= {expected} #b1)"
    parameters = " ".join(f"({name} {_sort(width)})" for name in names)
    declared = " ".join(f"({symbol} {sort})" for symbol, sort, _ in symbols)
    rules = " ".join(f"({symbol} {sort} ({' '.join(choices)}))" for symbol, sort, choices in symbols)
    return "\n".join(
        [
            "(set-logic BV)",
            f"(synth-fun f ({parameters}) {symbols[0][1]} ({declared}) ({rules}))",
            *(f"(declare-var {name} {_sort(width)})" for name in names),
            f"(constraint (=> (= {_expression(specification.defined)} #b1) (= (f {' '.join(names)}) {expected})))",
            "(check-synth)",
        ]
    )


def _count_operations(answer):
    """The distinct applications in the body of a `define-fun`."""
    terms = set()
    starts = []
    for index, character in enumerate(answer):
        if character == "(":
            starts.append(index)
        elif character == ")":
            terms.add(answer[starts.pop() : index + 1])
    return sum(bool(re.match(r"\((bv\w+|ite|=|not|and|or|xor) ", term)) for term in terms)


def main():
    """Prints the number of distinct operations in cvc5's answer, and its CPU seconds."""
    import cvc5

    terms = cvc5.TermManager()
    solver = cvc5.Solver(terms)
    solver.setOption("sygus", "true")
    solver.setOption("incremental", "false")
    solver.setOption("dag-thresh", "0")
    # With its defaults, cvc5 stalls even on the shortest of these functions. Its fast enumerator does not.
    solver.setOption("sygus-si", "none")
    solver.setOption("sygus-enum", "fast")
    symbols = cvc5.SymbolManager(terms)
    parser = cvc5.InputParser(solver, symbols)
    parser.setStringInput(cvc5.InputLanguage.SYGUS_2_1, sys.stdin.read(), "problem")
    began = time.process_time()
    while not (command := parser.nextCommand()).isNull():
        reply = command.invoke(solver, symbols)
    if "define-fun" in reply:
        print(_count_operations(reply), time.process_time() - began)


if __name__ == "__main__":
    main()
