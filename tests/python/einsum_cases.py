"""Random expressions for `einsum`."""


def expression(rng):
    """Subscripts and shapes, with diagonals, lone sums, broadcasts, "..." and empty axes."""
    extents = dict(
        zip("aBcDe", rng.choice([1, 2, 3, 4, 7, 0], 5, p=[0.1] + [0.22] * 4 + [0.02]), strict=True)
    )
    unnamed = rng.integers(1, 4, 2) if rng.random() < 0.3 else None
    terms, shapes = [], []
    for _ in range(rng.choice([1, 2, 2, 2, 3, 4])):
        own = {x: 1 if rng.random() < 0.1 else n for x, n in extents.items()}
        term = list(rng.choice(list(own), rng.integers(5)))
        shape = [own[x] for x in term]
        if unnamed is not None and rng.random() < 0.7:
            place = rng.integers(len(term) + 1)
            term.insert(place, "...")
            shape[place:place] = unnamed[rng.integers(3) :]
        terms.append("".join(term))
        shapes.append(tuple(map(int, shape)))
    inputs = ",".join(terms)
    if rng.random() < 0.25:
        return inputs, shapes
    kept = [x for x in extents if x in inputs and rng.random() < 0.6] + ["..."] * ("." in inputs)
    return f"{inputs}->{''.join(rng.permutation(kept))}", shapes
