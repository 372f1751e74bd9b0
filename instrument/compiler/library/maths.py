"""The `math` module, and the operators that take more than an instruction.

Functions go to the C library that Python itself calls, so they round as Python's do.
"""

from __future__ import annotations

import math
import operator
from collections import deque
from typing import Any

import numpy as np

from graft.instrument.compiler.language import kinds, numbers
from graft.instrument.compiler.language.kinds import FLOAT, Value, known
from graft.instrument.compiler.language.lowering import MODELS, Lowering, models, primitive
from graft.instrument.compiler.library.primitives import (
    MISSING,
    each_option,
    overrides,
    parts_of,
    refuse,
    require,
    used_bits,
)
from graft.plugins.checkers import is_finite

_IN_C = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 sin sinh tan tanh"
_LOGARITHMS = "log2", "log10", "log1p"


@primitive
def real(cx: Lowering, number: Value) -> Value:
    """An argument, as the functions of `math` take it."""

    def emit(one: Value) -> Value:
        one = cx.plain(one)
        if not numbers.is_number(one):
            if hasattr(kinds.python_type(one.kind), "__float__"):
                cx.refuse(f"it uses {kinds.named(one)} as a number")
            cx.hand_back()
        return Value(FLOAT, (numbers.as_real(cx, one),))

    return cx.split(number, emit)


@primitive
def _c(cx: Lowering, name: Value, *arguments: Value) -> Value:
    traits = "" if known(name).startswith("llvm.") else numbers.OPAQUE
    given = (f"double {cx.word(each)}" for each in arguments)
    return Value(FLOAT, (cx.call("double", known(name), *given, traits=traits),))


@models(math.isfinite)
def _isfinite(x: Any, /) -> Any:
    return abs(real(x)) < math.inf


@models(math.isinf)
def _isinf(x: Any, /) -> Any:
    return abs(real(x)) == math.inf


@models(math.isnan)
def _isnan(x: Any, /) -> Any:
    return real(x) != real(x)


def _finite(result: float) -> float:
    """Python raises for most others, and is asked about the rest."""
    require(math.isfinite(result))
    return result


def _through_c(name: str) -> Any:
    def function(x: Any, /) -> float:
        return _finite(_c(name, real(x)))

    return function


MODELS.update({getattr(math, name): _through_c(name) for name in [*_IN_C.split(), *_LOGARITHMS]})


@models(math.sqrt)
def _sqrt(x: Any, /) -> Any:
    require(not real(x) < 0)
    return _c("llvm.sqrt.f64", real(x))


@models(math.log)
def _log(x: Any, base: Any = MISSING, /) -> float:
    natural = _finite(_c("log", real(x)))
    return natural if base is MISSING else natural / _finite(_c("log", real(base)))


@models(math.pow)
def real_pow(x: Any, y: Any, /) -> float:
    return _finite(_c("pow", _finite(real(x)), _finite(real(y))))


@models(math.atan2)
def _atan2(y: Any, x: Any, /) -> float:
    return _finite(_c("atan2", _finite(real(y)), _finite(real(x))))


@models(math.fmod)
def _fmod(x: Any, y: Any, /) -> float:
    return _finite(_c("fmod", real(x), real(y)))


@models(math.fabs)
def _fabs(x: Any, /) -> Any:
    return abs(real(x))


@models(math.copysign)
def _copysign(x: Any, y: Any, /) -> Any:
    require(not math.isnan(y))
    return _c("llvm.copysign.f64", real(x), real(y))


@models(math.degrees)
def _degrees(x: Any, /) -> Any:
    return real(x) * (180.0 / math.pi)


@models(math.radians)
def _radians(x: Any, /) -> Any:
    return real(x) * (math.pi / 180.0)


def _to_integer(name: str) -> Any:
    instruction, method = f"llvm.{name}.f64", f"__{name}__"

    def one(x: Any) -> int:
        require(not overrides(x, method))
        if isinstance(x, np.generic) and not isinstance(x, float):
            require(instruction in ("llvm.floor.f64", "llvm.ceil.f64") and abs(real(x)) < 2.0**53)
        return int(x) if isinstance(x, int) else int(_c(instruction, real(x)))

    def function(x: Any, /) -> Any:
        return each_option(x, one)

    return function


MODELS.update({getattr(math, name): _to_integer(name) for name in ("floor", "ceil", "trunc")})


@models(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    def one(x: Any) -> Any:
        require(not overrides(x, "__round__"))
        if isinstance(x, int | np.integer):
            require(ndigits is None or (operator.index(ndigits) >= 0 and isinstance(x, int)))
            return int(x)
        require(isinstance(x, float | np.floating))
        if ndigits is None:
            return int(_c("llvm.rint.f64", real(x)))
        require(type(x) is float and 0 <= operator.index(ndigits) <= 18)
        # Away from a tie, the digits are certain, and one division rounds them as parsing would.
        scale = float(10 ** operator.index(ndigits))
        digits = _c("llvm.rint.f64", x * scale)
        require(abs(digits) < 2.0**40 and abs(x * scale - digits) < 0.499)
        return digits / scale

    return each_option(number, one)


@models(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y, relative, absolute = real(a), real(b), real(rel_tol), real(abs_tol)
    require(not (relative < 0 or absolute < 0))
    if x == y or math.isinf(x) or math.isinf(y):
        return x == y
    gap = abs(y - x)
    return gap <= abs(relative * y) or gap <= abs(relative * x) or gap <= absolute


@models(math.hypot)
def _hypot(*coordinates: Any) -> float:
    return _norm(coordinates)


@models(math.dist)
def _dist(p: Any, q: Any, /) -> float:
    require(not overrides(p, "__iter__") and not overrides(q, "__iter__"))
    return _norm(real(one) - real(other) for one, other in zip(p, q, strict=True))


def _norm(coordinates: Any) -> float:
    """Python's method varies by release, but away from a tie each gives the nearest float."""
    total = lost = 0.0
    for each in coordinates:
        x = abs(real(each))
        require(x == 0 or 1e-140 < x < 1e140)  # so that the square and its error are exact
        square = x * x
        large, small = max(total, square), min(total, square)
        total = large + small
        lost += (small - (total - large)) + _c("llvm.fma.f64", x, x, -square)
    if not total:
        return 0.0
    root = math.sqrt(total)
    step: float = (_c("llvm.fma.f64", -root, root, total) + lost) / (2 * root)
    require(root + step * (1 - 1e-6) == root + step * (1 + 1e-6))
    return root + step


@models(math.gcd)
def _gcd(*integers: Any) -> int:
    divisor = 0
    for each in integers:
        rest = abs(operator.index(each))
        while rest:
            divisor, rest = rest, divisor % rest
    return divisor


@models(math.lcm)
def _lcm(*integers: Any) -> int:
    multiple = 1
    for each in integers:
        factor = abs(operator.index(each))
        multiple = multiple and factor and multiple // math.gcd(multiple, factor) * factor
    return multiple


@models(math.isqrt)
def _isqrt(n: Any, /) -> int:
    square = operator.index(n)
    root = int(math.sqrt(square))
    return root - 1 if root * root > square else root


@models(math.comb)
def _comb(n: Any, k: Any, /) -> int:
    n, k = operator.index(n), operator.index(k)
    require(n >= 0 and k >= 0)
    ways = int(k <= n)
    for step in range(min(k, n - k)):
        ways = ways * (n - step) // (step + 1)
    return ways


@models(math.factorial)
def _factorial(n: Any, /) -> int:
    require(operator.index(n) >= 0)
    return math.prod(range(2, operator.index(n) + 1))


@models(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@models(math.fsum)
def _fsum(items: Any, /) -> float:
    """Shewchuk's exact sum: partial sums that do not overlap, rounded once at the end."""
    partials: list[float] = []
    for item in items:
        carry, kept = _finite(real(item)), 0
        for at in range(len(partials)):
            large, small = carry, partials[at]
            if abs(large) < abs(small):
                large, small = small, large
            carry = _finite(large + small)
            if lost := small - (carry - large):
                partials[kept] = lost
                kept += 1
        while len(partials) > kept:
            partials.pop()
        if carry:
            partials.append(carry)
    return _rounded_sum(partials)


def _rounded_sum(partials: list[float]) -> float:
    total, lost = partials.pop() if partials else 0.0, 0.0
    while partials and not lost:
        large, small = total, partials.pop()
        total = large + small
        lost = small - (total - large)
    if partials and (lost < 0) == (partials[-1] < 0):  # What remains breaks a tie.
        nudged = total + 2 * lost
        if nudged - total == 2 * lost:
            return nudged
    return total


def integer_power(base: int, exponent: int) -> int:
    result = 1
    while exponent:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent:
            base *= base
    return result


def real_mod(x: float, y: float) -> float:
    rest = math.fmod(x, y)
    if not rest:
        return math.copysign(0.0, y)
    return rest + y if (y < 0) != (rest < 0) else rest


def real_floordiv(x: float, y: float, precision: Any) -> float:
    rest = math.fmod(x, y)
    quotient = float(precision(float(precision(x - rest)) / y))
    if rest and (y < 0) != (rest < 0):
        quotient = float(precision(quotient - 1.0))
    if not quotient:
        return math.copysign(0.0, x / y)
    floor: float = _c("llvm.floor.f64", quotient)
    return floor + 1.0 if quotient - floor > 0.5 else floor


@models((int, "bit_length"))
def _bit_length(number: int) -> int:
    return used_bits(abs(number))  # type: ignore[no-any-return]


@models((int, "bit_count"))
def _bit_count(number: int) -> int:
    rest, count = abs(number), 0
    while rest:
        rest, count = rest & rest - 1, count + 1
    return count


@models((float, "is_integer"))
def _is_integer(number: float) -> Any:
    return math.isfinite(number) and _c("llvm.floor.f64", real(number)) == real(number)


@models((np.generic, "item"))
def _item(number: Any) -> Any:
    if isinstance(number, np.bool_):
        return bool(number)
    return float(number) if isinstance(number, np.floating) else int(number)


@models(is_finite)
def _is_finite(value: Any) -> Any:
    return each_option(value, _all_finite)


def _all_finite(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return math.isfinite(value)
    if isinstance(value, list | set | frozenset | dict | deque | np.ndarray):
        refuse("it asks whether a container is finite")
    return all(is_finite(part) for part in (value if isinstance(value, tuple) else parts_of(value)))
