"""Just enough algebra to write a lump's coefficients as a person would: cancelled, and factored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from kinfold.model.lines import Expression

_ONE = Expression("number", number=1)


@dataclass(frozen=True)
class Product:
    above: tuple[Expression, ...] = ()
    below: tuple[Expression, ...] = ()

    def __mul__(self, other: "Product") -> "Product":
        above, below = Counter(self.above + other.above), Counter(self.below + other.below)
        return Product(tuple((above - below).elements()), tuple((below - above).elements()))

    def __truediv__(self, other: "Product") -> "Product":
        return self * Product(other.below, other.above)

    def same_as(self, other: "Product") -> bool:
        return self / other == Product()

    @property
    def expression(self) -> Expression:
        top = _joined("*", self.above or (_ONE,))
        return Expression("operator", "/", (top, _joined("*", self.below))) if self.below else top

    @property
    def text(self) -> str:
        return self.expression.to_text()


def product_of(expression: Expression) -> Product:
    """A quotient within a divisor stays whole, since a divisor is how a capacity is recognised."""
    if expression.kind == "operator" and expression.word in ("*", "/"):
        left, right = expression.operands
        other = product_of(right) if expression.word == "*" else Product((), tuple(_operands("*", right)))
        return product_of(left) * other
    return Product() if expression == _ONE else Product((expression,))


def named(name: str) -> Product:
    return Product((Expression("name", name),))


def constant(number: float, unit: str | None = None) -> Product:
    return product_of(Expression("number", number=number, unit=unit))


def common(products: Sequence[Product]) -> Product:
    above = reduce(and_, [Counter(each.above) for each in products])
    below = reduce(and_, [Counter(each.below) for each in products])
    return Product(tuple(above.elements()), tuple(below.elements()))


def sum_of(products: Sequence[Product]) -> Product:
    shared = common(products)
    counts = Counter(each / shared for each in products)
    rests = [constant(count) * rest for rest, count in counts.items()]
    total = rests[0] if len(rests) == 1 else Product((_joined("+", [rest.expression for rest in rests]),))
    return total * shared


def summands(product: Product) -> list[Product]:
    """With the first sum among its factors multiplied out, so that (k10 + k12) shows its two flows."""
    for factor in product.above:
        if len(parts := list(_operands("+", factor))) > 1:
            return [product_of(part) * product / Product((factor,)) for part in parts]
    return [product]


def difference(gains: Sequence[Product], losses: Sequence[Product]) -> Product:
    shared = common([*gains, *losses])
    sides = [sum_of([each / shared for each in side]).expression for side in (gains, losses)]
    return Product((_joined("-", sides),)) * shared


def _operands(word: str, expression: Expression) -> Iterator[Expression]:
    if expression.kind == "operator" and expression.word == word:
        for operand in expression.operands:
            yield from _operands(word, operand)
    elif word != "*" or expression != _ONE:
        yield expression


def _joined(word: str, expressions: Sequence[Expression]) -> Expression:
    return reduce(lambda left, right: Expression("operator", word, (left, right)), expressions)
