"""Few ticks with plain labels. Matplotlib's minor ticks and typeset powers cost more than the data do."""

import math

import numpy as np

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def linear_ticks(low: float, high: float, most: int) -> dict[float, str]:
    from matplotlib.ticker import MaxNLocator

    places = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(low, high))
    places[abs(places) < 1e-9 * (high - low)] = 0
    return {place: _label(place) for place in places.tolist() if low <= place <= high}


def log_ticks(low: float, high: float, most: int) -> dict[float, str]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for leading in ((1, 2, 5), (1, 3), (1,)):
        places = [x for decade in decades for digit in leading if low <= (x := digit * 10.0**decade) <= high]
        if len(places) <= most + 1:
            break
    if len(places) < 3:
        return linear_ticks(low, high, most - 1)
    return {place: _label(place) for place in places[:: math.ceil(len(places) / (most + 1))]}


def _label(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        text = f"{value:z.12g}"
    else:
        mantissa, exponent = f"{value:.10e}".split("e")
        power = "10" + str(int(exponent)).translate(_RAISED)
        text = power if float(mantissa) == 1 else f"{float(mantissa):.11g}\N{MULTIPLICATION SIGN}{power}"
    return text.replace("-", "\N{MINUS SIGN}")
