"""Small symmetric matrices inside a kernel, whose size is known only when it runs."""

from kinfold import jit


class Square:
    def __init__(self, size: jit.Value) -> None:
        self.size = size
        self.entries = jit.Array(size * size)

    def __getitem__(self, place: tuple[jit.Value, jit.Value]) -> jit.Value:
        return self.entries[place[0] * self.size + place[1]]

    def __setitem__(self, place: tuple[jit.Value, jit.Value], number: jit.Number) -> None:
        self.entries[place[0] * self.size + place[1]] = number

    def copy_from(self, other: "Square") -> None:
        for row in jit.count(self.size):
            for column in jit.count(self.size):
                self[row, column] = other[row, column]

    def multiply(self, vector: jit.Array, product: jit.Array) -> jit.Value:
        """Store the product with a vector, and return the vector's quadratic form."""
        form = jit.Cell()
        for row in jit.count(self.size):
            entry = jit.Cell()
            for column in jit.count(self.size):
                entry.value += self[row, column] * vector[column]
            product[row] = entry.value
            form.value += entry.value * vector[row]
        return form.value

    def invert(self) -> jit.Value:
        """In place, by Gauss-Jordan. Returns the log-determinant: not finite unless positive definite."""
        log_determinant = jit.Cell()
        for pivot in jit.count(self.size):
            log_determinant.value += jit.log(self[pivot, pivot])
            reciprocal = 1 / self[pivot, pivot]
            self[pivot, pivot] = 1
            for column in jit.count(self.size):
                self[pivot, column] *= reciprocal
            for row in jit.count(self.size):
                with jit.when(row.differs(pivot)):
                    multiple = self[row, pivot]
                    self[row, pivot] = 0
                    for column in jit.count(self.size):
                        self[row, column] -= multiple * self[pivot, column]
        return log_determinant.value
