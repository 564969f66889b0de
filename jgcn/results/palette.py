"""A colour and a marker for each model, the same in every figure."""

from typing import NamedTuple

# Okabe and Ito's colours, then some of Paul Tol's: both sets are made for colour-blind readers.
_BUILT_IN = {
    "gcn": "#0072B2",
    "resgcn": "#E69F00",
    "appnp": "#009E73",
    "gcnii": "#CC79A7",
    "dgcn": "#D55E00",
    "linear_dgcn": "#882255",
    "sgc": "#56B4E9",
    "jknet": "#332288",
    "dagnn": "#999933",
    "mlp": "#777777",
    "sage": "#44AA99",
    "gat": "#AA4499",
    "grand": "#117733",
    "label_propagation": "#997700",
    "gin": "#225555",
}
_SPARE = ("#000000", "#CC6677", "#6699CC", "#661100", "#004488")
_RAMP = ("#440154", "#443983", "#31688E", "#21918C", "#35B779", "#90D743", "#DCC50B")  # Viridis
_MARKERS = "os^Dv<>PXph"
_DASHES = ("-", "--", ":", "-.")


class Style(NamedTuple):
    """A colour, with a line style and a marker as matplotlib names them. "" draws none."""

    color: str
    dash: str = "-"
    marker: str = ""


NEUTRAL = Style("#555555")


def ramp(count: int) -> list[Style]:
    """Styles from dark to light, for lines that have an order, such as one model's depths."""
    places = (i * (len(_RAMP) - 1) // max(count - 1, 1) for i in range(count))
    return [Style(_RAMP[place], "-", _MARKERS[place]) for place in places]


class Palette:
    """Users' models take the spare colours in the order in which they are first asked for."""

    def __init__(self) -> None:
        self._colors = dict(_BUILT_IN)

    def style(self, model: str, variant: int = 0) -> Style:
        """`variant` counts the lines of one model in a figure: they differ in dash and marker."""
        spare = _SPARE[(len(self._colors) - len(_BUILT_IN)) % len(_SPARE)]
        color = self._colors.setdefault(model, spare)
        marker = _MARKERS[(list(self._colors).index(model) + 6 * variant) % len(_MARKERS)]
        return Style(color, _DASHES[variant % len(_DASHES)], marker)
